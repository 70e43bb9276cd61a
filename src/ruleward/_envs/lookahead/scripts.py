"""A short search for a safe script, where no backup knows a way on. It only proposes."""

import pickle
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from ruleward._envs.lookahead.backups import Looping
from ruleward._envs.lookahead.runner import Runner
from ruleward._envs.lookahead.scene import Situation
from ruleward._extract.gym.adapting import copied
from ruleward._extract.objects.snapshot import Snapshot


class _Node(NamedTuple):
    """A point of the path that is being tried, and the actions that are `untried` there."""

    now: Situation
    world: Snapshot
    key: Hashable
    untried: Iterator[Any]


def safe_script(
    runner: Runner, now: Situation, firsts: list[Any], actions: list[Any], most_steps: int
) -> Looping | None:
    """Search depth first for safe steps that end the episode, or lead back to an earlier point.

    Points count as the same if they look alike, so that a step counter does not tell them apart.

    Args:
        runner: Takes the steps, during a loan.
        now: Where it starts.
        firsts: The actions that the script may begin with.
        actions: Those that it may go on with.
        most_steps: It gives up after so many imagined steps.
    """
    state = runner.box.state
    path = [_Node(now, state.save(), None, iter(firsts))]
    script: list[Any] = []
    places: dict[Hashable, int] = {}  # Of the points on the path.
    dead_ends: set[Hashable] = set()
    steps = 0
    while path and steps < most_steps:
        node = path[-1]
        action = next(node.untried, None)
        if action is None:
            path.pop()
            del script[-1:]
            places.pop(node.key, None)
            dead_ends.add(node.key)
            continue
        node.world.restore()
        action = runner.offered(action)
        step = runner.step(node.now, copied(action))
        runner.box.check()
        steps += 1
        key = pickle.dumps(step.after.obs), step.after.config
        if step.violated or key in dead_ends:
            continue
        if step.ended or key in places:
            return Looping((*script, action), places.get(key, 0))
        places[key] = len(path)
        script.append(action)
        path.append(_Node(step.after, state.save(), key, iter(actions)))
    return None
