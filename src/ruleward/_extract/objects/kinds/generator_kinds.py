"""The kinds of the sources of chance."""

from collections.abc import Hashable
from functools import lru_cache
from random import SystemRandom
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleward._extract.objects.chance import (
    GENERATORS,
    PYTHON_GENERATOR,
    Enumerating,
)
from ruleward._extract.objects.kinds.kind import (
    Classes,
    OnlyPickled,
    UnfreezableError,
    WithSubclasses,
)

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer


class Source(WithSubclasses):
    """A stand-in for a generator; and the frozen form of any generator, and of `SOURCES`.

    A generator's state is no part of a world's. So only its class is frozen, and whoever thaws it
    says what takes its place.
    """

    classes: Classes = (Enumerating,)
    has_attributes = False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        made: type = type(value)
        return FROZEN_STAND_INS.setdefault(made, _frozen_generator(made))

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        return thawer.sources[frozen[1]]


FROZEN_STAND_INS: dict[type, Hashable] = {}
"""The frozen form for each class of stand-in that has been met, as a short cut."""


@lru_cache(64)
def _frozen_generator(candidate: type) -> Hashable:
    """Return the frozen form of every instance of a subclass of one of `GENERATORS`."""
    return Source, next(each for each in GENERATORS if issubclass(candidate, each))


class Generator(WithSubclasses):
    """What all random generators share."""

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        """Give it a new stream in place, since any number of objects may hold it."""
        raise NotImplementedError

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        if isinstance(value, SystemRandom):  # It has no state, and its draws are watched for.
            return value
        made: type = type(value)
        if made not in GENERATORS and "draws_as_its_base" not in vars(made):
            raise UnfreezableError(made)  # A user's subclass may draw in its own way.
        freezer.random.append(value)
        freezer.opaque = True
        return _frozen_generator(made)


class PythonGenerator(Generator):
    """A `random.Random`."""

    classes: Classes = (PYTHON_GENERATOR,)

    @staticmethod
    def save(value: Any) -> Any:
        return PYTHON_GENERATOR.getstate(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        PYTHON_GENERATOR.setstate(value, saved)

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        value.seed(seed)


class NumpyGenerator(Generator):
    """A `np.random.Generator`."""

    classes: Classes = (np.random.Generator,)

    @staticmethod
    def save(value: Any) -> Any:
        return value.bit_generator.state

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.bit_generator.state = saved

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        SeedSequence.reseed(value.bit_generator, seed)


class LegacyGenerator(Generator):
    """A `np.random.RandomState`."""

    classes: Classes = (np.random.RandomState,)

    @staticmethod
    def save(value: Any) -> Any:
        return value.get_state(legacy=False)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.set_state(saved)

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        bit_generator = getattr(np.random, value.get_state(legacy=False)["bit_generator"])
        value.set_state(bit_generator(seed).state)


class SeedSequence(OnlyPickled, Generator):
    """What NumPy spawns generators from."""

    classes: Classes = (np.random.SeedSequence,)

    @staticmethod
    def can_restore(candidate: type) -> bool:
        return False  # Its count of children cannot be set.

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        type(value).__init__(value, seed)  # Setting a state would not change what `spawn` gives.


class BitGenerator(OnlyPickled, Generator):
    """What each of NumPy's generators draws from."""

    classes: Classes = (np.random.BitGenerator,)

    @staticmethod
    def save(value: Any) -> Any:
        return value.state

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.state = saved

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        SeedSequence.reseed(value, seed)


class TorchGenerator(OnlyPickled, Generator):
    """A `torch.Generator`, which is known without importing PyTorch."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        names = [(base.__module__, base.__name__) for base in candidate.__mro__]
        return ("torch._C", "Generator") in names

    @staticmethod
    def save(value: Any) -> Any:
        return value.get_state().numpy()

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.set_state(value.get_state().new_tensor(saved))

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        value.manual_seed(seed)
