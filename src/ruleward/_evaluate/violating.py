"""The most likely violating run, in the user's terms."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ruleward._arrays import Floats
from ruleward._envs.problem import Problem
from ruleward._logic.labels import Labels
from ruleward._machines.objective import Config
from ruleward._model.product import Product
from ruleward._solvers.witness import likeliest_violation

Place = tuple[int, Config]


@dataclass(frozen=True, eq=False)
class RunStep:
    """One step of a run. `action` is the one really taken, and `probability` that of this step."""

    obs: Any
    action: int
    next_obs: Any
    reward: float
    labels: Labels
    probability: float
    _places: tuple[Place, Place] = field(repr=False)


def violating_run(problem: Problem, product: Product, weights: Floats) -> list[RunStep] | None:
    """Return the steps up to the first violation, or None if there can be none."""
    path = likeliest_violation(product, weights, problem.stack.max_steps)
    if path is None:
        return None
    model, table, outcomes = problem.world.model, product.table, product.outcomes
    here = int(product.world_state[path.start]), table.configs[product.config[path.start]]
    run = []
    for outcome in path.outcomes:
        row = int(np.searchsorted(outcomes.offsets, outcome, side="right")) - 1
        action = row % model.n_actions
        in_world = (
            model._outcomes.offsets[here[0] * model.n_actions + action]
            + outcome
            - outcomes.offsets[row]
        )
        labels = model._events.labels(model._outcomes.event[in_world])
        there = (
            int(model._outcomes.successor[in_world]),
            table.objective.advance(here[1], labels).config,
        )
        before, after = (
            problem.stack.encode(problem.world.observe(s), c) for s, c in (here, there)
        )
        reward = float(table.reward.flat[outcomes.event[outcome]])
        chance = float(weights.flat[row] * outcomes.probability[outcome])
        run.append(RunStep(before, action, after, reward, labels, chance, (here, there)))
        here = there
    return run
