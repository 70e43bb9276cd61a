"""Memories and their automata as plain data, for a shield's file.

Automata are written as they are, and not as the formulas that they came from. So the numbers of
their states, which the shield's table and the agent go by, outlast any change to the translation.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from ruleward._errors import InputError
from ruleward._spec.logic.comparisons import comparisons_among, parse_comparison
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.transition_diagram import Diagram
from ruleward._spec.machines.automaton import Automaton, Entry
from ruleward._spec.machines.edges import DiagramEdges, Edge, EdgeList, Edges, Effect
from ruleward._spec.machines.forks import SteeredEdges
from ruleward._spec.machines.joining import JoinedEdges
from ruleward._spec.memories.clock import ClockMemory
from ruleward._spec.memories.first_violation import FirstViolation
from ruleward._spec.memories.forever import ForeverMemory
from ruleward._spec.memories.level import BudgetMemory
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.restart import Restarting
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.task import TaskMemory
from ruleward._spec.omega.buchi_automaton import Arc, BuchiAutomaton

Data = dict[str, Any]


def unsaved_function(obs: Any, action: Any, next_obs: Any) -> NoReturn:
    """Stand for a user's reward function. Nothing that a shield allows depends on one."""
    raise InputError("A saved shield does not hold the task's reward functions.")


def memory_as_data(memory: Memory, earlier: Sequence[Memory]) -> Data:
    """Return a memory as JSON can hold it. Any that it follows is among the `earlier` ones."""
    data: Data = memory.recipe()
    if not data:
        raise InputError(f"a file cannot hold the memory {memory.name!r}")
    for key, value in data.items():
        if isinstance(value, Automaton):
            data[key] = _automaton_as_data(value)
    if "follows" in data:
        data["follows"] = earlier.index(data["follows"])
    return data


def memory_from(data: Data, earlier: Sequence[Memory]) -> Memory:
    """Return the memory that `memory_as_data` has written."""
    match data["kind"]:
        case "task":
            return TaskMemory(_automaton_from(data["machine"]))
        case "never-ending task":
            return ForeverMemory(_automaton_from(data["machine"]))
        case "rule":
            return RuleMemory(_automaton_from(data["dfa"]), terminate=data["terminate"])
        case "clock":
            return ClockMemory(data["limit"])
        case "budget":
            return BudgetMemory(data["levels"], tuple(data["first"]))
        case "first violation":
            return FirstViolation(earlier[data["follows"]])
        case "restarting":
            rule = earlier[data["follows"]]
            return Restarting(rule, of_states=data["of_states"], judges=data["judges"])
    raise ValueError


def _automaton_as_data(automaton: Automaton) -> Data:
    comparisons = comparisons_among(automaton.propositions)
    return {
        "states": [each if type(each) is int else str(each) for each in automaton.states],
        "start": automaton.start,
        "edges": _edges_as_data(automaton.edges),
        "labels": sorted(automaton.propositions.difference(comparisons)),
        "comparisons": comparisons,
        "name": automaton.name,
        "counters": automaton.counters,
        "accepting": sorted(automaton.accepting),
        "kind": automaton.kind,
        "entries": automaton.entries,
    }


def _automaton_from(data: Data) -> Automaton:
    return Automaton(
        tuple(data["states"]),
        data["start"],
        _edges_from(data["edges"]),
        frozenset([*data["labels"], *map(parse_comparison, data["comparisons"])]),
        data["name"],
        tuple(data["counters"]),
        frozenset(data["accepting"]),
        data["kind"],
        tuple(Entry(name, state, tuple(counters)) for name, state, counters in data["entries"]),
    )


def _edges_as_data(edges: Edges) -> Data:
    if isinstance(edges, JoinedEdges):
        return {"parts": [_automaton_as_data(part) for part in edges.parts]}
    if isinstance(edges, DiagramEdges):
        return {**vars(edges.diagram), "task": edges.task}
    if isinstance(edges, SteeredEdges):
        return {**vars(edges.buchi.diagram), "leaves": edges.buchi.leaves}
    assert isinstance(edges, EdgeList)
    return {"rows": [[_edge_as_data(edge) for edge in row] for row in edges.rows]}


def _edges_from(data: Data) -> Edges:
    if "parts" in data:
        return JoinedEdges([_automaton_from(part) for part in data["parts"]])
    if "rows" in data:
        return EdgeList(tuple(tuple(map(_edge_from, row)) for row in data["rows"]))
    nodes = tuple((name, low, high) for name, low, high in data["nodes"])
    diagram = Diagram(tuple(data["names"]), nodes, tuple(data["roots"]))
    if "leaves" in data:
        leaves = tuple(tuple(map(Arc._make, arcs)) for arcs in data["leaves"])
        return SteeredEdges(BuchiAutomaton(diagram, leaves))
    return DiagramEdges(diagram, data["task"])


def _edge_as_data(edge: Edge) -> Data:
    data = {"guard": _guard_as_data(edge.formula), "tests": edge.tests, **edge.effect._asdict()}
    if callable(edge.effect.reward):
        data["reward"] = None
    return data


def _edge_from(data: Data) -> Edge:
    reward = data["reward"]
    if reward is None:
        reward = unsaved_function
    effect = Effect(data["target"], reward, tuple(data["add"]), tuple(data["reset"]))
    return Edge(_guard_from(data["guard"]), tuple(data["tests"]), effect)


def _guard_as_data(guard: Formula) -> list[Any]:
    return [guard.op, guard.name, *map(_guard_as_data, guard.args)]


def _guard_from(data: list[Any]) -> Formula:
    op, name, *arguments = data
    return Formula(op, tuple(map(_guard_from, arguments)), name)
