"""The policy for a model that was trained under ``VecNormalize``."""

from ruleward._verify.networks import Normalized

__all__ = ["Normalized"]
