"""A task's reward machine as a memory."""

from functools import cached_property

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.counters import counter_bounds
from ruleward._spec.machines.edges import Counters, Edge, EdgeList, RewardFunction
from ruleward._spec.machines.joining import JoinedEdges
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Update


class TaskMemory(Memory):
    """Its state is the index of the machine's state, then the counters.

    DONE and FAIL have the two indices after the machine's own states, and end the episode.
    """

    def __init__(self, machine: Automaton) -> None:
        self.machine, self.propositions = machine, machine.propositions
        self._done = len(machine.states)
        counters = (Field("counters", None),) * len(machine.counters)
        self.fields = Field("machine", self._done + 2), *counters

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the initial state. A task does not read the start's labels."""
        return self.start_of(0)

    def start_of(self, task: int) -> MemoryState:
        """Return the initial state of one of several tasks."""
        _, state, counters = self.machine.starts[task]
        return state, *counters

    def task_in(self, state: MemoryState) -> int:
        """Return which of several tasks a state belongs to. DONE and FAIL count as the last's."""
        edges = self.machine.edges
        if not isinstance(edges, JoinedEdges):
            return 0
        return min(edges.part_of(self.index(state)), len(edges.parts) - 1)

    def read(self, state: MemoryState, labels: Labels) -> Update:
        """Take the first edge that matches."""
        index, counters, pay = self.machine.step(self.index(state), self.counters(state), labels)
        return Update((index, *counters), pay, index >= self._done)

    def index(self, state: MemoryState) -> int:
        """Return the index of the machine's state."""
        return state[0]

    def counters(self, state: MemoryState) -> Counters:
        """Return the values of the counters."""
        return state[1:]

    def succeeded(self, state: MemoryState) -> bool:
        """Return whether the machine has reached DONE."""
        return self.index(state) == self._done

    def failed(self, state: MemoryState) -> bool:
        """Return whether the machine has reached FAIL."""
        return self.index(state) > self._done

    def sizes(self, time_limit: int | None) -> list[int | None]:
        """Return how many values the state and each counter can take in one episode."""
        bounds = counter_bounds(self.machine, time_limit)
        return [self._done + 2, *(None if bound is None else bound + 1 for bound in bounds)]

    @cached_property
    def reward_functions(self) -> dict[RewardFunction, list[Edge]]:
        """Each of the user's reward functions, with the edges that pay by it."""
        found: dict[RewardFunction, list[Edge]] = {}
        edges = self.machine.edges
        for part in edges.parts if isinstance(edges, JoinedEdges) else [self.machine]:
            # A translated formula has none, and writing out its guards would be slow.
            for _, edge in part.all_edges() if isinstance(part.edges, EdgeList) else ():
                if callable(edge.effect.reward):
                    found.setdefault(edge.effect.reward, []).append(edge)
        return found
