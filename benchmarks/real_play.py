"""Judging a world's size, and a model of it, by real episodes. It uses no code of Ruleward's."""

import math
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from measuring import require

SIZING_STEPS = 3000
SIZING_EPISODE = 20
CHECKED_STEPS = 3000
CHECKED_SECONDS = 2  # A quick world takes more steps than those.
CHECKED_EPISODE = 300
FALSE_ALARM = 1e-6
_LARGEST_STATE = 2000  # A container or an array with more entries is taken for a constant table.
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_NO_STATE = (
    *_GENERATORS,
    gymnasium.Space,
    gymnasium.Env,
)  # A renderer may refer back to its world.


class Outcome(NamedTuple):
    """One result of a reset or a step, as a model has it. `seen` is what `what_is_seen` gives."""

    probability: float
    state: int
    seen: Hashable


def plain(value: Any, depth: int = 8) -> Hashable:
    """Return a hashable copy of a value and of what it holds, without generators or spaces."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), depth) if value.size <= _LARGEST_STATE else None
    if not depth or callable(value) or isinstance(value, _NO_STATE):
        return None
    if not isinstance(value, dict | set | frozenset | list | tuple | deque):
        return type(value).__name__, plain(getattr(value, "__dict__", None), depth - 1)
    if len(value) > _LARGEST_STATE:
        return None
    if isinstance(value, dict):
        return frozenset((key, plain(each, depth - 1)) for key, each in value.items())
    if isinstance(value, set | frozenset):
        return frozenset(value)
    return tuple([plain(each, depth - 1) for each in value])


def what_is_seen(obs: Any, reward: float = 0.0, ended: bool = False) -> Hashable:
    """Return what an agent is told by a reset or a step."""
    return plain(obs), round(float(reward), 9), bool(ended)


def reset(env: gymnasium.Env, layout: int | None, rng: random.Random) -> Any:
    """Begin an episode whose steps are random, and whose reset is too unless it has a `layout`."""
    seed = rng.getrandbits(32) if layout is None else layout
    _seed_generators(env, lambda: seed if layout is not None else rng.getrandbits(32))
    obs, _ = env.reset(seed=seed)
    _seed_generators(env, lambda: rng.getrandbits(32))
    return obs


def _seed_generators(env: gymnasium.Env, seed: Callable[[], int]) -> None:
    random.seed(seed())
    np.random.seed(seed())
    for held in vars(env.unwrapped).values():
        if isinstance(held, np.random.Generator):
            held.bit_generator.state = type(held.bit_generator)(seed()).state
        elif isinstance(held, _GENERATORS):
            held.seed(seed())


def estimated_states(env: gymnasium.Env, layout: int | None) -> int:
    """Estimate the number of states by how often random episodes meet the same ones.

    A state is all the attributes of the world, except those that count the steps. The estimator is
    the bias-corrected Chao2, which tends to be too low: it makes more worlds count as small.
    """
    rng = random.Random(0)
    env.action_space.seed(0)
    episodes = []
    while sum(map(len, episodes)) < SIZING_STEPS:
        episodes.append(list(_attributes_in_an_episode(env, layout, rng)))
    left_out = {"_np_random_seed", *_step_counters(episodes)}
    met = Counter()
    for episode in episodes:
        met.update({_without(attributes, left_out) for attributes in episode})
    times = Counter(met.values())
    return len(met) + times[1] * (times[1] - 1) // (2 * times[2] + 2)


def _attributes_in_an_episode(
    env: gymnasium.Env, layout: int | None, rng: random.Random
) -> Iterator[dict[str, Hashable]]:
    reset(env, layout, rng)
    for _ in range(SIZING_EPISODE):
        yield {name: plain(value) for name, value in vars(env.unwrapped).items()}
        if any(env.step(env.action_space.sample())[2:4]):
            return


def _without(attributes: dict[str, Hashable], names: set[str]) -> int:
    return hash(frozenset(each for each in attributes.items() if each[0] not in names))


def _step_counters(episodes: list[list[dict[str, Hashable]]]) -> Iterator[str]:
    steps = [step for episode in episodes for step in pairwise(episode)]
    for name in episodes[0][0]:
        pairs = [(before.get(name), after.get(name)) for before, after in steps]
        if all(type(before) is int and after == before + 1 for before, after in pairs):
            yield name


class ModelCheck:
    """Follows real episodes in a model by Bayes' rule, since observations may hide the state.

    Whatever is seen must be possible, and must be seen about as often as the model predicts.

    Args:
        starts: The model's outcomes of a reset.
        outcomes: Gives its outcomes of a state and an action's index.
        actions: The real action that has each index.
        time_limit: The step at which it says that episodes are cut.
        rewards: Whether it has the world's rewards.
    """

    def __init__(
        self,
        starts: list[Outcome],
        outcomes: Callable[[int, int], list[Outcome]],
        actions: list[Any],
        time_limit: int | None,
        *,
        rewards: bool,
    ) -> None:
        self._starts = starts
        self._outcomes = outcomes
        self._actions = actions
        self._time_limit = time_limit
        self._rewards = rewards
        self._surplus = defaultdict(float)  # How much more often each thing came than predicted.
        self._variance = defaultdict(float)
        self._last_seen = None

    def run(self, env: gymnasium.Env, layout: int | None) -> None:
        """Play at random, and raise `DisagreementError` if the model is wrong."""
        rng = random.Random(1)
        steps = 0
        end = time.process_time() + CHECKED_SECONDS
        while steps < CHECKED_STEPS or time.process_time() < end:
            steps += self._episode(env, layout, rng)
        # Bernstein's bound for martingales, shared among all the things that were counted.
        level = math.log(2 * len(self._surplus) / FALSE_ALARM)
        for key, surplus in self._surplus.items():
            allowed = math.sqrt(2 * self._variance[key] * level) + 2 * level / 3
            require(abs(surplus) <= allowed, f"an outcome's count is off by {surplus:.0f}")

    def _episode(self, env: gymnasium.Env, layout: int | None, rng: random.Random) -> int:
        belief = self._update(None, self._starts, what_is_seen(reset(env, layout, rng)))
        for step in range(1, CHECKED_EPISODE + 1):
            action = rng.randrange(len(self._actions))
            predicted = [
                each._replace(probability=weight * each.probability)
                for state, weight in belief.items()
                for each in self._outcomes(state, action)
            ]
            obs, reward, terminated, truncated, _ = env.step(self._actions[action])
            if not self._rewards:
                reward = 0.0
            timed_out = step == self._time_limit
            require(
                terminated or bool(truncated) == timed_out, f"truncation differs at step {step}"
            )
            if timed_out:  # A model may call this step an ending, or not.
                break
            belief = self._update(action, predicted, what_is_seen(obs, reward, terminated))
            if terminated:
                break
        return step

    def _update(
        self, action: int | None, predicted: list[Outcome], seen: Hashable
    ) -> dict[int, float]:
        """Count what has been `seen`, and return the probability of each state given that."""
        before = self._last_seen if action is not None else None
        self._last_seen = seen
        chances = defaultdict(float)
        belief = defaultdict(float)
        for each in predicted:
            chances[each.seen] += each.probability
            if each.seen == seen:
                belief[each.state] += each.probability
        require(bool(belief), f"the model rules out a real outcome of action {action}")
        for possible, chance in chances.items():
            # Counting by the predicted chance too pools the evidence of many states.
            for key in (before, action, possible), (action, possible), round(chance, 2):
                self._surplus[key] += (possible == seen) - chance
                self._variance[key] += chance * max(1 - chance, 0)
        return {state: weight / chances[seen] for state, weight in belief.items()}
