"""A frontier as plain figures, which are exact enough for a picture and can be stored."""

import math
import sys
from dataclasses import replace
from typing import NamedTuple

from ruleward._envs.bind import bind
from ruleward._envs.binding import Binding
from ruleward._envs.shielding import Shielding
from ruleward._product.queries import TOLERANCE
from ruleward._verify.frontier import Frontier, work_of_corner

_QUICK = 2 * 10**7  # Outcomes times steps. A picture takes some 30 backward inductions.
_PIXEL = 1e-3  # As a share of the frontier's height.


class Outline(NamedTuple):
    """A frontier's `points` and attributes, its time limit, and whether a shield confines it."""

    points: list[tuple[float, float]]
    against: str
    gamma: float
    time_limit: int | None
    partially_observed: bool
    shielded: bool = False


def outline_of(frontier: Frontier) -> Outline:
    """Return all that a picture shows of a frontier."""
    binding = bind(frontier.env, model=False)
    about = frontier.against, frontier.gamma, binding.time_limit, frontier.partially_observed
    return Outline(frontier.points, *about, shielded=bool(binding.shield))


def rough_frontier(binding: Binding, gamma: float, against: str) -> Frontier | None:
    """Return the frontier with no shield, as exact as a picture; None if that would be slow."""
    problem = binding.problem.unshielded
    product = binding.folded.products.plain.first()
    if product.truncated or work_of_corner(binding, len(product.event)) > _QUICK:
        return None
    env = binding.env.env if isinstance(binding.env, Shielding) else binding.env
    free = replace(bind(env, model=False), known_source=binding.source).posing(problem)
    ends = Frontier(free, gamma, against, sys.float_info.max).points
    rise = ends[-1][1] - ends[0][1]
    if rise < math.inf:
        return Frontier(free, gamma, against, max(rise * _PIXEL, TOLERANCE), rough_above=0)
    return None
