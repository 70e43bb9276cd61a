"""What the model-based learner plans for: how it explores, and the policy that it hands over."""

import numpy as np

from ruleward._arrays import Floats
from ruleward._learn.model_based import planning
from ruleward._learn.model_based.acting import Tuning
from ruleward._learn.model_based.experience import Experience
from ruleward._learn.model_based.learnt_product import LearntProduct
from ruleward._learn.model_based.patrol_plan import patrol_values
from ruleward._learn.model_based.planning import EmpiricalModel
from ruleward._product.targets import target_of
from ruleward._spec.memories.specification import Specification

TUNING = Tuning(0.01, 20.0, 1.0, 3e-3, 20_000, 100)
"""Chosen on the tuning family of benchmarks/model_based.py."""

_EXPLORING_GAMMA = 0.98
_FINAL_SWEEPS = 20_000  # A cap for gamma near 1. Otherwise the values converge long before.


class Criterion:
    """The discounted return. The learner acts on an optimistic plan for it."""

    tuning = TUNING

    def explored(self, learnt: LearntProduct) -> tuple[EmpiricalModel, Floats]:
        """Return the model to act by, and an untried action's value in each configuration."""
        return learnt.model, learnt.upper_bound

    def action_values(self, learnt: LearntProduct, seen: Experience) -> Floats:
        """Return (states, configurations, actions), with no optimism and avoiding the untried."""
        n_states = len(seen.states)
        lower = learnt.lower_bound()
        values = np.zeros((n_states, len(lower)))
        backups = _FINAL_SWEEPS * values.size
        planning.plan(
            learnt.model, lower, planning.NO_OPTIMISM, values, n_states, 0, backups, 1e-12
        )
        return planning.all_action_values(learnt.model, lower, values, n_states)


class AcceptanceCriterion(Criterion):
    """The chance of acceptance. The learner only explores, heading for what it has tried least."""

    tuning = TUNING._replace(unseen_weight=0.05, best_weight=0.0)

    def explored(self, learnt: LearntProduct) -> tuple[EmpiricalModel, Floats]:
        """Return the model with no rewards, in which an untried action is worth 1."""
        unpaid = np.zeros_like(learnt.model.task_reward)
        model = learnt.model._replace(task_reward=unpaid, world_reward=0.0, gamma=_EXPLORING_GAMMA)
        return model, np.ones_like(learnt.upper_bound)

    def action_values(self, learnt: LearntProduct, seen: Experience) -> Floats:
        """Return (states, configurations, actions), which is 1 for the best plan's actions."""
        return patrol_values(seen, learnt.model, learnt.accepting, learnt.won)


def criterion_for(spec: Specification) -> Criterion:
    """Return the criterion by which a specification's policies are judged."""
    if target_of(spec).judged_by_return:
        return Criterion()
    return AcceptanceCriterion()
