"""From a model file and the arguments of `Model.load` to a world's arrays."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Mask, offsets_of
from ruleward._errors import InputError, suggestion
from ruleward._files import PathLike, as_path, decode, located, read_bytes
from ruleward._limits import limits
from ruleward._mdp.file_states import FileStates
from ruleward._mdp.formats.explicit import Explicit
from ruleward._mdp.formats.label_expressions import unknown_label, with_labels
from ruleward._mdp.formats.umb import read_umb
from ruleward._mdp.sparse import MDP, LabelledMDP
from ruleward._mdp.tables import from_sparse
from ruleward._spec.logic.labels import proposition

# PRISM's own endings are for DTMCs, MDPs and CTMCs. The last is listed to be refused by its kind.
_FORMATS = {".umb": "UMB", ".drn": "DRN", ".jani": "JANI"} | dict.fromkeys(
    (".prism", ".pm", ".nm", ".sm"), "PRISM"
)


@dataclass(frozen=True)
class ModelFile:
    """The name and the bytes of a model file, which can travel without the file."""

    name: str
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: PathLike) -> "ModelFile":
        """Return the file at `path`, if its name ends as that of a model does."""
        if as_path(path).suffix.lower() not in _FORMATS:
            raise InputError(
                f"{path}: the ending of a model file's name gives its format, and must be one of "
                f"{', '.join(_FORMATS)}."
            )
        return cls(str(as_path(path)), read_bytes(path))

    def load(
        self, *, constants: Any = None, labels: Any = None, reward: Any = None, stop: Any = None
    ) -> tuple[LabelledMDP, dict[str, Mask], FileStates | None]:
        """Return the arguments of `Model` for this file. The arguments are `Model.load`'s."""
        constants = _table("constants", constants)
        labels = _expressions(labels)
        for argument, name in (("reward", reward), ("stop", stop)):
            if not isinstance(name, str | None):
                raise InputError(f"{argument} must be a name, not {name!r:.60}.")
        read_variables = partial(self._variables, constants, labels, stop)
        with located(self.name):
            model, labels = self._explicit(constants, labels, stop)
            start = _start(model.initial)
            masks = dict(model.labels)
            halted = np.diff(model.first_choice) == 0
            if halted.any():
                masks["deadlock"] = masks.get("deadlock", halted) | halted
            masks = with_labels(masks, labels)
            if stop is not None:
                if stop not in masks:
                    raise InputError(f"stop: {unknown_label(stop, masks)}")
                halted = halted | masks[stop]
            mdp, paid, action = _with_loops(model, _reward(model, reward), halted)
            arrays = from_sparse(mdp, paid, start, action)
        if reward is None and len(model.rewards) > 1:
            arrays = replace(arrays, unchosen_rewards=tuple(model.rewards))
        if self._format in ("UMB", "DRN"):
            return arrays, masks, None
        return arrays, masks, FileStates(arrays.n_states, read_variables)

    @property
    def _format(self) -> str:
        return _FORMATS[as_path(self.name).suffix.lower()]

    def _variables(
        self, constants: dict[str, Any], labels: dict[str, str], stop: str | None
    ) -> Mapping[str, Array]:
        """Build the model again, with its variables. Few need them, and they slow the loading."""
        with located(self.name):
            return self._explicit(constants, labels, stop, with_variables=True)[0].variables or {}

    def _explicit(
        self,
        constants: dict[str, Any],
        labels: dict[str, str],
        stop: str | None,
        *,
        with_variables: bool = False,
    ) -> tuple[Explicit, dict[str, str]]:
        """Return the file's model, and those of `labels` that it does not have yet."""
        kind = self._format
        if kind in ("UMB", "DRN"):
            if constants:
                raise InputError(f"a {kind} file has no constants to set.")
            if kind == "UMB":
                return read_umb(io.BytesIO(self.content)), labels
            from ruleward._mdp.formats.drn import read_drn  # Only this format waits for Numba.

            return read_drn(decode(self.content)), labels
        if find_spec("stormpy") is None:
            raise InputError(
                f"reading {kind} needs the package stormpy: pip install 'ruleward[storm]'. "
                "UMB and DRN files need nothing more."
            )
        from ruleward._mdp.formats.storm import build

        text = decode(self.content)
        return build(
            text,
            jani=kind == "JANI",
            constants=constants,
            labels=labels,
            stop=stop,
            with_variables=with_variables,
        )


def _table(argument: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{argument} must be a dict with names as its keys, not {given!r:.60}.")
    with located(argument):
        return {proposition(name): value for name, value in (given or {}).items()}


def _expressions(labels: Any) -> dict[str, str]:
    expressions = _table("labels", labels)
    for name, text in expressions.items():
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"The label {name!r} must be an expression as text, not {text!r:.60}.")
        if len(text) > limits.formula_length:
            raise limits.error("formula_length", f"The label {name!r} has {len(text):,} characters")
    return expressions


def _start(initial: Mask) -> int:
    # A model checker reports each initial state by itself. Any mean of ours could hide the worst.
    count = int(initial.sum())
    if count != 1:
        fault = f'the model must have one initial state (labelled "init"), and has {count:,}.'
        if count > 1:
            fault += " Add a first state that draws or chooses among them."
        raise InputError(fault)
    return int(initial.argmax())


def _reward(model: Explicit, name: str | None) -> Floats:
    """Return what each outcome pays in the reward model `name`, or the only one, or else 0."""
    known = model.rewards
    listed = f"Its reward models are: {', '.join(known):.500}." if known else "It has none."
    if name is not None and name not in known:
        raise InputError(
            f"the model has no reward model {name!r}. {listed}{suggestion(name, known)}"
        )
    if name is None and len(known) != 1:
        return np.zeros(len(model.successor))
    return known[name or next(iter(known))]()


def _with_loops(
    model: Explicit, reward: Floats, halted: Mask
) -> tuple[MDP, Floats, Indices | None]:
    """Give each `halted` state one choice in place of its own: a loop that pays nothing.

    Returns:
        The transitions, the reward of each outcome, and the action of each choice or None.
    """
    mdp = MDP(model.first_choice, model.first_outcome, model.successor, model.probability)
    if not halted.any():
        return mdp, reward, model.action
    choices = np.diff(mdp.first_choice)
    outcomes = np.diff(mdp.first_outcome)
    kept_choices = np.repeat(~halted, choices)
    kept_outcomes = np.repeat(kept_choices, outcomes)
    first_choice = offsets_of(np.where(halted, 1, choices))
    loops = first_choice[:-1][halted]

    def replaced(values: Any, kept: Mask, at: Indices, new: Any) -> Any:
        """Return the `kept` entries of `values`, with `new` ones that end up at the places `at`."""
        return np.insert(values[kept], at - np.arange(len(at)), new, axis=0)

    first_outcome = offsets_of(replaced(outcomes, kept_choices, loops, 1))
    at = first_outcome[loops]
    looped = MDP(
        first_choice,
        first_outcome,
        replaced(mdp.successor, kept_outcomes, at, np.flatnonzero(halted)),
        replaced(mdp.probability, kept_outcomes, at, 1.0),
    )
    action = None
    if model.action is not None:
        action = replaced(model.action, kept_choices, loops, 0)
    return looped, replaced(reward, kept_outcomes, at, 0.0), action
