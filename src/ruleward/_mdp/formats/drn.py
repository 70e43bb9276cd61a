"""Storm's explicit text format, DRN: a header, then each state, its actions and their targets."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, Mask, indices
from ruleward._errors import InputError
from ruleward._mdp.formats.drn_lines import ACTION, STATE, TRANSITION, UNKNOWN, split_lines
from ruleward._mdp.formats.explicit import (
    Explicit,
    check_bytes,
    check_kind,
    check_size,
    exact_rewards,
    unsupported,
)

_Parsed = TypeVar("_Parsed")

_KEYS = (
    "type",
    "value_type",
    "parameters",
    "placeholders",
    "reward_models",
    "nr_states",
    "nr_choices",
)
_MODEL = re.compile(r"^[ \t]*@model[ \t]*$", re.MULTILINE | re.IGNORECASE)
_KEY = re.compile(r"\s*@(\w+)\s*:?(.*)")
_REWARDS = r"(?:\[((?:[^\[\]]++|\[[^\[\]]*+\])*+)\])?"  # Each may be an interval.
_INTERVAL = re.compile(r"\[([^,]*+),([^,\]]*+)\]")
_OUTER_COMMA = re.compile(r",(?![^\[\],]*+\])")
_LABEL = r'"[^"]++"|(?!//)[^\s"\[\]!{][^\s"\[\]]*+'
_COMMENT = r"\s*+(?://.*)?"
_STATE = re.compile(rf"(?=[\s\[]|$)\s*+{_REWARDS}((?:\s*+(?:{_LABEL}))*+){_COMMENT}")
_ACTION = re.compile(rf"\s++([^\[\]]*+){_REWARDS}{_COMMENT}")
_EXPECTED = "expected 'state NUMBER [REWARDS] LABELS', 'action NAME [REWARDS]' or 'TARGET : NUMBER'"


class _Header(NamedTuple):
    chain: bool
    states: int
    choices: int | None
    reward_models: str
    placeholders: dict[str, str]


def read_drn(text: str) -> Explicit:
    """Return the model that the text of a DRN file gives."""
    divide = _MODEL.search(text)
    if divide is None:
        raise InputError("this is no DRN file: it has no line '@model'.")
    head = text[: divide.start()]
    return _Body(_header(head), text[divide.end() :], head.count("\n") + 1).model()


def _sections(head: str) -> dict[str, list[str]]:
    """Return the lines that follow each ``@key``, without those that are empty or comments."""
    sections: dict[str, list[str]] = {}
    current = None
    for number, line in enumerate(head.split("\n"), 1):
        line = line.partition("//")[0]
        found = _KEY.match(line)
        if found:
            key = found[1].lower()
            line = found[2].strip()
            if key not in _KEYS or key in sections:
                raise InputError(f"line {number}: @{key:.40} is unknown, or is given twice.")
            current = sections[key] = []
        if current is None and line.strip():
            raise InputError(f"line {number}: expected '@type: MDP', not {line!r:.60}.")
        if current is not None and line:
            current.append(line)
    return sections


def _header(head: str) -> _Header:
    sections = _sections(head)
    words = {key: " ".join(lines).strip() for key, lines in sections.items()}
    for key in ("type", "nr_states"):
        if key not in words:
            raise InputError(f"the header has no @{key}.")
    if words["type"].lower() == "markov automaton":
        words["type"] = "MA"
    check_kind(words["type"])
    values = words.get("value_type", "").lower()
    if words.get("parameters") or values == "parametric":
        raise unsupported(f"parametric (in {words.get('parameters', '')!s:.60})")
    counts = {key: words[key] for key in ("nr_states", "nr_choices") if key in words}
    for key, count in counts.items():
        if not re.fullmatch(r"[0-9]{1,18}", count):
            raise InputError(f"@{key} must be a whole number, not {count!r:.60}.")
    states = int(counts["nr_states"])
    choices = None
    if "nr_choices" in counts:
        choices = int(counts["nr_choices"])
    check_size(states, choices or 0)
    pairs = (line.partition(":") for line in sections.get("placeholders", ()))
    placeholders = {name.strip(): value for name, _, value in pairs}
    names = " ".join(sections.get("reward_models", ()))
    return _Header(words["type"].upper() == "DTMC", states, choices, names, placeholders)


class _Body:
    """The lines after ``@model``, which is line `first_line` of the file."""

    def __init__(self, header: _Header, text: str, first_line: int) -> None:
        self._header = header
        self._lines = split_lines(text)
        self._first_line = first_line
        self._states, self._actions, self._transitions = (
            np.flatnonzero(self._lines.kind == kind) for kind in (STATE, ACTION, TRANSITION)
        )

    def model(self) -> Explicit:
        self._check_structure()
        lines = self._lines
        end = len(self._lines.kind)
        first_choice = indices(np.searchsorted(self._actions, np.append(self._states, end)))
        first_outcome = indices(np.searchsorted(self._transitions, np.append(self._actions, end)))
        if self._header.chain:
            self._refuse(self._states[np.diff(first_choice) > 1], "a DTMC's state has one action")
        states, state_tail = self._parsed(self._states, self._state)
        actions, action_tail = self._parsed(self._actions, self._action)
        chances, chance_tail = self._parsed(self._transitions, self._transition)
        probability = np.array(chances, np.float64).reshape(-1, 2)
        if np.array_equal(probability[:, 0], probability[:, 1], equal_nan=True):
            probability = probability[:, 0]
        labels = _labels([names for _, names in states], state_tail)

        def reward(column: int) -> Floats:
            of_state, of_action = (
                np.array([paid[column] if paid else 0.0 for paid, _ in tails])
                for tails in (states, actions)
            )
            of_choice = np.repeat(of_state[state_tail], np.diff(first_choice))
            return np.repeat(of_choice + of_action[action_tail], np.diff(first_outcome))

        names = self._reward_names({len(paid) for paid, _ in [*states, *actions]} - {0})
        return Explicit(
            first_choice,
            first_outcome,
            indices(lines.number[self._transitions]),
            probability[chance_tail],
            labels.get("init", np.zeros(len(self._states), np.bool_)),
            labels,
            {name: partial(reward, column) for column, name in enumerate(names)},
            _action_numbers([name for _, name in actions], action_tail, first_choice),
        )

    def _refuse(self, wrong: Integers, problem: str) -> None:
        """Raise an error at the first of the lines `wrong`, if there is one."""
        if len(wrong):
            line = wrong[0]
            raise InputError(f"line {self._first_line + self._lines.position[line]}: {problem}.")

    def _check_structure(self) -> None:
        header = self._header
        kind = self._lines.kind
        number = self._lines.number
        self._refuse(np.flatnonzero(kind == UNKNOWN), _EXPECTED)
        self._refuse(np.flatnonzero(kind[:1] != STATE), "expected 'state 0'")
        orphans = self._transitions[kind[self._transitions - 1] == STATE]
        self._refuse(orphans, "a transition must follow an action")
        misplaced = self._states[number[self._states] != np.arange(len(self._states))]
        self._refuse(misplaced, "states must be numbered 0, 1, 2 and so on, in that order")
        for key, stated, found in (
            ("states", header.states, len(self._states)),
            ("choices", header.choices, len(self._actions)),
        ):
            if stated not in (None, found):
                raise InputError(f"@nr_{key} is {stated:,}, but the file lists {found:,}.")
        outside = self._transitions[number[self._transitions] >= header.states]
        self._refuse(outside, f"the target must be below @nr_states, which is {header.states:,}")

    def _parsed(
        self, lines: Integers, parse: Callable[[str], _Parsed]
    ) -> tuple[list[_Parsed], Indices]:
        """Return what the distinct tails of `lines` mean, and which of them each line has."""
        tail = self._lines.tail[lines]
        parsed = []
        used = np.bincount(tail, minlength=len(self._lines.tails)) > 0
        for index in np.flatnonzero(used).tolist():
            try:
                parsed.append(parse(self._lines.tails[index]))
            except InputError as error:
                self._refuse(lines[tail == index], str(error).removesuffix("."))
        return parsed, indices(np.cumsum(used) - 1)[tail]

    def _state(self, tail: str) -> tuple[list[float], list[str]]:
        found = _STATE.fullmatch(tail)
        if found is None:
            raise InputError(f"expected [REWARDS] and then labels, not {tail.strip()!r:.60}")
        return self._rewards(found[1]), [name.strip('"') for name in re.findall(_LABEL, found[2])]

    def _action(self, tail: str) -> tuple[list[float], str]:
        found = _ACTION.fullmatch(tail)
        if found is None:
            raise InputError(f"expected a name and then [REWARDS], not {tail.strip()!r:.60}")
        return self._rewards(found[2]), found[1].partition("//")[0].strip()

    def _transition(self, tail: str) -> tuple[float, float]:
        before, colon, value = tail.partition(":")
        if before.strip() or not colon:
            raise InputError(_EXPECTED)
        return self._ends(value.partition("//")[0])

    def _rewards(self, listed: str | None) -> list[float]:
        if not listed:
            return []
        ends = [self._ends(each) for each in _OUTER_COMMA.split(listed)]
        if all(low == high for low, high in ends):
            return [low for low, _ in ends]
        paid: list[float] = exact_rewards(*np.transpose(ends)).tolist()
        return paid

    def _ends(self, text: str) -> tuple[float, float]:
        """Return the two ends of an interval. A number is both."""
        text = self._header.placeholders.get(text.strip(), text).strip()
        interval = _INTERVAL.fullmatch(text)
        if interval:
            return self._number(interval[1]), self._number(interval[2])
        number = self._number(text)
        return number, number

    def _number(self, text: str) -> float:
        text = text.strip()
        numerator, slash, denominator = text.partition("/")
        try:
            if slash:
                return int(numerator) / int(denominator)
            return float(text)
        except (ValueError, ArithmeticError):
            raise InputError(f"expected a number like 0.25 or 1/4, not {text!r:.60}") from None

    def _reward_names(self, lengths: set[int]) -> list[str]:
        """Return the name of each column of rewards, given how many the lines have."""
        listed = self._header.reward_models
        names = listed.split()
        if lengths == {len(names) + 1}:
            # Storm ends each name with one space, so a reward model with no name leaves a gap.
            gapped = listed.removesuffix(" ").split(" ") if names else [""]
            names = [name or "default" for name in gapped]
        if len(set(names)) < len(names) or lengths - {len(names)}:
            raise InputError(
                f"@reward_models must give each reward model a name of its own. It names "
                f"{len(set(names))}, and the lines list {' or '.join(map(str, sorted(lengths)))}."
            )
        return names


def _labels(names_of_tail: list[list[str]], tail: Indices) -> dict[str, Mask]:
    """Return where each label holds, given the labels in each tail and the tail of each state."""
    tails_of: dict[str, list[int]] = {}
    for index, names in enumerate(names_of_tail):
        for name in names:
            tails_of.setdefault(name, []).append(index)
    check_bytes(len(tails_of) * len(tail), "the labels")
    labels = {}
    for name, tails in tails_of.items():
        holds = np.zeros(len(names_of_tail), np.bool_)
        holds[tails] = True
        labels[name] = holds[tail]
    return labels


def _action_numbers(names: list[str], tail: Indices, first_choice: Indices) -> Indices | None:
    """Return each choice's name as a number, if all are numbers that rise within each state."""
    if not all(re.fullmatch(r"[0-9]{1,9}", name) for name in names):
        return None
    action = indices([int(name) for name in names])[tail]
    falls = np.flatnonzero(np.diff(action) <= 0) + 1
    if not np.isin(falls, first_choice).all():
        return None
    return action
