"""What a shield does with every action, wherever an episode can get to with no violation."""

from collections import deque
from functools import partial

import numpy as np
from gymnasium.wrappers import TimeLimit
from released import settings as s
from released.pins import digest

import ruleward as rw

# Between them, these draws meet each outcome, in whichever order the outcomes are listed.
SIDEWAYS = (0.05, 0.15, 0.5, 0.85, 0.95)
ANY_OF_FIVE = (0.01, 0.04, 0.06, 0.09, 0.5, 0.91, 0.94, 0.96, 0.99)
THREE_RULES = ["G !lava", "G(key -> X !key)", "!door W key"]


def limit_outside():
    return TimeLimit(s.key_door(None, max_risk=0.5, shield="mask"), 40)


def rules_alone():
    return s.bridge(30, rules="G !pit", max_risk=0.99, shield="mask")


SHIELDS = {
    "Bridge, no risk": partial(s.ruled_bridge, 100, max_risk=0),
    "Bridge, no time limit": partial(s.ruled_bridge, None, max_risk=0.3, shield="mask"),
    "Bridge, no task": rules_alone,
    "key and door, tight": partial(s.key_door, max_risk=0.05, shield="mask"),
    "key and door, loose": partial(s.key_door, max_risk=0.99, shield="mask"),
    "key and door, limit outside": limit_outside,
    "key and door, terminate": partial(
        s.key_door, max_risk=0.3, shield="mask", terminate=True, penalty=1
    ),
    "key and door, three rules": partial(
        s.key_door, rules=THREE_RULES, max_risk=0.6, shield="mask"
    ),
    "several starts": partial(s.several_starts, max_risk=0.9, shield="mask"),
    "bounded counter": partial(s.mail, capacity_one=True, max_risk=0.9, shield="mask"),
    "unbounded counter": partial(s.mail, max_risk=0.9, shield="mask"),
    "unbounded counter, no time limit": partial(s.mail, None, max_risk=0.1, shield="mask"),
    "Colour Bomb, timid": partial(s.colour_bomb, max_risk=0.001, shield="mask"),
    "Colour Bomb": partial(s.colour_bomb, max_risk=0.01, shield="mask"),
    "FrozenLake": partial(s.lake, max_risk=0.3, shield="mask"),
    "FrozenLake, no time limit": partial(s.lake, max_steps=-1, max_risk=0.2, shield="mask"),
}


class Loaded(np.random.Generator):
    """A generator whose next draw is chosen, so that rare outcomes are met as surely as others."""

    draw = 0.0

    def random(self):
        return self.draw


def actions_taken(env, draws, wanted=lambda obs: True):
    """Return, for each observation before a violation, the action taken for each one asked for."""
    rng, actions = Loaded(np.random.PCG64(0)), range(env.action_space.n)
    starts = {tuple(env.reset(seed=seed)[0].tolist()): seed for seed in range(30)}
    queue = deque((obs, seed, ()) for obs, seed in starts.items())
    taken = {obs: {} for obs in starts}

    def go_to(seed, path):
        env.reset(seed=seed)
        env.unwrapped.np_random = rng
        for action, rng.draw in path:
            env.step(action)

    while queue:
        here, seed, path = queue.popleft()
        for action in actions:
            for draw in draws:
                go_to(seed, path)
                allowed, rng.draw = env.get_wrapper_attr("action_masks")()[action], draw
                obs, _, ended, cut, info = env.step(action)
                taken[here][action] = info["shield"]["action"]
                assert allowed == (taken[here][action] == action) != info["shield"]["replaced"]
                there = tuple(obs.tolist())
                if not (ended or cut or info["violated_rules"] or there in taken) and wanted(there):
                    taken[there] = {}
                    queue.append((there, seed, (*path, (action, draw))))
                if not allowed:
                    break
    return {obs: "".join(map(str, taken[obs].values())) for obs in sorted(taken)}


def masking(name):
    env = SHIELDS[name]()
    draws = ANY_OF_FIVE if env.action_space.n == 5 else SIDEWAYS
    counters = env.observation_space.high > 10**6
    taken = actions_taken(env, draws, lambda obs: (np.array(obs)[counters] <= 3).all())
    changed = [f"{obs} {row}" for obs, row in taken.items() if not "01234".startswith(row)]
    return {figure: env.get_wrapper_attr(figure) for figure in ("risk", "success_before")} | {
        "safe success": rw.max_success(env, safe=True)
        if env.get_wrapper_attr("success_before")
        else None,
        "reachable, restricted": [len(taken), len(changed)],
        "first restricted": changed[:4],
        "digest": digest(list(taken.items())),
    }
