"""Rewriting an experiment of an earlier format version, so that it keeps its meaning."""

from typing import TYPE_CHECKING

from ruleward._experiments.sections import SafetySection

if TYPE_CHECKING:
    from ruleward._experiments.experiment import Experiment


def migrated(experiment: "Experiment") -> "Experiment":
    """Return the experiment in today's format."""
    if experiment.version == 1:
        return from_version_1(experiment)
    return experiment


def from_version_1(experiment: "Experiment") -> "Experiment":
    """Return the experiment of version 2 that means what this one meant in version 1."""
    safety = experiment.safety
    if safety is not None:
        safety = _with_mask(safety)
    return experiment.model_copy(update={"version": 2, "safety": safety})


def _with_mask(safety: SafetySection) -> SafetySection:
    """In version 1, the default shield was the mask at every bound."""
    if safety.max_risk is None or safety.shield is not None:
        return safety
    return safety.model_copy(update={"shield": "mask"})
