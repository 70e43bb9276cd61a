"""A never-ending task as a memory."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.forks import SteeredEdges
from ruleward._spec.memories.memory import MemoryState
from ruleward._spec.memories.task import TaskMemory


class ForeverMemory(TaskMemory):
    """Its machine is a steered Büchi automaton, which pays 1 on each accepting step.

    It reaches DONE or FAIL only as the world ends. A rejected run goes on, so that the figures
    about rules do not depend on the automaton or on how it is steered.

    Attributes:
        branching: The number of the agent's actions for each of the world's.
    """

    def __init__(self, machine: Automaton) -> None:
        super().__init__(machine)
        assert isinstance(machine.edges, SteeredEdges)
        self._edges, self.branching = machine.edges, machine.edges.buchi.branching

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the state after the start's labels, as model checkers read them."""
        initial = (self.machine.start,)
        return initial if labels is None else self.read(initial, labels).state

    def ways(self, state: MemoryState) -> int:
        """Return how many arcs the agent can choose among."""
        return self._edges.ways(self.index(state))

    def rejected(self, state: MemoryState) -> bool:
        """Return whether the run can no longer be accepted."""
        return self.failed(state) or self.index(state) == self._edges.rejected
