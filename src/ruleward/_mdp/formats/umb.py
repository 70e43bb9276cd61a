"""The unified Markov binary format, version 1, as specified at github.com/pmc-tools/umb."""

import json
from functools import partial
from typing import IO, Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field

from ruleward._arrays import Array, Floats, Indices, Mask, indices
from ruleward._errors import InputError
from ruleward._files import check_version, decode, located
from ruleward._limits import limits
from ruleward._mdp.formats.archive import unpack
from ruleward._mdp.formats.explicit import (
    Explicit,
    check_bytes,
    check_kind,
    check_size,
    exact_rewards,
)
from ruleward._schema import Section

_VERSION = 1
_INDEX = "index.json"
_Count = Annotated[int, Field(ge=0)]


class _Part(Section):
    """An object of the index. Later revisions of the format may add keys to it."""

    model_config = ConfigDict(extra="allow")


class _Type(_Part):
    type: str
    size: Annotated[int, Field(ge=1)] | None = None


class _System(_Part):
    time: Literal["discrete", "stochastic", "urgent-stochastic"]
    players: _Count = Field(alias="#players")
    states: int = Field(alias="#states", ge=1)
    choices: _Count = Field(alias="#choices")
    branches: _Count = Field(alias="#branches")
    observations: _Count = Field(0, alias="#observations")
    probability: _Type | None = Field(None, alias="branch-probability-type")

    @property
    def kind(self) -> str:
        if self.time == "stochastic":
            return "CTMDP" if self.players else "CTMC"
        if self.time != "discrete":
            return "MA"
        if self.observations:
            return "POMDP"
        if self.players > 1:
            return "SMG"
        if self.probability is None:
            return "LTS"
        return "MDP" if self.players else "DTMC"


class _Annotation(_Part):
    alias: str | None = None
    applies_to: list[Literal["states", "choices", "branches"]] = Field(alias="applies-to")
    type: _Type
    distribution: _Type | None = Field(None, alias="probability-type")


class _Annotations(_Part):
    aps: dict[str, _Annotation] = Field(default_factory=dict)
    rewards: dict[str, _Annotation] = Field(default_factory=dict)


class _Index(_Part):
    system: _System = Field(alias="transition-system")
    annotations: _Annotations = _Annotations()


class _Arrays:
    """The binary files of an archive, each checked against the length that the index gives."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files

    def _content(self, name: str, size: int) -> bytes:
        # The format lets an absent file stand for zeros. But an archive that has lost a file
        # would then load with no state labelled unsafe, and no tool leaves these files out.
        if name not in self._files:
            raise InputError(f"the archive has no {name}.")
        found = len(self._files[name])
        if found != size:
            raise InputError(f"{name} has {found:,} bytes, and by {_INDEX} should have {size:,}.")
        return self._files[name]

    def _values(self, name: str, dtype: str, count: int) -> Array:
        return np.frombuffer(self._content(name, count * np.dtype(dtype).itemsize), dtype)

    def offsets(self, name: str, rows: int, entries: int) -> Indices:
        """Return a CSR mapping. If it is absent, each row has one entry."""
        if name not in self._files and rows == entries:
            return np.arange(rows + 1, dtype=np.int32)
        offsets = self._values(name, "<u8", rows + 1)
        if offsets[0] or offsets[-1] != entries or (offsets[1:] < offsets[:-1]).any():
            raise InputError(f"{name} must rise from 0 to {entries:,}.")
        return indices(offsets)

    def states(self, name: str, count: int, n_states: int) -> Indices:
        """Return `count` numbers of states."""
        states = self._values(name, "<u8", count)
        highest = int(states.max(initial=0))
        if highest >= n_states:
            raise InputError(f"{name} names state {highest}, and there are only {n_states:,}.")
        return indices(states)

    def bits(self, name: str, count: int) -> Mask:
        """Return a bit set, which is padded to whole words of 64 bits."""
        packed = self._values(name, "u1", -(-count // 64) * 8)
        return np.unpackbits(packed, count=count, bitorder="little").view(np.bool_)

    def numbers(self, name: str, kind: _Type, count: int) -> Floats:
        """Return doubles or rationals, as doubles: (count,), or (count, 2) for intervals."""
        if kind.type in ("double-interval", "rational-interval") and (kind.size or 0) % 2 == 0:
            end = _Type(type=kind.type.removesuffix("-interval"), size=kind.size and kind.size // 2)
            return self.numbers(name, end, 2 * count).reshape(count, 2)
        if kind.type == "double" and kind.size in (None, 64):
            return self._values(name, "<f8", count)
        bits = kind.size or 128
        if kind.type != "rational" or bits % 128:
            raise InputError(f"{name} cannot have the type {kind.type!r:.40} of size {kind.size}.")
        content = self._content(name, count * bits // 8)
        half = bits // 16
        if not count:
            return np.zeros(0)
        # Few values are distinct, and Python divides whole numbers of any length correctly.
        distinct, which = np.unique(np.frombuffer(content, f"V{2 * half}"), return_inverse=True)
        try:
            quotients = [
                int.from_bytes(each[:half], "little", signed=True)
                / int.from_bytes(each[half:], "little")
                for each in map(bytes, distinct)
            ]
        except ArithmeticError:
            raise InputError(f"{name} holds a fraction that is no finite number.") from None
        return np.array(quotients)[which]


def read_umb(file: IO[bytes]) -> Explicit:
    """Return the model in a UMB archive."""
    files = unpack(file)
    index = _index(files)
    arrays = _Arrays(files)
    system = index.system
    annotations = index.annotations
    check_kind(system.kind)
    assert system.probability is not None
    check_size(system.states, max(system.choices, system.branches))
    check_bytes(system.states * len(annotations.aps), "the labels")
    probability = arrays.numbers("branch-to-probability.bin", system.probability, system.branches)
    successor = arrays.states("branch-to-target.bin", system.branches, system.states)
    first_outcome = arrays.offsets("choice-to-branches.bin", system.choices, system.branches)
    first_choice = arrays.offsets("state-to-choices.bin", system.states, system.choices)
    if not system.players and np.diff(first_choice).max() > 1:
        raise InputError("this model is said to be a Markov chain, but a state has two choices.")

    def reward(key: str, annotation: _Annotation) -> Floats:
        if annotation.distribution:
            raise InputError(f"the reward model {key!r} is random, which cannot be loaded.")
        repeats: dict[str, Any] = {
            "states": np.diff(first_outcome[first_choice]),
            "choices": np.diff(first_outcome),
            "branches": 1,
        }
        total = np.zeros(system.branches)
        for entity in dict.fromkeys(annotation.applies_to):
            name = f"annotations/rewards/{key}/{entity}/values.bin"
            values = arrays.numbers(name, annotation.type, getattr(system, entity))
            if values.ndim == 2:
                values = exact_rewards(values[:, 0], values[:, 1])
            total += np.repeat(values, repeats[entity])
        return total

    def label(key: str, annotation: _Annotation) -> Mask:
        if (annotation.applies_to, annotation.type.type) != (["states"], "bool"):
            raise InputError(f"the label {key!r} must be of type bool, and apply to states only.")
        if annotation.distribution:
            raise InputError(f"the label {key!r} is random, which cannot be loaded.")
        return arrays.bits(f"annotations/aps/{key}/states/values.bin", system.states)

    initial = arrays.bits("state-is-initial.bin", system.states)
    labels = {name: label(*each) for name, each in _by_name(annotations.aps).items()}
    rewards = {name: partial(reward, *each) for name, each in _by_name(annotations.rewards).items()}
    labels.setdefault("init", initial)
    return Explicit(first_choice, first_outcome, successor, probability, initial, labels, rewards)


def _index(files: dict[str, bytes]) -> _Index:
    if _INDEX not in files:
        raise InputError(f"this is no UMB archive: it has no {_INDEX}.")
    with located(_INDEX):
        if len(files[_INDEX]) > limits.file_bytes:
            raise limits.error("file_bytes", "the file is too large")
        text = decode(files[_INDEX])
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}.") from None
        if isinstance(data, dict):
            check_version(data.get("format-version"), _VERSION, "UMB file")
        return _Index.read(data)


def _by_name(annotations: dict[str, _Annotation]) -> dict[str, tuple[str, _Annotation]]:
    """Return each annotation with its identifier, under its alias if it has one."""
    named: dict[str, tuple[str, _Annotation]] = {}
    for key, annotation in annotations.items():
        name = annotation.alias or key
        if name in named:
            raise InputError(f"{_INDEX} has two annotations named {name!r}.")
        named[name] = key, annotation
    return named
