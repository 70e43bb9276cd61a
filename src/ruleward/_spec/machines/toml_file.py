"""The TOML form of a reward machine."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Annotated, Any, TypeVar

import tomli_w
from pydantic import Field, PlainValidator

from ruleward._errors import InputError, suggestion
from ruleward._files import (
    PathLike,
    check_version,
    located,
    parse_toml,
    read_text,
)
from ruleward._schema import Section
from ruleward._spec.logic.labels import proposition
from ruleward._spec.machines import icarte, importing
from ruleward._spec.machines.building import (
    DONE,
    FAIL,
    Draft,
    DraftEdge,
    State,
    To,
    as_guard,
    state_name,
)
from ruleward._spec.machines.edges import Counters, Edge

VERSION = 1
_ENDINGS = {"DONE": DONE, "FAIL": FAIL}

Built = TypeVar("Built")
_State = Annotated[Any, PlainValidator(state_name)]


class _EdgeSection(Section):
    source: _State = Field(alias="from")
    when: str = ""
    to: _State
    reward: float = 0.0
    add: list[int] = Field(default_factory=list)
    reset: list[int] = Field(default_factory=list)


class _MachineSection(Section):
    version: int = VERSION
    states: list[_State] | None = None
    initial: _State = None
    counters: list[int] = Field(default_factory=list)
    edges: list[_EdgeSection]


def draft_of(table: object) -> Draft:
    """Return the machine that a TOML table describes, in a file of its own or in an experiment."""
    if table == {}:
        raise InputError("the machine is empty. Give it [[edges]], each with from, when and to.")
    if isinstance(table, dict):  # A newer format may have keys that this one would refuse first.
        check_version(table.get("version", VERSION), VERSION, "machine")
    section = _MachineSection.read(table)
    states = section.states
    if states is None:
        states = list(dict.fromkeys(edge.source for edge in section.edges))
    written = [
        DraftEdge(
            edge.source, edge.when, To(_target(edge.to, states), edge.reward, edge.add, edge.reset)
        )
        for edge in section.edges
    ]
    initial = next(iter(states), 0) if section.initial is None else section.initial
    return Draft(states, written, initial, section.counters)


def _target(name: State, states: Sequence[State]) -> State:
    if isinstance(name, str) and name.strip().upper() in _ENDINGS and name not in states:
        return _ENDINGS[name.strip().upper()]
    return name


def load(
    path: PathLike,
    build: Callable[[Draft], Built],
    rename: Mapping[str, str] | None,
    success: importing.Success,
) -> Built:
    """Read a machine file and `build` it, naming the file in any error."""
    text = read_text(path)
    with located(path):
        if icarte.is_icarte(text):
            draft = icarte.draft_of(text, success)
        elif success is not None:
            raise InputError("success= does not apply: this file says DONE or FAIL itself.")
        else:
            draft = draft_of(parse_toml(text))
        if rename is not None:
            draft = _renamed(draft, rename)
        return build(draft)


def _renamed(draft: Draft, rename: Mapping[str, str]) -> Draft:
    if not isinstance(rename, Mapping):
        raise InputError(f"rename must map names to names, not {rename!r}.")
    names = {proposition(old): proposition(new) for old, new in rename.items()}
    edges = []
    for edge in draft.edges:
        with located(f"State {edge.source!r}"):
            guard = as_guard(edge.guard)
        edges.append(edge._replace(guard=guard._replace(formula=guard.formula.renamed(names))))
    # One table may serve several files, so only a near miss is taken for a mistake.
    used = frozenset().union(*(as_guard(edge.guard).formula.propositions for edge in draft.edges))
    for name in sorted(names.keys() - used):
        hint = suggestion(name, used - names.keys())
        if hint:
            raise InputError(f"rename has {name!r}, which the file does not use.{hint}")
    return draft._replace(edges=edges)


def toml_of(
    names: Sequence[State],
    edges: Sequence[tuple[State, Edge]],
    initial: State,
    counters: Counters,
) -> str:
    """Return a machine's file. Its state indices stand for `names`, the last two the endings."""
    if any(isinstance(name, Enum) for name in names):
        raise InputError("A machine whose states are Enum members cannot be saved; use strings.")
    words: dict[State, str] = {code: word for word, code in _ENDINGS.items() if word not in names}
    head = {
        "version": VERSION,
        "states": list(names[:-2]),
        "initial": initial,
        "counters": counters,
    }
    blocks = [tomli_w.dumps(head if edges else head | {"edges": []})]
    for source, edge in edges:
        target, reward, add, reset = edge.effect
        if callable(reward):
            raise InputError(
                f"State {source!r}, edge {edge.guard!r} pays by a function, which cannot be saved."
            )
        name = names[target]
        entry: dict[str, object] = {"from": source, "when": edge.guard, "to": words.get(name, name)}
        extras = {"reward": reward, "add": add if any(add) else (), "reset": reset}
        entry |= {key: value for key, value in extras.items() if value}
        blocks.append("[[edges]]\n" + tomli_w.dumps(entry))
    return "\n".join(blocks)
