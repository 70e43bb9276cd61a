"""A task's reward machine as a memory."""

from functools import cached_property

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.counters import counter_bounds
from ruleward._spec.machines.edges import Counters, Edge, EdgeList, Reward, RewardFunction
from ruleward._spec.machines.joining import JoinedEdges
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Role, Update
from ruleward._spec.memories.step import Step


class TaskMemory(Memory):
    """Its state is the index of the machine's state, then the counters.

    DONE and FAIL have the two indices after the machine's own states, and end the episode.
    Several tasks are one machine with a start for each.
    """

    name = "the task"
    roles = Role.SHOWN | Role.PAYS | Role.ENDS | Role.SUCCEEDS
    reads_start = False

    def __init__(self, machine: Automaton) -> None:
        self.machine = machine
        self.propositions = machine.propositions
        self.start_names = [entry.name for entry in machine.entries]
        self._done = len(machine.states)
        counters = (Field("counters", None),) * len(machine.counters)
        self.fields = Field("machine", self._done + 2), *counters

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        return {"kind": "task", "machine": self.machine}

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the initial state."""
        return self.start_of(0)

    def start_of(self, drawn: int) -> MemoryState:
        """Return the initial state of one of several tasks."""
        _, state, counters = self.machine.starts[drawn]
        return state, *counters

    def drawn_in(self, state: MemoryState) -> int:
        """Return which of several tasks a state belongs to. DONE and FAIL count as the last's."""
        edges = self.machine.edges
        if not isinstance(edges, JoinedEdges):
            return 0
        return min(edges.part_of(self.index(state)), len(edges.parts) - 1)

    def read(self, state: MemoryState, step: Step) -> Update:
        """Take the first edge that matches."""
        index, counters, pay = self.machine.step(state[0], self.counters(state), step.labels)
        return Update((index, *counters), pay, index >= self._done)

    def counters(self, state: MemoryState) -> Counters:
        """Return the values of the counters."""
        return state[1:]

    def is_over(self, state: MemoryState) -> bool:
        """Return whether the machine has reached DONE or FAIL."""
        return self.index(state) >= self._done

    def succeeded(self, state: MemoryState) -> bool:
        """Return whether the machine has reached DONE."""
        return self.index(state) == self._done

    def failed(self, state: MemoryState) -> bool:
        """Return whether the machine has reached FAIL."""
        return self.index(state) > self._done

    def rejected(self, state: MemoryState) -> bool:
        """Return whether the task is lost although the episode may go on. A finite one never is."""
        return False

    def sizes(self, time_limit: int | None) -> list[int | None]:
        """Return how many values the state and each counter can take in one episode."""
        bounds = counter_bounds(self.machine, time_limit)
        return [self._done + 2, *(None if bound is None else bound + 1 for bound in bounds)]

    def possible_pay(self, *, ending: bool) -> list[Reward]:
        """Return what the edges pay. Where none matches, nothing is paid."""
        effects = [edge.effect for _, edge in self.machine.all_edges()]
        return [0.0, *(each.reward for each in effects if ending or each.target < self._done)]

    @cached_property
    def reward_functions(self) -> dict[RewardFunction, list[Edge]]:
        """Each of the user's reward functions, with the edges that pay by it."""
        parts = [self.machine]
        if isinstance(self.machine.edges, JoinedEdges):
            parts = list(self.machine.edges.parts)
        found: dict[RewardFunction, list[Edge]] = {}
        for part in parts:
            if not isinstance(part.edges, EdgeList):
                continue  # A translated formula has none, and writing out its guards would be slow.
            for _, edge in part.all_edges():
                if callable(edge.effect.reward):
                    found.setdefault(edge.effect.reward, []).append(edge)
        return found
