"""A world's model as plain arrays, with nothing of the environment that it describes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ruleward._arrays import Floats, Mask
from ruleward._errors import NotExactError
from ruleward._mdp.layouts import Layouts, starting_in
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.machines.edges import RewardFunction


@dataclass(frozen=True, eq=False)
class KnownWorld:
    """A model, with what users' functions pay in it. A `ModelSource` ties it to a real world.

    Attributes:
        model: The model.
        labelled: Whether it holds the labels that the real world reports.
        payments: What each reward or cost function gives on each event. The functions only name
            the columns, and are never called through this.
        cut: The states that count the steps, and are reached as time runs out. In the model the
            episode ends there.
        unfollowed: The step counters that may matter past the time limit, where they were not
            explored. If there are any, the model only holds within that limit.
        layouts: If each episode draws one of a set of seeds, the start state of each.
    """

    model: LabelledMDP
    labelled: bool = False
    payments: Mapping[RewardFunction, Floats] = field(default_factory=dict)
    cut: frozenset[int] = frozenset()
    unfollowed: tuple[str, ...] = ()
    layouts: Layouts = field(default_factory=dict)

    def with_seeds(self, seeds: Iterable[int]) -> "KnownWorld":
        """Return this with only some of its layouts. The states keep their numbers."""
        layouts = {seed: self.layouts[seed] for seed in seeds}
        return replace(self, model=starting_in(self.model, layouts), layouts=layouts)

    @cached_property
    def acting(self) -> Mask:
        """(states,). Whether a step can begin in each state."""
        return np.diff(self.model.mdp.first_choice) > 0

    @cached_property
    def reachable(self) -> Mask:
        """(states,). Whether a step of some episode can begin in each state."""
        mdp = self.model.mdp
        found = np.zeros(self.model.n_states, np.bool_)
        found[mdp.choice_states()[mdp.outcome_choices()[self.model.reachable_outcomes]]] = True
        return found

    def same_risks(self, other: "KnownWorld") -> bool:
        """Return whether two worlds differ in nothing but rewards."""
        if type(self.model.uncertainty) is not type(other.model.uncertainty):
            return False
        pairs = zip(_without_rewards(self.model), _without_rewards(other.model), strict=True)
        return self.model is other.model or all(np.array_equal(*pair) for pair in pairs)


def _without_rewards(model: LabelledMDP) -> Any:
    events = model.events
    yield from (*model.mdp, model.action, *model.starts, events.label_sets)
    yield from (events.ended[model.event], events.label[model.event])
    yield from model.uncertainty or ()
    yield model.start_sets or ()
    yield events.unknown is not None and events.unknown[model.event]


def past_the_limit(world: KnownWorld, user: str, *, endless: bool = False) -> NotExactError:
    """Return the refusal of a `user` that needs the world's `unfollowed` counters for ever."""
    names = list(dict.fromkeys(world.unfollowed))
    clock = "" if endless else "Pass clock=True, which makes every figure one of a single episode. "
    return NotExactError(
        f"{user} goes on past the time limit, where the world may depend on its step counter "
        f"{' or '.join(map(repr, names))} and has not been explored. {clock}To go past the limit, "
        "let the counter stop or wrap round, or raise max_steps until every episode ends by "
        f'itself. If nothing depends on the counter, pass explore={{"ignore": {names}}}'
    )
