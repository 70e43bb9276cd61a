"""A never-ending task as a memory."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.forks import SteeredEdges
from ruleward._spec.machines.signals import signals
from ruleward._spec.memories.memory import MemoryState, Role, Update
from ruleward._spec.memories.step import Step
from ruleward._spec.memories.task import TaskMemory


class ForeverMemory(TaskMemory):
    """Its machine is a Büchi automaton, which pays 1 on each accepting step.

    Its options are the arcs of a fork. It reaches DONE or FAIL only as the world ends. A rejected
    run goes on, so that the figures about rules depend neither on the automaton nor on the options.
    """

    reads_start = True

    def __init__(self, machine: Automaton) -> None:
        super().__init__(machine)
        assert isinstance(machine.edges, SteeredEdges)
        self._edges = machine.edges
        self.n_options = machine.edges.buchi.branching
        self.roles = TaskMemory.roles | Role.ACCEPTS
        if self.n_options > 1:
            self.roles |= Role.NARROWS

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        return {"kind": "never-ending task", "machine": self.machine}

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the state after the start's labels, as model checkers read them."""
        initial = (self.machine.start,)
        if labels is None:
            return initial
        return self.read(initial, Step(labels)).state

    def read(self, state: MemoryState, step: Step) -> Update:
        """Take the arc that is chosen, or the first if that is not on offer; then the labels."""
        letter = step.labels | signals(step.option, ended=step.repeats)
        index, _, pay = self.machine.step(self.index(state), (), letter)
        return Update((index,), pay, self.is_over((index,)), accepts=bool(pay))

    def offers(self, state: MemoryState, action: int, option: int) -> bool:
        """Return whether there is an arc with that number."""
        return option < self.ways(state)

    def ways(self, state: MemoryState) -> int:
        """Return how many arcs the agent can choose among."""
        return self._edges.ways(self.index(state))

    def rejected(self, state: MemoryState) -> bool:
        """Return whether the run can no longer be accepted."""
        return self.failed(state) or self.index(state) == self._edges.rejected
