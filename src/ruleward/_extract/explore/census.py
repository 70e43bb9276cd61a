"""A quick lower bound on the number of a world's states, from real play.

A breadth-first search of a long, narrow world only ever knows of the next few states.
"""

import random
from collections.abc import Callable
from contextlib import suppress
from time import thread_time

from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env, masks_of
from ruleward._extract.gym.conventions import step_env
from ruleward._extract.objects.freezing import Freezer

_SECONDS = 0.5
_LONGEST_EPISODE = 5000
_TURN = 0.05  # The chance of another action. Keeping to one gets further than a random walk does.


def observations_met(env: Env, reset: Callable[[], object], time_limit: int | None) -> int:
    """Play a borrowed environment for a moment; count the observations from which it goes on."""
    rng = random.Random(0)
    masks = masks_of(env)
    actions = Actions.of(env.action_space)
    met = set()
    end = thread_time() + _SECONDS
    with suppress(
        Exception
    ):  # The search reports the world's errors, and what is met still counts.
        while thread_time() < end:
            reset()
            action = -1
            for _ in range(min(time_limit or _LONGEST_EPISODE, _LONGEST_EPISODE)):
                offered = actions.offered(masks()) if masks else range(actions.n)
                if action not in offered or rng.random() < _TURN:
                    action = rng.choice(offered)
                obs, _, terminated, truncated, _ = step_env(env, actions.action(action))
                if terminated or truncated or thread_time() > end:
                    break
                met.add(Freezer({}).freeze(obs))
    return len(met)
