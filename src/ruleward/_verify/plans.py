"""What `solve` returns. A plan is made for the states that the start can reach."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ruleward._arrays import Floats, Integers, indices
from ruleward._envs.bind import without_model, world_from
from ruleward._envs.binding import Binding
from ruleward._errors import InputError, RulewardError
from ruleward._mdp.pairs import PairIndex
from ruleward._product.checker import Checker
from ruleward._product.memoryless import States
from ruleward._product.problem import Problem
from ruleward._product.product import Product
from ruleward._product.targets import target_of
from ruleward._product.transitions import Origins
from ruleward._solvers.bounds import Bounds
from ruleward._spec.memories.specification import Config
from ruleward._verify.tabular import Spaces, Table, TabularPolicy

Pair = tuple[int, Config]
"""A state of the world, and a configuration."""

# A loop over a map's cells asks about thousands of states that the start cannot reach, and each
# solve may cover the whole model. So each takes more such states along than the one before. They
# share one tolerance, which caps their number.
_GROWTH = 32
_MOST_ORIGINS = 32_768


class Plan(Table):
    """A policy with a row for each state of a product.

    Args:
        value: Bounds on both the optimum and this policy's own return.
        binding: What was solved.
        product: The product on which it was, or only its states.
    """

    def __init__(self, value: Bounds, binding: Binding, product: Product | States) -> None:
        self.value = value
        self._spaces = Spaces.of(binding)
        # The product's outcomes are most of its size, and are not needed to tell its states apart.
        self._states = (product.world_state, product.config)
        self._configs = product.configs
        self._binding = without_model(binding)
        self._world = binding.world
        self._spec = product.spec

    def action_probabilities(self, obs: Any) -> Floats:
        """Return the probability of each action at the observation `obs`."""
        return self._required([self._key_of(obs)])[0]  # type: ignore[no-any-return]

    def chances_in(self, binding: Binding, product: Product) -> Floats:
        """Return the probabilities, (states, actions), in the product on which it is evaluated.

        That may have states which the plan lacks. They only matter if it gets there.
        """
        rows = self._rows_in_bulk(binding, product)
        if rows is not None:
            chances = self._in_rows(rows)
            if chances.any(axis=1).all():
                return chances
        keys = binding.keys(product)
        chances = self._known(keys)
        missing = np.asarray(~chances.any(axis=1))
        if missing.any():
            allowed = binding.allowed_actions(product.world_state, product.configs, product.config)

            def reached() -> list[Hashable]:
                usable = binding.weights(product, chances) > 0
                usable |= product.by_choice(allowed & missing[:, None])
                return [keys[at] for at in np.flatnonzero(product.reached(usable) & missing)]

            self._extend(reached())
            chances = self._known(keys)
            missing = np.asarray(~chances.any(axis=1))
            self._required(reached())
            chances[missing, allowed[missing].argmax(axis=1)] = 1.0
        return chances

    def allow_for_hidden(self, binding: Binding, checker: Checker, gamma: float) -> None:
        """Widen `value` to hold what the plan earns, if a shield remembers what it cannot see."""
        if not binding.spec.hidden:
            return

        def weights(product: Product) -> Floats:
            return binding.weights(product, self.chances_in(binding, product))

        if target_of(binding.spec).judged_by_return:
            own = checker.value(weights, gamma)
        else:
            own = checker.probability("success", weights)
        self.value = Bounds(min(own.low, self.value.low), self.value.high)

    def _in_rows(self, rows: Integers) -> Floats:
        """Return the probabilities in these states of its own product, or zeros for -1."""
        raise NotImplementedError

    def _known(self, keys: Sequence[Hashable]) -> Floats:
        """Return the probabilities for each key, or zeros where none have been worked out."""
        return self._in_rows(self._rows(keys))

    def _extend(self, keys: Sequence[Hashable]) -> None:
        """Work out those of `keys` that have an answer."""

    def _unplanned(self, pair: Pair) -> Floats:
        """Return the probabilities where the start does not lead, or raise the reason why not."""
        raise NotImplementedError

    def _required(self, keys: Sequence[Hashable]) -> Floats:
        """Return the probabilities for each key, or refuse."""
        chances = self._known(keys)
        for at in np.flatnonzero(~chances.any(axis=1)).tolist():
            try:
                pair = self._pair(keys[at])
                if self._is_over(pair):  # Nothing follows, so every action is optimal.
                    chances[at, self._world.model.available[pair[0]].argmax()] = 1.0
                else:
                    chances[at] = self._unplanned(pair)
            except RulewardError as error:
                raise type(error)(
                    f"The plan has no action for the observation {keys[at]!r:.80}, which the start "
                    f"that it was made for cannot reach. {error}"
                ) from None
        return chances

    def _is_over(self, pair: Pair) -> bool:
        return not self._world.acting[pair[0]] or self._spec.is_over(pair[1])

    def _split(self, key: Hashable) -> tuple[Hashable, Config]:
        """Return the world's part of a key, and its configuration."""
        tracker = self._binding.tracker
        if tracker and self._spec.fields:
            return tracker.layout.split(key)
        return (key, ())

    def _folded(self, key: Hashable) -> Hashable:
        """Return what all the keys of one state have in common."""
        if key is None or not self._spec.merges:
            return key
        seen, config = self._split(key)
        return seen, self._spec.representative(config)

    def _key(self, state: int, config: Config) -> Hashable:
        return self._binding.key(self._binding.source.observe(state), config)

    @cached_property
    def _by_key(self) -> dict[Hashable, int]:
        states = enumerate(zip(*(column.tolist() for column in self._states), strict=True))
        found: dict[Hashable, int] = {}
        for at, (state, config) in states:  # Of those that look alike, the nearest decides.
            found.setdefault(self._folded(self._key(state, self._configs[config])), at)
        return found | {None: -1}

    def _rows(self, keys: Sequence[Hashable]) -> Integers:
        """Return the product's state for each key, or -1."""
        return np.array([self._by_key.get(self._folded(key), -1) for key in keys], np.int64)

    def _rows_in_bulk(self, binding: Binding, product: Product) -> Integers | None:
        """Return `_rows` for all states of a product without making their keys, or else None.

        If a key is the state's number followed by the configuration, two keys are equal just when
        the numbers are, and the configurations look the same beside any one number.
        """
        if not _keys_begin_with_number(binding) or self._by_number is None:
            return None
        looks = self._looks(binding, product.configs)
        return self._by_number.find(product.world_state, looks, product.config)

    def _looks(self, binding: Binding, configs: list[Config]) -> list[Hashable]:
        """Return how each configuration looks beside the number 0."""
        return [self._folded(binding.key(0, config)) for config in configs]

    @cached_property
    def _by_number(self) -> PairIndex | None:
        """Finds a state by its world's number and its look, if no two states look alike."""
        if not _keys_begin_with_number(self._binding):
            return None
        looks = self._looks(self._binding, self._configs)
        if None in looks or len(set(looks)) < len(looks):
            return None
        return PairIndex(*self._states, looks)

    @cached_property
    def _by_observation(self) -> dict[Hashable, int]:
        """Each state of the world. One that acts comes last, and wins over any that looks alike."""
        config = self._configs[self._states[1][0]]
        states = np.argsort(self._world.acting, kind="stable").tolist()
        keys = ((self._key(state, config), state) for state in states)
        return {self._split(key)[0]: state for key, state in keys if key is not None}

    def _pair(self, key: Hashable) -> Pair:
        """Return what an observation's key stands for, or refuse."""
        if key is not None:
            seen, config = self._split(key)
            sizes = [field.size or math.inf for field in self._spec.fields]
            state = self._by_observation.get(seen)
            if (
                state is not None
                and all(0 <= number < size for number, size in zip(config, sizes, strict=True))
                and self._key(state, config) == key
            ):
                return state, self._spec.representative(config)
        raise InputError("It is no state of the environment's model.")


def _keys_begin_with_number(binding: Binding) -> bool:
    """Return whether each key is the number of the world's state, and then the configuration."""
    tracker = binding.tracker
    return binding.source.shows_numbers and (tracker is None or tracker.layout.appends)


class OptimalPolicy(Plan, TabularPolicy):
    """The result of `solve`. `value` bounds both the optimum and this policy's own return.

    Asked about a state that the start cannot reach, it solves again from there.

    Args:
        binding: The environment.
        checker: Solves its problem.
        gamma: The discount.
    """

    def __init__(self, binding: Binding, checker: Checker, gamma: float) -> None:
        found = checker.optimum_on_world(gamma)
        if found is None:
            value, self._actions = checker.optimum(gamma, with_policy=True)
            super().__init__(value, binding, checker.product)
        else:
            self._actions = found.actions
            super().__init__(found.bounds, binding, found.states)
        self._gamma = gamma
        self._tolerance = checker.tolerance
        self._more = dict[Hashable, int]()
        self._origins = 1  # How many the next solve may have, or 0 once several have failed.
        is_discounted = gamma < 1 and target_of(binding.spec).judged_by_return
        if binding.shield and not is_discounted:
            # Without a discount, solvers skip what only forbidden actions lead to.
            product = checker.product
            self._actions[~product.reached(binding.folded.allowed(product))] = -1
        self.allow_for_hidden(binding, checker, gamma)

    def actions_at(self, keys: Sequence[Hashable]) -> Integers:
        """Return the action's index for each of `keys`."""
        actions = self._known_actions(keys)
        if actions.min(initial=0) >= 0:
            return actions
        return np.asarray(self._required(keys).argmax(axis=1), np.int64)

    def _actions_in_rows(self, rows: Integers) -> Integers:
        return np.where(rows >= 0, self._actions[rows], -1).astype(np.int64)

    def _known_actions(self, keys: Sequence[Hashable]) -> Integers:
        actions = self._actions_in_rows(self._rows(keys))
        if self._more:
            for at in np.flatnonzero(actions < 0).tolist():
                actions[at] = self._more.get(self._folded(keys[at]), -1)
        return actions

    def _in_rows(self, rows: Integers) -> Floats:
        return self._certainly(self._actions_in_rows(rows))

    def _known(self, keys: Sequence[Hashable]) -> Floats:
        return self._certainly(self._known_actions(keys))

    def _certainly(self, actions: Integers) -> Floats:
        """Return a probability of 1 for each of `actions`, and a row of zeros for -1."""
        return np.asarray(actions[:, None] == np.arange(self._spaces.n_actions), np.float64)

    def _extend(self, keys: Sequence[Hashable]) -> None:
        by_shield_state = defaultdict[int, dict[Pair, None]](dict)
        for key in keys:
            with suppress(RulewardError):
                if not self._is_over(pair := self._pair(key)):
                    by_shield_state[self._spec.shield_state(pair[1])][pair] = None
        for pairs in by_shield_state.values():
            with suppress(RulewardError):
                if self._solve_from(list(pairs)):
                    continue
            for pair in pairs:  # One of them has spoilt it for all.
                with suppress(RulewardError):
                    self._unplanned(pair)

    def _unplanned(self, pair: Pair) -> Floats:
        key = [self._key(*pair)]
        if not self._known(key).any() and not self._solve_with_others(pair):
            self._solve_from([pair])
        return self._known(key)[0]  # type: ignore[no-any-return]

    def _solve_with_others(self, pair: Pair) -> bool:
        """Solve from `pair` and from unplanned states with its configuration, if it is time to."""
        count = self._origins
        self._origins = min(self._origins * _GROWTH, _MOST_ORIGINS)
        if count <= 1:
            return False
        state, config = pair
        states = np.roll(np.arange(len(self._world.acting)), -state)
        states = states[self._world.acting[states]]
        with suppress(RulewardError):
            keys = [self._key(each, config) for each in states.tolist()]
            unplanned = states[self._known_actions(keys) < 0][:count].tolist()
            if self._solve_from([(each, config) for each in unplanned]):
                return True
        self._origins = 0
        return False

    def _solve_from(self, pairs: list[Pair]) -> bool:
        """Add the optimal actions for `pairs`, all in one shield state; return if that worked."""
        binding = self._binding
        spec = self._spec
        states = indices([state for state, _ in pairs])
        configs = [config for _, config in pairs]
        shield = binding.shield
        if shield and shield.find(states, configs, range(len(pairs))).min() < 0:
            raise InputError("The shield does not say which actions are safe there.")
        world = world_from(binding, states)
        plain = [spec.project(config, spec.without_shield_state) for config in configs]
        origins = Origins(states, plain, spec.shield_state(configs[0]))
        problem = Problem(world, spec, binding.time_limit, shield, origins)
        # The figure is a mean, so this holds each origin to the whole tolerance.
        checker = Checker(problem, self._tolerance / len(pairs))
        value, actions = checker.optimum(self._gamma, with_policy=True)
        if len(pairs) > 1 and not math.isfinite(value.high - value.low):
            return False  # One infinite value hides the others.
        product = checker.product
        solved = product.reached(problem.allowed(product))
        if product.truncated:  # Nearer the end of the counters' range, actions may not be optimal.
            solved[len(pairs) :] = False
        # Earlier answers stay. They never lead back to new states, so the two form no idle cycle.
        for at, pair in enumerate(product.pairs()):
            if solved[at]:
                self._more.setdefault(self._folded(self._key(*pair)), int(actions[at]))
        return True

    def __repr__(self) -> str:
        return f"<optimal policy, worth {self.value}>"


class RandomPlan(Plan):
    """The result of `solve` with a bound. It has no ``predict``: the bound rests on its draws.

    `value` bounds both the constrained optimum and this policy's own return.
    """

    def __init__(self, value: Bounds, binding: Binding, product: Product, chances: Floats) -> None:
        super().__init__(value, binding, product)
        self._chances = np.vstack([chances, np.zeros(chances.shape[1])])  # The last is row -1.

    def _in_rows(self, rows: Integers) -> Floats:
        return self._chances[rows]

    def _unplanned(self, pair: Pair) -> Floats:
        raise InputError(
            "Its bound is on whole episodes from that start, and does not say how much may be "
            "spent from anywhere else. Solve an environment that starts there."
        )

    def __repr__(self) -> str:
        return f"<optimal policy within a bound, worth {self.value}>"
