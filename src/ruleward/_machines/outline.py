"""A reward machine or a DFA described for display. All text in it is plain, and unescaped."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ruleward._machines.dfa import DFA, Automaton
from ruleward._machines.edges import Edges, Effect
from ruleward._machines.objective import Objective
from ruleward._machines.reward_machine import RewardMachine

Role = Literal["success", "failure", "accepting", "violated"]


class Node(NamedTuple):
    """A state. Most have no role."""

    name: str
    role: Role | None = None


class Arrow(NamedTuple):
    """An edge. `target` is the index of a node; `effect` is empty if the edge only moves."""

    target: int
    guard: str
    effect: str


@dataclass(frozen=True)
class Outline:
    """The states, by their index in an observation, and on request the edges of each."""

    nodes: tuple[Node, ...]
    start: int
    _edges: Edges
    ordered: bool = False
    """Whether guards may overlap, so that the first to match is taken."""

    def count_arrows(self, source: int) -> int:
        """Return at most how many edges leave a state, without writing their guards."""
        return len(self._edges.effects(source))

    def arrows(self, source: int) -> list[Arrow]:
        """Return the edges from a node, in the order tried. Guards are written only now."""
        if self.nodes[source].role in ("success", "failure"):
            return []
        leaving = self._edges.leaving(source)
        return [Arrow(edge.effect.target, edge.guard, _effect(edge.effect)) for edge in leaving]


def outline(machine: RewardMachine | DFA, *, rule: bool = False) -> Outline:
    """Describe a machine. `rule` says that a DFA built by hand accepts violations.

    >>> from ruleward import DONE, To
    >>> outline(RewardMachine({0: {"key": To(DONE, reward=1)}})).arrows(0)
    [Arrow(target=1, guard='key', effect='pays 1')]
    """
    if isinstance(machine, RewardMachine):
        endings = Node("DONE", "success"), Node("FAIL", "failure")
        nodes = (*(Node(str(state)) for state in machine.states), *endings)
        return Outline(nodes, machine._start, machine._edges, machine._formula is None)
    automaton = machine._frozen()
    violating = rule or automaton.accepts == "violating"
    return _of_automaton(automaton, "violated" if violating else "accepting")


def outlines(objective: Objective) -> list[tuple[str, Outline, int]]:
    """Return the task and each rule: its title, its outline and its place in a configuration."""
    found = []
    if (task := objective.task) is not None:
        found.append((f"Task: {task._formula}" if task._formula else "Task", outline(task), 0))
    for place, rule in enumerate(objective.rules, objective.split):
        found.append((f"Rule: {rule.name}", _of_automaton(rule, "violated"), place))
    return found


def _of_automaton(automaton: Automaton, role: Role) -> Outline:
    nodes = tuple(
        Node(str(state), role if index in automaton.accepting else None)
        for index, state in enumerate(automaton.states)
    )
    return Outline(nodes, automaton.start, automaton.edges)


def _effect(effect: Effect) -> str:
    parts = []
    if callable(effect.reward):
        parts.append(f"pays by {getattr(effect.reward, '__name__', 'a function')}")
    elif effect.reward:
        parts.append(f"pays {effect.reward:.12g}")
    names = [f"counter {index}" for index in range(len(effect.add))]
    names = ["counter"] if len(names) == 1 else names
    parts += [f"{names[index]} to 0" for index in effect.reset]
    parts += [f"{name} {add:+}" for name, add in zip(names, effect.add, strict=True) if add]
    return ", ".join(parts)
