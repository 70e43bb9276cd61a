"""A safety rule's monitor as a memory."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.forks import REPEATS
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Update


class RuleMemory(Memory):
    """Its state is that of a DFA whose accepting states mean "violated".

    Args:
        dfa: The DFA. Its name is the rule's text.
        terminate: Whether a violation ends the episode.
    """

    def __init__(self, dfa: Automaton, *, terminate: bool = False) -> None:
        self.dfa, self.propositions, self.terminate = dfa, dfa.propositions, terminate
        self.fields = (Field("automaton", len(dfa.states)),)

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the state after the start's labels, so that a start can violate a rule."""
        initial = (self.dfa.start,)
        return initial if labels is None else self.read(initial, labels).state

    def read(self, state: MemoryState, labels: Labels) -> Update:
        """Take the edge that matches, or stay. Labels that repeat for ever are read for ever."""
        after, met = (self.dfa.step(self.index(state), (), labels)[0],), set()
        while REPEATS in labels and after not in met and not self.violated(after):
            met.add(after)
            after = (self.dfa.step(self.index(after), (), labels)[0],)
        return Update(after, ends=self.terminate and self.violated(after))

    def index(self, state: MemoryState) -> int:
        """Return the index of the DFA's state."""
        return state[0]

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
    def lasts(self) -> bool:
        """Whether it can be violated, and then stays so while the episode goes on."""
        return bool(self.dfa.accepting) and not self.terminate and not self.can_recover
