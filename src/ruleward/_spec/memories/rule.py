"""A safety rule's monitor as a memory."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Role, Update
from ruleward._spec.memories.step import Step


class RuleMemory(Memory):
    """Its state is that of a DFA whose accepting states mean "violated".

    Args:
        dfa: The DFA. Its name is the rule's text.
        terminate: Whether a violation ends the episode.
    """

    dfa: Automaton

    def __init__(self, dfa: Automaton, *, terminate: bool = False) -> None:
        self.name = dfa.name
        self.dfa = dfa
        self.fields = (Field("automaton", len(dfa.states)),)
        self.propositions = dfa.propositions
        self.terminate = terminate
        self.roles = Role.SHOWN | Role.VIOLATES
        if terminate:
            self.roles |= Role.ENDS

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        return {"kind": "rule", "dfa": self.dfa, "terminate": self.terminate}

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the state after the start's labels, so that a start can violate a rule."""
        initial = (self.dfa.start,)
        if labels is None:
            return initial
        return self._after(initial, labels)

    def read(self, state: MemoryState, step: Step) -> Update:
        """Take the edge that matches, or stay. Labels that repeat for ever are read for ever."""
        after = self._after(state, step.labels)
        met = set()
        while step.repeats and after not in met and not self.violated(after):
            met.add(after)
            after = self._after(after, step.labels)
        return Update(after, ends=self.terminate and self.violated(after))

    def _after(self, state: MemoryState, labels: Labels) -> MemoryState:
        index, _, _ = self.dfa.step(self.index(state), (), labels)
        return (index,)

    def violated(self, state: MemoryState) -> bool:
        """Return whether the DFA accepts."""
        return self.index(state) in self.dfa.accepting

    @property
    def can_recover(self) -> bool:
        """Whether an episode can go on from a violation to a step without one."""
        dfa = self.dfa
        targets = {effect.target for at in dfa.accepting for effect in dfa.edges.effects(at)}
        # A violation at reset ends no episode, even with `terminate`.
        return not targets <= dfa.accepting

    @property
    def varies(self) -> bool:
        """Whether the DFA has a state that is neither its first nor accepting."""
        dfa = self.dfa
        return bool(set(range(len(dfa.states))) - dfa.accepting - {dfa.start})

    @property
    def sink(self) -> MemoryState | None:
        """Any accepting state, if the rule stays violated while the episode goes on."""
        if not self.dfa.accepting or self.terminate or self.can_recover:
            return None
        return (min(self.dfa.accepting),)
