"""Choosing how a scene is imagined."""

from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.imagination import Imagination
from ruleward._envs.lookahead.python_imagination import PythonImagination
from ruleward._envs.lookahead.scene import Scene


def imagination_for(scene: Scene, given: list[Backup]) -> Imagination:
    """Return the quickest imagination that can run `scene` with the backups `given`, if any."""
    return PythonImagination(scene)
