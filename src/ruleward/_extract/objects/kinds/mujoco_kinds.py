"""MuJoCo's two structures in C, which are known without importing it."""

import copy
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleward._extract.objects.kinds.kind import PLAIN, OnlyPickled

if TYPE_CHECKING:
    pass


def _is_mujocos(candidate: type, name: str) -> bool:
    return candidate.__name__ == name and str(candidate.__module__).startswith("mujoco.")


class MujocoData(OnlyPickled):
    """A `mujoco.MjData`. All of it is saved, since a step may read what the last one computed."""

    has_attributes = False

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return _is_mujocos(candidate, "MjData")

    @staticmethod
    def save(value: Any) -> Any:
        return copy.copy(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        sys.modules["mujoco"].mj_copyData(value, value.model, saved)


class MujocoModel(OnlyPickled):
    """A `mujoco.MjModel`. Few worlds change theirs, as when a reset draws new masses."""

    has_attributes = False

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return _is_mujocos(candidate, "MjModel")

    @staticmethod
    def save(value: Any) -> Any:
        return value.__getstate__()

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        if value.__getstate__() == saved:
            return
        earlier = value.__new__(type(value))
        earlier.__setstate__(saved)
        _copy_fields(value, earlier)


def _copy_fields(target: Any, source: Any) -> None:
    """Make one of MuJoCo's structures equal another, in place. Its Python API has no such call."""
    for name, member in vars(type(target)).items():
        if name.startswith("_") or not isinstance(member, property):
            continue
        field = getattr(source, name)
        if isinstance(field, np.ndarray):
            if field.flags.writeable:
                np.copyto(getattr(target, name), field)
        elif type(field) not in PLAIN:
            _copy_fields(getattr(target, name), field)
        elif member.fset is not None:
            setattr(target, name, field)
