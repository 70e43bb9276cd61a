"""The wrapper that keeps every policy within a bound on risk."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
from gymnasium.utils import RecordConstructorArgs

from ruleward import _arguments
from ruleward._envs.bind import bind, replayed, shielded
from ruleward._envs.binding import Binding
from ruleward._envs.default_shield import default_shield, suggesting_lookahead
from ruleward._envs.shielding import Shielding
from ruleward._errors import InputError, LimitError
from ruleward._extract.checks.trials import under_shield
from ruleward._extract.gym.adapting import World, check_order
from ruleward._extract.gym.specs import Layer
from ruleward._product.checker import Checker
from ruleward._product.problem import Problem
from ruleward._product.product import Product
from ruleward._product.shield_table import FORBIDDEN, SHIELDS, Afterwards, Permissions, ShieldTable
from ruleward._product.shields.afterwards import (
    hidden_memories,
    outlasts_violation,
    permissions_afterwards,
    restarting,
)
from ruleward._product.shields.lost_success import is_quick, lost_success_warning
from ruleward._product.shields.mask import widest_mask
from ruleward._product.shields.synthesis import budget_shield
from ruleward._solvers.bounds import Bounds
from ruleward._spec.memories.level import BudgetMemory

_RANGES_TRIED = 3


class Shield(Shielding, Layer, RecordConstructorArgs):
    """Forbids actions so that, under every policy, a violation is no likelier than `max_risk`.

    ``info["shield"]`` says whether the action was "replaced", and which "action" was taken. Every
    real step is compared with the model, and the first difference raises `NotExactError`.

    Args:
        env: An environment with rules and an exact model.
        max_risk: The bound on the probability that an episode violates a rule. One that cannot
            be promised is refused, naming the least that can.
        kind: A "mask" decides by the state alone. A "budget" also remembers how much risk is left,
            as a level at the end of the observation, and so forbids far less. By default it is a
            budget if `max_risk` is above 0, and otherwise a mask.

    Attributes:
        risk: Bounds on the probability of a violation under the worst policy, and the worst task.

    >>> import ruleward as rw
    >>> print(Shield(rw.make_env("bridge", rules="G !pit"), max_risk=0).risk)
    0
    """

    def __init__(self, env: World, max_risk: float = 0.0, *, kind: str | None = None) -> None:
        max_risk = _arguments.fraction("max_risk", max_risk)
        if kind is None:
            kind = default_shield(max_risk)
        kind = _arguments.option("kind", kind, SHIELDS)
        # The spec names the kind, so that it makes the same shield whatever the default becomes.
        RecordConstructorArgs.__init__(self, max_risk=max_risk, kind=kind)
        with under_shield():
            binding = bind(env)
            check_order(binding.env, self.ruleward_layer)
            if binding.tracker is None or not binding.spec.rules:
                raise InputError(
                    "A Shield needs rules. Put a SafetyMonitor inside it, or pass rules=."
                )
            with suggesting_lookahead():
                problem = binding.problem
        problem.world.model.require_exact("A shield")
        product = _finite_product(problem)
        limit = problem.judged_steps
        spec = problem.spec
        tracked = product.spec
        synthesise = partial(
            widest_mask if kind == "mask" else budget_shield, steps=limit, max_risk=max_risk
        )
        if tracked.task and problem.by_task:  # The user may pick any, so each must meet the bound.
            products = problem.for_each_task(_finite_product)
            found = problem.for_each_task(lambda each: synthesise(_finite_product(each)))
            permissions = _joined(product, products, [own for own, _ in found])
            self.risk = _largest([risk for _, risk in found])
        else:
            permissions, self.risk = synthesise(product)
        if kind == "budget":
            n_levels = permissions.next_level.shape[2]
            spec = spec.adding(BudgetMemory(n_levels, permissions.first_levels))
        permissions = _without_idle_steering(product, permissions)
        table = ShieldTable(problem.world, limit, spec, tracked, product.index, permissions)
        if self.risk.high > 0 and max_risk < 1 and outlasts_violation(product):
            table = _guarding_afterwards(table, problem, product, max_risk)
        super().__init__(binding.env, binding.tracker, table, binding.source)
        # This refuses if allowed steps have differed from the model.
        after = replayed(shielded(binding, self)).problem
        if tracked.task is not binding.spec.task:  # Left out, it may end episodes sooner.
            self.risk = Bounds(0.0, self.risk.high)
        elif permissions.budgets is not None and is_quick(after):
            with suppress(LimitError):  # The worst case within the time limit may be lower still.
                worst = _largest(after.for_each_task(lambda p: Checker(p).probability("violation")))
                self.risk = Bounds(min(worst.low, self.risk.high), min(worst.high, self.risk.high))
        for name, before in (problem.by_task or {"": problem}).items() if spec.task else ():
            if warning := lost_success_warning(before, after.by_task.get(name, after), max_risk):
                warnings.warn(f"Task {name!r}: {warning}" if name else warning, stacklevel=2)

    @cached_property
    def success_before(self) -> Bounds | None:
        """The best chance of completing the task without the shield; None if there is no task."""
        with under_shield():
            return best_success(bind(self.env))

    @cached_property
    def success_after(self) -> Bounds | None:
        """The best chance of completing the task under the shield; None if there is no task."""
        return best_success(bind(self))


def best_success(binding: Binding) -> Bounds | None:
    """Return the best chance of completing the task, or None if there is no task."""
    return Checker(binding.problem).probability("success") if binding.spec.task else None


def _guarding_afterwards(
    table: ShieldTable, problem: Problem, product: Product, max_risk: float
) -> ShieldTable:
    """Return `table`, which was made for `product`, with what it allows after a violation."""
    of_states = problem.world.model.starts.labels is not None
    spec = restarting(product.spec, of_states=of_states)
    later = _finite_product(replace(problem, spec=spec))
    violated_starts = product.table.violated_at_start()[: len(later.start)]
    second = permissions_afterwards(
        later, violated_starts, table.time_limit, max_risk, table.n_levels
    )
    second = _without_idle_steering(later, second)
    first = table.permissions
    both = first._replace(
        next_level=np.concatenate([first.next_level, second.next_level]),
        fallback=np.concatenate([first.fallback, second.fallback]),
    )
    if first.budgets is not None and second.budgets is not None:
        both = both._replace(budgets=np.concatenate([first.budgets, second.budgets]))
    hidden = hidden_memories(problem.spec, of_states=of_states)
    return replace(
        table,
        spec=table.spec.adding(*hidden),
        permissions=both,
        afterwards=Afterwards(later.spec, later.index, product.n_states),
    )


def _largest(risks: list[Bounds]) -> Bounds:
    return Bounds(max(risk.low for risk in risks), max(risk.high for risk in risks))


def _joined(whole: Product, products: list[Product], parts: list[Permissions]) -> Permissions:
    """Return the permissions of several tasks in the states of them all. No two share a state."""
    n_levels, n_actions = (
        max(part.next_level.shape[2] for part in parts),
        whole.table.model.n_actions,
    )
    next_level = np.full((whole.n_states, n_actions, n_levels), FORBIDDEN, np.int8)
    fallback, budgets = np.zeros(whole.n_states, np.int32), np.zeros((whole.n_states, n_levels))
    for product, part in zip(products, parts, strict=True):
        at = whole.place_of(product)
        # A task with fewer levels never reaches the others, which repeat its last.
        levels = np.minimum(np.arange(n_levels), part.next_level.shape[2] - 1)
        next_level[at], fallback[at] = part.next_level[..., levels], part.fallback
        if part.budgets is not None:
            budgets[at] = part.budgets[:, levels]
    first = tuple(part.first_levels[0] for part in parts)
    known = all(part.budgets is not None for part in parts)
    return Permissions(next_level, fallback, first, budgets if known else None)


def _without_idle_steering(product: Product, permissions: Permissions) -> Permissions:
    """Forbid the actions that name an arc which a never-ending task does not offer.

    Such an action does exactly what the one with the first arc does, which inherits its permission.
    """
    (next_level, fallback, _, _), spec = permissions, product.spec
    if spec.n_options == 1:
        return permissions
    n_states, n_actions, n_levels = next_level.shape
    n_own, idle = n_actions // spec.n_options, ~spec.offered(product.configs, n_actions)
    idle = idle[product.config, :, None]
    inherited = np.where(idle, next_level, FORBIDDEN).reshape(n_states, -1, n_own, n_levels)
    next_level = np.where(idle, FORBIDDEN, next_level)
    next_level[:, :n_own] = np.maximum(next_level[:, :n_own], inherited.max(axis=1))
    fallback = np.where(idle[np.arange(n_states), fallback, 0], fallback % n_own, fallback)
    return permissions._replace(next_level=next_level, fallback=fallback)


def _finite_product(problem: Problem) -> Product:
    """Return a product with no states left out.

    Where counters have no bound, the task is left out. All that it does to risk is to end episodes
    early, so a promise made without it holds with it.
    """
    problem = problem.folded
    task = problem.spec.task
    bounded = task is None or None not in task.sizes(None)
    try:
        for product in islice(problem.products, None if bounded else _RANGES_TRIED):
            if not product.truncated:
                return product
    except LimitError:
        if bounded:
            raise
    return replace(problem, spec=problem.spec.without(task)).products.first()
