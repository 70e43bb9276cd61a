"""A rule's monitor that starts again after each violation, by which a shield goes on guarding."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.edges import Reward
from ruleward._spec.memories.memory import Memory, MemoryState, Role, Update
from ruleward._spec.memories.step import Step


class Restarting(Memory):
    """Follows a rule, and where that is violated, goes on as a new episode from there would.

    Args:
        rule: The rule.
        of_states: Whether labels belong to states, so that a new episode would read them at reset.
        judges: Whether it stands in the rule's place, and has its roles. Beside it, it has none.
    """

    follows: Memory

    def __init__(self, rule: Memory, *, of_states: bool, judges: bool) -> None:
        self.name = f"{rule.name}, started again"
        self.follows = rule
        self.fields = rule.fields
        self.propositions = rule.propositions
        self.reads_action = rule.reads_action
        self.reads_end = rule.reads_end
        self.roles = Role.NONE
        if judges:
            self.roles = rule.roles & (Role.PAYS | Role.VIOLATES | Role.ENDS)
        self.of_states = of_states
        self._judges = judges

    @property
    def varies(self) -> bool:
        """Whether it may ever leave its first state, which for a rule like `G !lava` it cannot."""
        return self.follows.varies

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        return {
            "kind": "restarting",
            "follows": self.follows,
            "of_states": self.of_states,
            "judges": Role.VIOLATES in self.roles,
        }

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the rule's state at reset, passing over labels that violate it at once."""
        return self.implied_by(self.follows.start(labels))

    def implied_by(self, followed: MemoryState) -> MemoryState:
        """Return the rule's state, or its first one if it is violated."""
        if self.follows.violated(followed):
            return self.follows.start(None)
        return followed

    def read(self, state: MemoryState, step: Step) -> Update:
        """Step the rule, and start again if that violates it."""
        rule = self.follows
        update = rule.read(state, step)
        if rule.violated(update.state):
            again = self.start(step.labels if self.of_states else None)
            # A rule that has recovered may be in another state, and so not end the episode.
            ends = update.ends and not rule.can_recover
            update = Update(again, update.pay, ends, violates=True)
        if self._judges:
            return update
        return Update(update.state)

    def possible_pay(self, *, ending: bool) -> list[Reward]:
        """Return all that the rule can pay. A step that ends it may go on here."""
        return self.follows.possible_pay(ending=True)
