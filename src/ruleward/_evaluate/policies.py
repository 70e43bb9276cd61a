"""Every kind of policy behind one face: acting on an observation, and filling a table."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from ruleward import _arguments
from ruleward._arrays import Floats, Integers, Mask
from ruleward._envs.adapting import Env, wrappers_of
from ruleward._envs.borrowing import borrowed
from ruleward._envs.keys import key_of
from ruleward._envs.problem import Problem
from ruleward._envs.reading import below_recorders
from ruleward._envs.stack import Stack
from ruleward._errors import InputError, NotExactError
from ruleward._evaluate.inspecting import has_no_memory, holds_an_environment, random_states
from ruleward._evaluate.tabular import TabularPolicy
from ruleward._model.product import Product
from ruleward._model.tabulating import SUM_TOLERANCE

_LEAST_CALLS = 2000


class Actor:
    """A policy in one environment. It is `safe_to_probe` if extra calls cannot change it."""

    safe_to_probe = True

    def act(self, obs: Any, rng: np.random.Generator) -> Any:
        """Return an action."""
        raise NotImplementedError

    def weights(self, problem: Problem, product: Product) -> Floats:
        """Return the probability of each action in each state, or raise `NotExactError`."""
        raise NotImplementedError


def actor_for(policy: Any, stack: Stack) -> Actor:
    """Return the actor for anything that counts as a policy."""
    if (
        isinstance(policy, TabularPolicy)
        and getattr(policy.predict, "__func__", None) is TabularPolicy.predict
    ):
        policy._check_fits(stack)
        return _Table(policy)
    if hasattr(policy, "action_probabilities"):
        return _Stochastic(policy.action_probabilities, stack.n_actions("A stochastic policy"))
    if any(kind.__module__.startswith("stable_baselines3.") for kind in type(policy).__mro__):
        return _Network(policy, stack)
    if hasattr(policy, "predict"):
        return _Function(lambda obs, rng: policy.predict(obs), policy)
    if callable(policy):
        _check_signature(policy)
        return _Function(policy, policy)
    return _Stochastic(_array(policy, stack), stack.n_actions("An array policy"))


def _check_signature(policy: Callable[..., Any]) -> None:
    try:
        inspect.signature(policy).bind(None, None)
    except (TypeError, ValueError):
        raise InputError("A callable policy takes two arguments: policy(obs, rng).") from None


def _array(policy: Any, stack: Stack) -> Callable[[Any], Floats]:
    space = stack.env.observation_space
    if not isinstance(policy, np.ndarray | list | tuple) or not isinstance(space, Discrete):
        raise InputError(
            "A policy is an object with predict(obs), a callable policy(obs, rng) or, for Discrete "
            f"observations, an array of action probabilities. This is {policy!r:.60}, for {space}."
        )
    shape = int(space.n), stack.n_actions("An array policy")
    table = _distributions(policy, shape, "The policy")
    return lambda obs: table[obs - space.start]


def _distributions(given: Any, shape: tuple[int, ...], subject: str) -> Floats:
    try:
        table = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{subject} must be an array of numbers of shape {shape}.") from None
    if table.shape != shape:
        raise InputError(
            f"{subject} must have shape {shape}, a probability an action: {table.shape}."
        )
    rows = np.atleast_2d(table)
    wrong = ~(rows >= 0).all(axis=1) | ~(abs(rows.sum(axis=1) - 1) <= SUM_TOLERANCE)
    for row in np.flatnonzero(wrong)[:1]:
        where = f", row {row}" if table.ndim > 1 else ""
        raise InputError(f"{subject}{where}: {rows[row]} are not probabilities that sum to 1.")
    return np.asarray(table / table.sum(axis=-1, keepdims=True))


def _certain(actions: Integers, product: Product) -> Floats:
    return np.asarray(np.eye(product.outcomes.n_actions)[actions])


class _Table(Actor):
    def __init__(self, policy: TabularPolicy) -> None:
        self._policy = policy

    def act(self, obs: Any, rng: np.random.Generator) -> Any:
        return self._policy.predict(obs)

    def weights(self, problem: Problem, product: Product) -> Floats:
        return _certain(self._policy._actions(problem.keys(product)), product)


class _Stochastic(Actor):
    def __init__(self, chances: Callable[[Any], Any], n_actions: int) -> None:
        self._chances, self._n_actions = chances, n_actions

    def act(self, obs: Any, rng: np.random.Generator) -> Any:
        chances = _distributions(self._chances(obs), (self._n_actions,), "action_probabilities")
        action = np.searchsorted(np.cumsum(chances), rng.random(), side="right")
        return int(min(action, np.flatnonzero(chances)[-1]))

    def weights(self, problem: Problem, product: Product) -> Floats:
        rows = [self._chances(obs) for obs in problem.observations(product)]
        return _distributions(rows, (len(rows), self._n_actions), "action_probabilities")


class _Network(Actor):
    """A Stable-Baselines3 model or policy, acting deterministically."""

    def __init__(self, model: Any, stack: Stack) -> None:
        normaliser = getattr(model, "get_vec_normalize_env", lambda: None)()
        if hasattr(getattr(model, "policy", model), "lstm_actor"):
            raise InputError(
                "A recurrent policy has a memory, and only policies without one are checked."
            )
        if normaliser is not None and normaliser.norm_obs:
            raise InputError(
                "This model sees observations through VecNormalize. Pass a callable that "
                "normalises an observation and then calls predict."
            )
        if not _same_spaces(model, stack.env):
            raise InputError(
                f"The model, made for {model.observation_space} and {model.action_space}, does not "
                f"fit the environment's {stack.env.observation_space} and {stack.env.action_space}."
            )
        self._model, self._discrete = model, isinstance(stack.env.action_space, Discrete)
        maskable = "action_masks" in inspect.signature(model.predict).parameters
        self._shield = stack.shield if maskable else None

    def act(self, obs: Any, rng: np.random.Generator) -> Any:
        return self._predict(obs, self._shield.action_masks() if self._shield else None)

    def weights(self, problem: Problem, product: Product) -> Floats:
        # One at a time, as it will act: a batch may round, and so break a tie, differently.
        pairs = zip(problem.observations(product), problem.allowed(product), strict=True)
        return _certain(np.array([self._predict(obs, allowed) for obs, allowed in pairs]), product)

    def _predict(self, obs: Any, allowed: Mask | None) -> Any:
        masks = {"action_masks": allowed} if self._shield else {}
        try:
            action = self._model.predict(obs, deterministic=True, **masks)[0]
        except ValueError as error:
            raise InputError(f"The model does not fit this environment: {error}") from None
        return int(action) if self._discrete else action


def _same_spaces(model: Any, env: Env) -> bool:
    def form(space: Any) -> object:
        if isinstance(space, Dict):
            return {name: form(part) for name, part in space.items()}
        # Stable-Baselines3 moves an image's channels to the front.
        return sorted(space.shape) if isinstance(space, Box) else space

    same_actions: bool = model.action_space == env.action_space
    return same_actions and form(model.observation_space) == form(env.observation_space)


class _Function(Actor):
    """A user's code, which has a table only if it proves to depend on the observation alone."""

    def __init__(self, call: Callable[[Any, np.random.Generator], Any], source: object) -> None:
        self._call, self._source = call, source
        self.safe_to_probe = has_no_memory(source)

    def act(self, obs: Any, rng: np.random.Generator) -> Any:
        return self._call(obs, rng)

    def weights(self, problem: Problem, product: Product) -> Floats:
        rng, last = np.random.default_rng(0), product.outcomes.n_actions - 1
        before = random_states((rng, self._source))
        observations = list(problem.observations(product))
        actions = np.array([self._action(obs, rng, last) for obs in observations], np.int64)
        if before != random_states((rng, self._source)):
            raise _not_exact("draws random numbers")
        order = np.random.default_rng(0).permutation(max(len(actions), _LEAST_CALLS)) % len(actions)
        for state in order.tolist():
            if self._action(observations[state], rng, last) != actions[state]:
                raise _not_exact(
                    f"gave two different actions for the observation {observations[state]}"
                )
        if holds_an_environment(self._source):
            self._check_in_episodes(
                problem.stack, dict(zip(problem.keys(product), actions, strict=True))
            )
        return _certain(actions, product)

    def _check_in_episodes(self, stack: Stack, table: dict[Hashable, int]) -> None:
        """Ask again during real episodes, since the table was made while the world stood still."""
        rng, n_actions, over = np.random.default_rng(0), stack.n_actions("This policy"), True
        env = below_recorders(stack.env)
        if stack.tracker is not None and stack.tracker not in wrappers_of(env):
            raise _not_exact(
                "can read the environment, and a recorder stands in the way of a trial"
            )
        with borrowed(env):
            for _ in range(_LEAST_CALLS):
                if over:
                    obs, _ = env.reset()
                action = self._action(obs, rng, n_actions - 1)
                if table.get(key_of(obs), action) != action:
                    raise _not_exact("reads the environment, and not the observation alone")
                obs, _, *ends, _ = env.step(
                    action if rng.random() < 0.5 else int(rng.integers(n_actions))
                )
                over = any(ends)

    def _action(self, obs: Any, rng: np.random.Generator, last: int) -> int:
        action = self._call(obs, rng)
        if type(action) is int and 0 <= action <= last:
            return action
        return _arguments.integer(f"The policy's action for the observation {obs}", action, 0, last)


def _not_exact(fault: str) -> NotExactError:
    return NotExactError(
        f"This policy {fault}, so it cannot be evaluated exactly. Pass its action probabilities "
        "instead: as an array of observations by actions, or as an object with a method "
        "action_probabilities(obs). Or sample it with rw.estimate_return."
    )
