"""A world whose model is known."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._errors import NotExactError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.specs import Layer
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.machines.edges import RewardFunction


@dataclass(frozen=True, eq=False)
class KnownWorld:
    """A model, and the way between its states and the real world's observations.

    Attributes:
        model: The model.
        observe: Gives the observation of a state.
        locate: Gives the state that the real world is in, when it has just shown an observation.
        locate_before: If the observation alone does not tell, gives the state before that step.
        built_in: Whether the real world steps by drawing from the model.
        labelled: Whether the model holds the labels that the real world reports.
        payments: What each reward or cost function gives on each event.
        state_attributes: The attributes of the real world in which it keeps its state.
        placer: Puts the real world into a state, where that takes more than those attributes.
        shown: (states,). The number of each state's observation, if the agent cannot tell all the
            states apart in which it acts; otherwise None.
        cut: The states that count the steps, and are reached as time runs out. In the model the
            episode ends there.
        unfollowed: The step counters that may matter past the time limit, where they were not
            explored. If there are any, the model only holds within that limit.
        extend: If users' functions were only asked about what the start can reach, gives the world
            that is known on all that some other states can reach.
        assumes: A sentence for each thing about the model that was tested and not proved.
        actions: The real world's action for each of the model's.
        first_state: What the `state_attributes` hold in the model's state 0.
    """

    model: LabelledMDP
    observe: Callable[[int], Any] = int
    locate: Callable[[Any], int] = int
    built_in: bool = False
    labelled: bool = False
    payments: Mapping[RewardFunction, Floats] = field(default_factory=dict)
    state_attributes: Sequence[str] = ()
    assumes: tuple[str, ...] = ()
    locate_before: Callable[[Any], int] | None = None
    placer: Callable[[int], None] | None = None
    shown: Indices | None = None
    cut: frozenset[int] = frozenset()
    unfollowed: tuple[str, ...] = ()
    extend: Callable[[Indices], "KnownWorld"] | None = None
    actions: Actions = field(default=Actions(0))
    first_state: int = 0

    @property
    def is_explored(self) -> bool:
        """Whether the states are inner ones, so that `locate` only knows the latest."""
        return self.locate_before is not None

    @cached_property
    def acting(self) -> Mask:
        """(states,). Whether a step can begin in each state."""
        return np.diff(self.model.mdp.first_choice) > 0

    @cached_property
    def reachable(self) -> Mask:
        """(states,). Whether a step of some episode can begin in each state."""
        mdp, found = self.model.mdp, np.zeros(self.model.n_states, np.bool_)
        found[mdp.choice_states()[mdp.outcome_choices()[self.model.reachable_outcomes]]] = True
        return found

    def left(self, obs: Any) -> int:
        """Return the state that the real world's latest step left, in which it had shown `obs`."""
        return (self.locate_before or self.locate)(obs)

    def user_state(self, state: int) -> Any:
        """Return a state in the user's terms: by its name if it has one, or as it is observed."""
        return self.observe(state) if self.model.names is None else self.model.names[state]

    def place(self, world: object, state: int) -> None:
        """Put the real `world` into a state, as far as its `state_attributes` do that."""
        if self.placer:
            self.placer(state)
        vars(world).update(dict.fromkeys(self.state_attributes, self.first_state + state))

    def same_risks(self, other: "KnownWorld") -> bool:
        """Return whether two worlds differ in nothing but rewards."""
        pairs = zip(
            self._without_rewards(self.model), self._without_rewards(other.model), strict=True
        )
        return self.model is other.model or all(np.array_equal(*pair) for pair in pairs)

    @staticmethod
    def _without_rewards(model: LabelledMDP) -> Any:
        events = model.events
        yield from (*model.mdp, model.action, *model.starts, events.label_sets)
        yield from (events.ended[model.event], events.label[model.event])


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


class Modelled(Layer):
    """A wrapper that has the model of everything inside it. `Explored` is the one."""

    _seed: int | None = None

    @property
    def layout_seed(self) -> int | None:
        """The seed that fixes what ``reset`` draws, in the model and in real episodes, if any."""
        return self._seed

    def known_world(self, *, rewards: bool) -> KnownWorld:
        """Return that model; with the world's own `rewards`, if asked."""
        raise NotImplementedError

    def simplified(self, world: KnownWorld) -> KnownWorld:
        """Return a smaller equivalent of `world`, which is that model with labels and payments."""
        raise NotImplementedError

    def borrowed(self) -> AbstractContextManager[None]:
        """Return a context in which what is inside can be run without leaving a trace."""
        raise NotImplementedError
