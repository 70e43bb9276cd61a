"""A rule's monitor that starts again after each violation, by which a shield goes on guarding."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.memory import Memory, MemoryState, Update
from ruleward._spec.memories.rule import RuleMemory


class Restarting(Memory):
    """Follows a rule, and where that is violated, goes on as a new episode from there would.

    Args:
        rule: The rule.
        of_states: Whether labels belong to states, so that a new episode would read them at reset.
        judges: Whether its violations count. Beside the rule itself they do not.
    """

    def __init__(self, rule: RuleMemory, *, of_states: bool, judges: bool) -> None:
        self.rule, self.fields, self.propositions = rule, rule.fields, rule.propositions
        self._of_states = of_states
        self._judges = judges

    @property
    def varies(self) -> bool:
        """Whether it may ever leave its first state, which for a rule like `G !lava` it cannot."""
        dfa = self.rule.dfa
        return bool(set(range(len(dfa.states))) - dfa.accepting - {dfa.start})

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the rule's state at reset, passing over labels that violate it at once."""
        state = self.rule.start(labels)
        if self.rule.violated(state):
            return self.rule.start(None)
        return state

    def read(self, state: MemoryState, labels: Labels) -> Update:
        """Step the rule, and start again if that violates it."""
        update = self.rule.read(state, labels)
        if not self.rule.violated(update.state):
            return update
        again = self.start(labels if self._of_states else None)
        # A rule that has recovered may be in another state than this, and so not end the episode.
        ends = update.ends and not self.rule.can_recover
        return Update(again, ends=ends, violates=self._judges)
