"""Machines in other projects' forms, which say that an episode ended but not how."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._spec.machines.building import DONE, FAIL, DraftEdge, State, To, from_mapping

Success = bool | Collection[Any] | None


def from_tables(
    states: Mapping[Any, Mapping[str, State]],
    rewards: Mapping[Any, Mapping[str, Any]],
    updates: Mapping[Any, Mapping[str, Sequence[int]]] | None,
    success: Success,
) -> list[DraftEdge]:
    """Return the edges of PyCRM's three tables."""
    _, edges = from_mapping(states)
    paid = _entries("rewards", rewards, edges)
    added = [()] * len(edges) if updates is None else _entries("updates", updates, edges)
    joined = [
        edge._replace(to=To(edge.to.state, reward, add))
        for edge, reward, add in zip(edges, paid, added, strict=True)
    ]
    return resolve_endings(joined, [DONE], success)


def _entries(name: str, table: object, edges: Sequence[DraftEdge]) -> list[Any]:
    entries = {(edge.source, edge.guard): edge.to.state for edge in from_mapping(table)[1]}
    wanted = [(edge.source, edge.guard) for edge in edges]
    for state, guard in sorted(entries.keys() ^ set(wanted), key=str):
        lacking = "states" if (state, guard) in entries else name
        raise InputError(f"State {state!r}, edge {guard!r} is missing from {lacking}.")
    return [entries[key] for key in wanted]


def resolve_endings(
    edges: list[DraftEdge], finals: Sequence[State], success: Success
) -> list[DraftEdge]:
    """Send each edge into one of `finals` to DONE or to FAIL."""
    if not (success is None or isinstance(success, bool)):
        if isinstance(success, str) or not isinstance(success, Collection):
            raise InputError(f"success must be True, False or a list of endings, not {success!r}.")
        success = [tuple(each) if isinstance(each, list) else each for each in success]
        known = [name for edge in edges if edge.to.state in finals for name in _names(edge)]
        for each in success:
            if each not in known:
                raise InputError(f"success names {each!r}, which is no ending of this machine.")
    ended = []
    for edge in edges:
        if edge.to.state in finals:
            ending = DONE if _succeeds(edge, success) else FAIL
            edge = edge._replace(to=replace(edge.to, state=ending))
        ended.append(edge)
    return ended


def _names(edge: DraftEdge) -> tuple[object, ...]:
    """Return the ways in which `success` can name an ending."""
    return edge.to.state, edge.guard, (edge.source, edge.guard)


def _succeeds(edge: DraftEdge, success: Success) -> bool:
    if isinstance(success, bool):
        return success
    if success is not None:
        return any(name in success for name in _names(edge))
    where = f"State {edge.source!r}, edge {edge.guard!r}"
    if callable(edge.to.reward):
        raise InputError(
            f"{where} ends the episode and pays by a function, so it is not known whether that is "
            "success. List the endings that succeed in success=."
        )
    return _arguments.number(f"{where}: reward", edge.to.reward) > 0
