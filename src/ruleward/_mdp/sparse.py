"""The sparse form of a Markov decision process, which worlds, products and solvers all use."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, Mask, distinct, indices, offsets_of, ranges
from ruleward._errors import InputError, NotExactError
from ruleward._mdp.uncertainty import Intervals, Uncertainty
from ruleward._spec.logic.labels import Labels


class MDP(NamedTuple):
    """States, their choices, and the outcomes of each choice, as in the model checker Storm.

    Whatever else is known of a choice or an outcome lies in another array, beside these.

    Attributes:
        first_choice: (states + 1,). State s has the choices from entry s up to entry s + 1.
        first_outcome: (choices + 1,). Likewise the outcomes of each choice.
        successor: (outcomes,). The state that each outcome leads to.
        probability: (outcomes,). Each is above 0, unless an `Uncertainty` lies beside these.
    """

    first_choice: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.first_choice) - 1

    @property
    def n_choices(self) -> int:
        """The number of choices, in all states together."""
        return len(self.first_outcome) - 1

    def choice_states(self) -> Indices:
        """Return the state of each choice."""
        return np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(self.first_choice))

    def outcome_choices(self) -> Indices:
        """Return the choice of each outcome."""
        return np.repeat(np.arange(self.n_choices, dtype=np.int32), np.diff(self.first_outcome))

    def choices_of(self, states: Integers | Indices) -> Integers:
        """Return the choices of each of `states`, one state after another."""
        return ranges(self.first_choice[states], self.first_choice[states + 1])

    def outcomes_of(self, choices: Integers | Indices) -> Integers:
        """Return the outcomes of each of `choices`, one choice after another."""
        return ranges(self.first_outcome[choices], self.first_outcome[choices + 1])


class Events(NamedTuple):
    """The distinct things that a world reports on a step. Most worlds have only a few.

    Attributes:
        reward: (events,). The world's own reward.
        ended: (events,). Whether the world ends the episode.
        label: (events,). An index into `label_sets`.
        label_sets: The distinct sets of labels.
        unknown: (events,), if any stands for all the outcomes that were never seen. After it,
            anything may happen. In the arrays it stays in its state, pays 0 and ends the episode.
    """

    reward: Floats
    ended: Mask
    label: Indices
    label_sets: tuple[Labels, ...]
    unknown: Mask | None = None

    def taken(self, events: Integers | Indices) -> "Events":
        """Return these `events`, in that order."""
        unknown = self.unknown
        if unknown is not None:
            unknown = unknown[events]
        return Events(
            self.reward[events], self.ended[events], self.label[events], self.label_sets, unknown
        )

    def labels(self, event: int) -> Labels:
        """Return the labels of one event."""
        labels: Labels = self.label_sets[self.label[event]]
        return labels


class Starts(NamedTuple):
    """The start states in ascending order, with their labels where labels belong to states."""

    states: Indices
    probability: Floats
    labels: tuple[Labels, ...] | None

    def thresholds(self) -> Floats:
        """Return what `draw_start` takes: cumulative probabilities, or none if all are equal."""
        if (self.probability == self.probability[0]).all():
            return np.zeros(0)
        return np.cumsum(self.probability[:-1])


@dataclass(frozen=True, eq=False)
class LabelledMDP:
    """A finite world.

    Attributes:
        mdp: Its transitions.
        n_actions: The size of its action space. A state may offer fewer.
        action: (choices,). The action of each choice, ascending within a state.
        event: (outcomes,). What each outcome reports, as an index into `events`.
        events: Those reports.
        starts: How an episode begins.
        names: What the user calls each state, if not by its number.
        uncertainty: For a set of worlds, the distributions that each choice may have. Then
            ``mdp.probability`` is only the one world that is stepped, and proves nothing.
        start_sets: (starts + 1,), if the start of a set of worlds is not known exactly either.
            The last entry stands for all the starts never seen, after which anything may happen.
        confidence: The probability that the true world is in that set, if it comes from data.
        assumes: What else must be so for the true world to be in it, as sentences.
        noisy_rewards: Whether the rewards are only means from logs, which bound no return.
        first_action: What a `ModelEnv` that steps by it calls the action of index 0.
        unchosen_rewards: The names of a file's reward models, if it has several and none was
            named. Then ``events.reward`` is a placeholder, and its readers call `require_reward`.
    """

    mdp: MDP
    n_actions: int
    action: Indices
    event: Indices
    events: Events
    starts: Starts
    names: tuple[Hashable, ...] | None = None
    uncertainty: Uncertainty | None = None
    start_sets: Intervals | None = None
    confidence: float | None = None
    assumes: tuple[str, ...] = ()
    noisy_rewards: bool = False
    first_action: int = 0
    unchosen_rewards: tuple[str, ...] = ()

    @classmethod
    def with_all_actions(
        cls, mdp: MDP, event: Indices, events: Events, starts: Starts
    ) -> "LabelledMDP":
        """Return the world in which every state has one choice for each action."""
        n_actions = mdp.n_choices // mdp.n_states
        action = np.tile(np.arange(n_actions, dtype=np.int32), mdp.n_states)
        return cls(mdp, n_actions, action, event, events, starts)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.mdp.n_states

    @property
    def has_all_actions(self) -> bool:
        """Whether every state offers every action."""
        return self.mdp.n_choices == self.n_states * self.n_actions

    @property
    def needs_masks(self) -> bool:
        """Whether some state in which an agent acts lacks an action."""
        offered = np.diff(self.mdp.first_choice)
        return bool(((offered > 0) & (offered < self.n_actions)).any())

    def require_exact(self, user: str) -> None:
        """Refuse a set of worlds, for a `user` that would take the stepped one as the truth."""
        if self.uncertainty is not None:
            raise NotExactError(
                f"{user} needs exact probabilities, and this model is a set of worlds. Give it "
                "one world, with a number for each probability."
            )

    def require_reward(self, user: str, weight: float = 1.0) -> None:
        """Refuse a `user` that gives the world's reward a `weight`, if no reward was chosen."""
        if self.unchosen_rewards and weight:
            raise InputError(
                f"{user} needs the world's reward, and its file has several rewards: "
                f"{', '.join(self.unchosen_rewards):.500}. Name one in `reward` when loading it, "
                "or give the world a task, which pays in its place."
            )

    @property
    def may_start_anywhere(self) -> bool:
        """Whether an episode may have a start that was never seen."""
        return self.start_sets is not None and bool(self.start_sets.high[-1] > 0)

    @property
    def has_unknowns(self) -> bool:
        """Whether an episode may have an outcome or a start that was never seen."""
        unknown = self.events.unknown
        return self.may_start_anywhere or (unknown is not None and bool(unknown.any()))

    @cached_property
    def extremes(self) -> Intervals:
        """The least and the greatest probability of each outcome, in any world of the set."""
        if self.uncertainty is None:
            return Intervals(self.mdp.probability, self.mdp.probability)
        return self.uncertainty.extremes(self.mdp.first_outcome)

    def name(self, state: int) -> str:
        """Return a state as messages show it."""
        names = self.names or ()
        if 0 <= state < len(names):
            return repr(names[state])
        return str(state)

    @cached_property
    def available(self) -> Mask:
        """(states, actions). Which actions each state offers.

        A state with no choice is only ever reached as an episode ends. It counts as offering all.
        """
        available = np.zeros((self.n_states, self.n_actions), np.bool_)
        available[self.mdp.choice_states(), self.action] = True
        available[~available.any(axis=1)] = True
        return available

    def choice(self, state: int, action: int) -> int | None:
        """Return the choice that takes `action` in `state`, or None if the state has none."""
        first, end = self.mdp.first_choice[state : state + 2].tolist()
        offered = self.action[first:end].tolist()
        if action not in offered:
            return None
        return int(first + offered.index(action))

    def restricted(self, available: Mask) -> "LabelledMDP":
        """Return the world with only the actions marked in `available`, (states, actions)."""
        mdp = self.mdp
        state = self.mdp.choice_states()
        kept = np.flatnonzero(available[state, self.action])
        outcomes = mdp.outcomes_of(kept)
        smaller = MDP(
            offsets_of(np.bincount(state[kept], minlength=self.n_states)),
            offsets_of(np.diff(mdp.first_outcome)[kept]),
            mdp.successor[outcomes],
            mdp.probability[outcomes],
        )
        sets = self.uncertainty
        if sets is not None:
            sets = sets.of_choices(mdp.first_outcome, kept)
        event = self.event[outcomes]
        return replace(self, mdp=smaller, action=self.action[kept], event=event, uncertainty=sets)

    @cached_property
    def reachable_outcomes(self) -> Mask:
        """Which outcomes can happen in an episode."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import breadth_first_order

        # Outcomes that end lead back to an extra root, which leads to the starts.
        root = self.n_states
        mdp = self.mdp
        targets = np.where(self.events.ended[self.event], root, mdp.successor)
        targets = np.append(targets, self.starts.states)
        offsets = np.append(mdp.first_outcome[mdp.first_choice], len(targets))
        graph = csr_array((np.ones(len(targets)), targets, offsets), (root + 1, root + 1))
        seen = np.zeros(root + 1, np.bool_)
        seen[breadth_first_order(graph, root, return_predecessors=False)] = True
        return np.repeat(seen[:-1], np.diff(offsets[:-1]))

    def refined(self, kind: Integers) -> tuple["LabelledMDP", Integers]:
        """Split events so that all outcomes of each have one `kind`, (outcomes,).

        Returns:
            The world with the finer events, and the kind of each of them.
        """
        kinds = int(kind.max()) + 1
        pairs, event = distinct(self.event.astype(np.int64) * kinds + kind)
        events = self.events.taken(pairs // kinds)
        return replace(self, event=indices(event), events=events), pairs % kinds
