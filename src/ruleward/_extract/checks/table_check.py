"""Models read from ``env.P``, the table that Gymnasium's toy-text worlds and their kin expose."""

import random
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ruleward._errors import InputError, NotExactError
from ruleward._extract.checks.comparison import RESET, Comparison, MismatchError
from ruleward._extract.checks.masks import MaskMismatchError, MaskTable
from ruleward._extract.checks.replay import Replay
from ruleward._extract.checks.snapshot import restoring
from ruleward._extract.checks.trials import may_step_freely
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env, Masks
from ruleward._extract.gym.conventions import reset_env, reward_of, step_env
from ruleward._extract.source import KnownWorld
from ruleward._mdp.sparse import LabelledMDP
from ruleward._mdp.tables import from_outcomes
from ruleward._spec.logic.labels import NO_LABELS
from ruleward._spec.memories.specification import Transition

# Numbers of real steps. Together they take a tenth of a second, and tell a slip of 0.3 from 0.25.
_WANDERED, _LINGERED, _PLACED = 4000, 2500, 6000
_LONGEST_WALK = 300_000
_RESETS = 1000
_TRIAL_PLACINGS = 100
_PLACINGS_AN_EPISODE = 20


def read_table(world: Env, *, masked: bool) -> KnownWorld:
    """Return what a world's table describes, not yet checked against the world.

    If the world is `masked`, its table need not list the actions that it does not offer.
    """
    name, spaces = type(world).__name__, (world.observation_space, world.action_space)
    if (table := getattr(world, "P", None)) is None:
        raise NotExactError(f"{name} has no table P of its transitions")
    if getattr(world, "fickle_passenger", False):  # It may be too rare for any check to see.
        raise NotExactError(
            "a fickle passenger changes destination, which Taxi's table does not show"
        )
    sizes = [int(s.n) if isinstance(s, Discrete) else None for s in spaces]
    first = int(spaces[0].start) if isinstance(spaces[0], Discrete) else 0
    actions = Actions.of(world.action_space)
    try:
        n_actions, firsts = sizes[1] if masked else None, (first, actions.first)
        model = from_outcomes(table, _start(world, first), n_actions, firsts)
    except InputError as error:
        raise NotExactError(f"the table P of {name} cannot be read. {error}".rstrip(".")) from None
    for state in np.flatnonzero(~model.available.all(axis=1))[:1] if not masked else ():
        raise NotExactError(
            f"the table P of {name} lacks an action in state {model.name(state)}, and the world "
            "has no action_masks()"
        )
    if sizes != [model.n_states, model.n_actions]:
        raise NotExactError(
            f"the table P of {name} has {model.n_states} states and {model.n_actions} actions, but "
            "its spaces are {} and {}".format(*spaces)
        )
    known = KnownWorld(model, actions=actions, first_state=first)
    if not first:
        return known
    return replace(known, observe=partial(_shifted, first), locate=partial(_shifted, -first))


def _shifted(by: int, number: Any) -> int:
    return int(number) + by


def _start(world: Env, first: int) -> Any:
    """Return where a world starts, in states that are counted from its `first` observation."""
    for name in ("initial_state_distrib", "isd"):
        if (distribution := getattr(world, name, None)) is not None:
            if isinstance(distribution, Mapping) and first:
                return {state - first: chance for state, chance in distribution.items()}
            return distribution - first if isinstance(distribution, Integral) else distribution
    with restoring(world):
        starts = {int(reset_env(world)[0]) for _ in range(_RESETS)}
    if len(starts) > 1:
        raise NotExactError(
            "it starts in several states, and no initial_state_distrib gives their odds"
        )
    return starts.pop() - first


def check_table(world: Env, known: KnownWorld, masks: Masks | None) -> KnownWorld:
    """Refuse a table unless every reachable state and action has been tried, and agreed with it.

    Under a shield nothing is tried here: `replay_shielded` tests the actions that it allows.

    Returns:
        The world with only the actions that `masks` offers, and with its `state_attributes`.
    """
    if not may_step_freely():
        return _without_steps(world, known, masks)
    check = _TableCheck(world, known, masks)
    try:
        with restoring(world):
            untried = check.run()
    except MaskMismatchError as error:
        raise NotExactError(str(error)) from None
    except MismatchError as error:
        raise NotExactError(
            f"its table P disagrees with its real steps: {error}. Make the table match step(), "
            "with all of the state in the observation"
        ) from None
    if untried:
        raise NotExactError(
            f"{untried:,} rows of its table P could not be reached to check them. Keep the current "
            "state in an attribute, such as s, so that each can be tried"
        )
    assumed = (
        f"The table P describes {type(world).__name__}: every reachable state and action was "
        "tried, and agreed with it."
    )
    attributes, model = check.state_attributes, check.masks.model()
    return replace(known, model=model, state_attributes=attributes, assumes=(assumed,))


def _without_steps(world: Env, known: KnownWorld, masks: Masks | None) -> KnownWorld:
    """Do what `check_table` can do with no step. Masks that cannot be read are taken from P."""
    assumed = (
        f"The table P describes {type(world).__name__}. It agreed with whole episodes under the "
        "shield. Forbidden actions were never tried, so figures about them rest on the table alone."
    )
    with restoring(world):
        known = replace(known, state_attributes=_set_by_reset(world), assumes=(assumed,))
        if not known.state_attributes:
            return known
        table = MaskTable(known, masks)
        try:
            table.read_everywhere(partial(known.place, world))
        except MismatchError:  # The attributes may only mirror the state. Replay will tell.
            return known
    return replace(known, model=table.model())


class _Marked(int):
    """An integer that can be told from an equal one."""


def _set_by_reset(world: Env) -> list[str]:
    """Return the attributes that each reset sets to the state."""
    start, values = reset_env(world)[0], vars(world)
    names = [name for name, value in values.items() if _equals(value, start)]
    for _ in range(_TRIAL_PLACINGS):
        # A constant may happen to equal the start. It keeps its mark, and is left alone.
        marked = {name: _Marked(values[name]) for name in names}
        values.update(marked)
        start = reset_env(world)[0]
        names = [n for n in names if values[n] is not marked[n] and _equals(values[n], start)]
    return ["s"] if "s" in names else names


class _TableCheck:
    """Whole episodes come first, as only they show state that the observation hides."""

    def __init__(self, world: Env, known: KnownWorld, masks: Masks | None) -> None:
        self._world, self.masks = world, MaskTable(known, masks)
        self._known = known
        self._comparison = Comparison(known, rewards=True)
        self._replay = Replay(world, self._comparison, self.masks.read)
        self._visited: set[int] = set()
        self.state_attributes: list[str] = []

    def run(self) -> int:
        """Take the real steps; return how many rows are left untried."""
        self._replay.wander(_WANDERED, self._visit)
        self._replay.linger(_LINGERED)
        if self._can_place():
            self.masks.read_everywhere(self._place)
            rows = _reachable_rows(self.masks.model())
            self._try_each(rows * max(2, _PLACED // len(rows)))
        else:
            self._replay.wander(_PLACED, self._visit)
        for _ in range(_LONGEST_WALK // _WANDERED):
            if not (
                untried := set(_reachable_rows(self.masks.model())) - set(self._comparison.counts)
            ):
                break
            self._replay.wander(_WANDERED, self._visit)
        self._comparison.check_frequencies()
        return len(untried)

    def _visit(self, state: int) -> None:
        """Keep the attributes that have always equalled the state."""
        values, shown = vars(self._world), self._known.observe(state)
        names = self.state_attributes if self._visited else values
        self.state_attributes = [name for name in names if _equals(values.get(name), shown)]
        self._visited.add(state)

    def _can_place(self) -> bool:
        """Return whether setting those attributes moves the world, going by rows already tried.

        They may only mirror a state that is kept elsewhere, say as a row and a column.
        """
        if len(self._visited) < 2:  # With one state seen, any constant could pass for it.
            self.state_attributes = [name for name in self.state_attributes if name == "s"]
        if not self.state_attributes:
            return False
        misses, tried = 0, [pair for pair in self._comparison.counts if pair != RESET]
        for pair in random.Random(0).choices(tried, k=_TRIAL_PLACINGS):
            reset_env(self._world)
            outcome = self._comparison.outcome(self._step_from(*pair))
            misses += outcome not in self._comparison.predicted(pair)
        return misses < _TRIAL_PLACINGS // 4

    def _try_each(self, rows: list[tuple[int, int]]) -> None:
        ended = True
        for count, pair in enumerate(rows):
            if ended or count % _PLACINGS_AN_EPISODE == 0:
                self._comparison.start(reset_env(self._world)[0], None)
            self._comparison.step(step := self._step_from(*pair))
            ended = step.terminated

    def _place(self, state: int) -> None:
        vars(self._world).update(dict.fromkeys(self.state_attributes, self._known.observe(state)))

    def _step_from(self, state: int, action: int) -> Transition:
        self._place(state)
        left, action = self._known.observe(state), self._known.actions.action(action)
        obs, reward, terminated, truncated, _ = step_env(self._world, action)
        if truncated:
            raise MismatchError(f"state {left}, action {action} cuts the episode short")
        return Transition(left, action, obs, reward_of(reward), terminated, NO_LABELS)


def _reachable_rows(model: LabelledMDP) -> list[tuple[int, int]]:
    choices = np.unique(model.mdp.outcome_choices()[model.reachable_outcomes])
    states, actions = model.mdp.choice_states()[choices], model.action[choices]
    return list(zip(states.tolist(), actions.tolist(), strict=True))


def _equals(value: object, state: int) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and value == state
