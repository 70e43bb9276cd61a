"""A reward machine or a DFA described for display. All text in it is plain, and unescaped."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.edges import Edges, Effect
from ruleward._spec.machines.forks import SteeredEdges
from ruleward._spec.machines.joining import JoinedEdges

Role = Literal["success", "failure", "accepting", "violated", "fork", "rejected"]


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
    forever: bool = False
    """Whether it is a Büchi automaton, whose only effect is that an arc is accepting."""
    other_starts: tuple[int, ...] = ()
    """Where the second and later of several tasks start."""

    def count_arrows(self, source: int) -> int:
        """Return at most how many edges leave a state, without writing their guards."""
        return len(self._edges.effects(source))

    def arrows(self, source: int) -> list[Arrow]:
        """Return the edges from a node, in the order tried. Guards are written only now."""
        if self.nodes[source].role in ("success", "failure"):
            return []
        leaving = self._edges.leaving(source)
        if not self.forever:
            return [Arrow(edge.effect.target, edge.guard, _effect(edge.effect)) for edge in leaving]
        fork = self.nodes[source].role == "fork"
        arrows = []
        for way, edge in enumerate(leaving):
            guard = f"arc {way}" if fork else edge.guard
            mark = "accepting" if edge.effect.reward else ""
            arrows.append(Arrow(edge.effect.target, guard, mark))
        return arrows


def outline(automaton: Automaton, *, rule: bool = False) -> Outline:
    """Describe a machine or a DFA. `rule` says that a DFA built by hand accepts violations.

    >>> from ruleward import DONE, RewardMachine, To
    >>> outline(RewardMachine({0: {"key": To(DONE, reward=1)}}).automaton).arrows(0)
    [Arrow(target=1, guard='key', effect='pays 1')]
    """
    role: Role = "violated" if rule or automaton.kind == "violating" else "accepting"
    nodes = tuple(
        Node(str(state), role if index in automaton.accepting else None)
        for index, state in enumerate(automaton.states)
    )
    if automaton.kind != "task":
        return Outline(nodes, automaton.start, automaton.edges)
    endings = Node("DONE", "success"), Node("FAIL", "failure")
    edges = automaton.edges
    if isinstance(edges, SteeredEdges):
        own = edges.buchi.n_states
        forks = tuple(
            Node(node.name, "fork" if arcs else "rejected")
            for node, arcs in zip(nodes[own:], edges.forks, strict=True)
        )
        endings = Node("accepted", "success"), Node("rejected", "failure")
        return Outline(nodes[:own] + forks + endings, automaton.start, edges, forever=True)
    others = tuple(entry.state for entry in automaton.entries[1:])
    parts = edges.parts if isinstance(edges, JoinedEdges) else [automaton]
    ordered = not all(part.name for part in parts)
    return Outline(nodes + endings, automaton.start, edges, ordered, other_starts=others)


def _effect(effect: Effect) -> str:
    parts = []
    if callable(effect.reward):
        parts.append(f"pays by {getattr(effect.reward, '__name__', 'a function')}")
    elif effect.reward:
        parts.append(f"pays {effect.reward:.12g}")
    names = [f"counter {index}" for index in range(len(effect.add))]
    if len(names) == 1:
        names = ["counter"]
    parts += [f"{names[index]} to 0" for index in effect.reset]
    parts += [f"{name} {add:+}" for name, add in zip(names, effect.add, strict=True) if add]
    return ", ".join(parts)
