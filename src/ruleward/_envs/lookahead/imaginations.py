"""Choosing how a scene is imagined."""

from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.compiled_imagination import CompiledImagination
from ruleward._envs.lookahead.imagination import Imagination
from ruleward._envs.lookahead.python_imagination import PythonImagination
from ruleward._envs.lookahead.scene import Scene
from ruleward._extract.gym.adapting import masks_of


def imagination_for(scene: Scene, given: list[Backup]) -> Imagination:
    """Return the quickest imagination that can run `scene` with the backups `given`, if any."""
    if given:
        return PythonImagination(scene, "the backup is a policy of yours, which runs as Python")
    if masks_of(scene.world) is not None:
        return PythonImagination(scene, "the world has action masks, which are not traced")
    return CompiledImagination(scene)
