"""A budget shield's level as a memory."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Role, Update
from ruleward._spec.memories.step import Step


class BudgetMemory(Memory):
    """Its state is the level. Labels leave it alone: the shield's table moves it on each action.

    Args:
        n_levels: The number of levels.
        first_levels: The level at which an episode starts: one for all tasks, or one for each.
    """

    name = "the shield's budget"
    roles = Role.SHOWN | Role.GUARDS

    def __init__(self, n_levels: int, first_levels: tuple[int, ...]) -> None:
        self.fields = (Field("budget", n_levels),)
        self.first_levels = first_levels

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        first = [int(level) for level in self.first_levels]
        return {"kind": "budget", "levels": self.fields[0].size, "first": first}

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the first level."""
        return self.start_of(0)

    def start_of(self, drawn: int) -> MemoryState:
        """Return the first level for one of several tasks."""
        return (self.first_levels[drawn % len(self.first_levels)],)

    def read(self, state: MemoryState, step: Step) -> Update:
        """Keep the level."""
        return Update(state)
