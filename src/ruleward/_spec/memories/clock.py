"""The time limit as a memory, which makes it a real end (Pardo et al. 2018)."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Role, Update
from ruleward._spec.memories.step import Step


class ClockMemory(Memory):
    """Its state is the number of steps left, from `limit` down to 0."""

    name = "the clock"
    roles = Role.SHOWN | Role.ENDS | Role.TIMES
    reads_start = False

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.fields = (Field("steps_left", limit + 1),)

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        return {"kind": "clock", "limit": self.limit}

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the whole limit."""
        return (self.limit,)

    def read(self, state: MemoryState, step: Step) -> Update:
        """Count one step."""
        left = max(self.steps_left(state) - 1, 0)
        return Update((left,), ends=left == 0)

    def is_over(self, state: MemoryState) -> bool:
        """Return whether time has run out."""
        return self.steps_left(state) <= 0

    def steps_left(self, state: MemoryState) -> int:
        """Return the number of steps left."""
        return state[0]
