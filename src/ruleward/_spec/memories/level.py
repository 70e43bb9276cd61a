"""A budget shield's level as a memory."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Update


class BudgetMemory(Memory):
    """Its state is the level. Labels leave it alone: the shield sets it as each action is taken.

    Args:
        n_levels: The number of levels.
        first_levels: The level at which an episode starts: one for all tasks, or one for each.
    """

    def __init__(self, n_levels: int, first_levels: tuple[int, ...]) -> None:
        self.n_levels, self._first = n_levels, first_levels
        self.fields = (Field("budget", n_levels),)

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the first level."""
        return self.start_of(0)

    def start_of(self, task: int) -> MemoryState:
        """Return the first level for one of several tasks."""
        return (self._first[task % len(self._first)],)

    def read(self, state: MemoryState, labels: Labels) -> Update:
        """Keep the level."""
        return Update(state)
