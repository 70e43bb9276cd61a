"""A reward machine or a DFA described for display. All text in it is plain, and unescaped."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ruleward._machines.dfa import DFA
from ruleward._machines.edges import Edges, Effect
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
        return Outline(nodes, machine._start, machine._edges)
    automaton = machine._frozen()
    role: Role = "violated" if rule or automaton.accepts == "violating" else "accepting"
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
    parts += [f"counter {index} to 0" for index in effect.reset]
    parts += [f"counter {index} {add:+}" for index, add in enumerate(effect.add) if add]
    return ", ".join(parts)
