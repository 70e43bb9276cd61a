"""The widest shield that keeps a promise.

An action is allowed if its least risk is within a margin of the best action's. A wider margin only
adds actions, so the worst case only grows, and bisection finds the widest that meets the bound.

The least risk often lies in hiding until time runs out, so margins alone can bar the task long
after it has become affordable. The safest route through the task is therefore allowed as soon as
the bound can bear it. All this only steers the search: the promise rests on the worst case alone.
"""

import math
from contextlib import suppress

import numpy as np

from ruleward._arrays import Floats, Integers, Mask, indices
from ruleward._errors import InputError, LimitError
from ruleward._limits import limits
from ruleward._mdp.sparse import MDP
from ruleward._product.acceptance import patrol_rewards
from ruleward._product.product import Product
from ruleward._product.queries import reachability_system
from ruleward._product.shield_table import FORBIDDEN, Permissions
from ruleward._product.shields.policy_values import LONG_EPISODE
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision, rounded
from ruleward._solvers.elimination import crowded, policy_values
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import choice_values, finite_values
from ruleward._solvers.reachability import certain_states, probability
from ruleward._solvers.system import Payoff, System, numbered, quotient, system_of
from ruleward._solvers.transient import good_policy

_PRECISION = Precision.of_probability(1e-6)
_HASTE = 1e-3  # The risk that it is worth taking to save a whole episode's time.
_HEADROOM = 1.05  # The route is admitted once the bound is this many times its own risk.
_HOPELESS = 0.5
_WORK, _SWEEP_WORK = 10**10, 3 * 10**9
_SMALL, _LARGE = 20_000, 1_000_000  # In outcomes.
_MARGINS_IF_LARGE = 128
_WIDENED_STATES = 100_000
_ENTRIES_PER_STATE = 500  # About ten eliminations of a flat map.
_TIED = 1e-300  # A gap below any real one, for an action that is left out although it ties.


def widest_mask(
    product: Product, steps: int | None, max_risk: float, otherwise: float = 1.0
) -> tuple[Permissions, Bounds]:
    """Return the mask, and the worst case's risk.

    A refusal names the least that can be promised, by a mask or `otherwise`.
    """
    steps = _steps_ahead(product, steps)
    family = _Family(product, steps)
    least = family.worst_case(family.mask(0))
    if least.high > max_risk:
        unlimited = (
            " With a never-ending task, the risk is that of the infinite run, whatever max_steps."
            if product.spec.forever
            else " With a time limit (max_steps), it may be less."
        )
        raise InputError(
            f"No shield can promise max_risk={max_risk:g} here. Of the masks that are tried, the "
            f"least that one can promise is {rounded(min(least.high, otherwise), 4, up=True)}."
            + ("" if steps else unlimited)
            + (" With clock=True, it may be less." if steps and not product.spec.clock else "")
        )
    if not too_large_to_widen(product, steps):
        allowed, risk = family.widest(max_risk, least)
    elif max_risk < 1:
        allowed, risk = family.mask(0), least
    else:
        allowed, risk = np.ones_like(family.safest), Bounds(least.low, 1.0)
    if not _PRECISION.met_by(risk):  # The search asked only whether it was within the bound.
        risk = min(family.worst_case(allowed), risk, key=lambda found: found.high)
    return family.permissions(allowed), risk


def mask_from_each(
    product: Product, origins: Mask, steps: int | None, max_risk: float
) -> Permissions:
    """Return a mask that keeps the bound from each of the `origins` from which one can.

    In any state from which none can, it allows only the safest actions.
    """
    steps = _steps_ahead(product, steps)
    family = _FamilyFromEach(product, steps, origins, max_risk)
    allowed = family.mask(0)
    least = family.worst_case(allowed)
    if least.high <= max_risk and not too_large_to_widen(product, steps):
        allowed = family.widest(max_risk, least)[0]
    return family.permissions(allowed & family.permitted)


def _steps_ahead(product: Product, steps: int | None) -> int | None:
    clock = product.spec.clock
    if steps and clock and clock.limit <= steps:
        return clock.limit + 1  # Episodes end anyway, and a spare step lets one pass solve all.
    return steps


def too_large_to_widen(product: Product, steps: int | None) -> bool:
    """Return whether each wider mask would take minutes to judge, and nearly all would fail."""
    return steps is None and product.n_states > _WIDENED_STATES


class _Family:
    """Ever wider masks, in an order that does not depend on the bound asked for."""

    def __init__(self, product: Product, steps: int | None) -> None:
        self._product, self._steps = product, steps
        self._everything = np.ones(product.mdp.n_choices, np.bool_)
        system = reachability_system("violation", product, self._everything)
        least, spare = _least_risks(system, steps)
        self._least = product.by_action(least, 2.0).min(axis=1)
        self._gap = product.by_choice(
            _gaps(product.by_action(least, 2.0), product.by_action(spare))
        )
        self.safest = self._gap <= _TIED
        self._margins = margins = np.unique(self._gap)
        if len(product.event) > _LARGE:
            self._margins = np.unique(
                margins[np.linspace(0, len(margins) - 1, _MARGINS_IF_LARGE, dtype=int)]
            )

    def mask(self, level: int) -> Mask:
        return np.asarray(self._gap <= self._margins[level])

    def permissions(self, allowed: Mask) -> Permissions:
        safest = np.argmax(self._product.by_action(allowed & self.safest), axis=1)
        next_level = np.where(self._product.by_action(allowed), 0, FORBIDDEN).astype(np.int8)
        return Permissions(next_level[:, :, None], indices(safest))

    def worst_case(self, allowed: Mask, give_up: float = math.inf) -> Bounds:
        system = reachability_system("violation", self._product, allowed)
        try:
            return probability(system, self._steps, _PRECISION, give_up=give_up)
        except LimitError:  # What cannot be proved is not promised.
            return Bounds(0.0, 1.0)

    def widest(self, max_risk: float, least: Bounds) -> tuple[Mask, Bounds]:
        """Return the widest mask within the bound, given the risk of the narrowest."""
        route = self._route()
        entry = self._entry(route) if route.any() else least
        threshold = _HEADROOM * entry.high
        if max_risk >= threshold or not route.any():
            level, risk = self._bisect(route, max_risk, entry)
            return self.mask(level) | route, risk
        level, risk = self._bisect(~self._everything, max_risk, least)
        # What is allowed now must still fit beside the route, once a higher bound admits that.
        if threshold < 1 and self.worst_case(self.mask(level) | route, threshold).high > threshold:
            level = min(level, self._bisect(route, threshold, entry)[0])
            risk = Bounds(0.0, risk.high)  # Only the wider mask's upper bound carries over.
        return self.mask(level), risk

    def _entry(self, route: Mask) -> Bounds:
        """Return the risk of the narrowest mask with the route. Only its order of size matters."""
        allowed = self.mask(0) | route
        if self._steps is None and self.worst_case(allowed, _HOPELESS).high > _HOPELESS:
            return Bounds(0.0, 1.0)
        return self.worst_case(allowed)

    def _bisect(self, extra: Mask, bound: float, risk: Bounds) -> tuple[int, Bounds]:
        kept, failed = 0, len(self._margins)
        while failed - kept > 1:
            middle = (kept + failed) // 2
            found = self.worst_case(self.mask(middle) | extra, bound)
            if found.high <= bound:
                kept, risk = middle, found
            else:
                failed = middle
        return kept, risk

    def _route(self) -> Mask:
        """Return the actions of a policy that does the task as safely as it can, in good time."""
        product, table = self._product, self._product.table
        if table.spec.task is None:
            return ~self._everything
        success, violated = table.success.ravel(), table.violated.ravel()
        payoff = Payoff(np.where(violated, -1.0, success), violated, 0.0)
        system = system_of(product.mdp, product.event, payoff, self._everything, product.start, 0.0)
        system = system.from_everywhere()
        steps = _affordable(system, self._steps)
        system = system._replace(reward=system.reward + patrol_rewards(product, steps))
        gamma = 1 - _HASTE / steps
        worth = choice_values(
            system, gamma * finite_values(system, steps - 1, gamma, floor=NEGLIGIBLE)
        )
        by_action = product.by_action(worth, -np.inf)
        best = np.arange(by_action.shape[1]) == by_action.argmax(axis=1, keepdims=True)
        return np.asarray(product.by_choice(best) & (worth > 0) & (self._gap > 0))


class _FamilyFromEach(_Family):
    """Its worst case is that of the worst among several origins.

    Attributes:
        permitted: (choices,). All but the riskier choices of states that cannot keep the bound.
    """

    def __init__(self, product: Product, steps: int | None, origins: Mask, bound: float) -> None:
        super().__init__(product, steps)
        narrowest = reachability_system("violation", product, self.mask(0))
        risks = self._least
        if steps:
            risks = finite_values(narrowest.from_everywhere(), steps, floor=NEGLIGIBLE)
        lost = risks > bound
        self.permitted = self.mask(0) | ~lost[product.mdp.choice_states()]
        # The bound holds again from where the safest actions lead out of such states.
        mdp, origins = narrowest.mdp, origins.copy()
        origins[mdp.successor[lost[mdp.choice_states()[mdp.outcome_choices()]]]] = True
        self._origins = np.flatnonzero(origins & ~lost)

    def worst_case(self, allowed: Mask, give_up: float = math.inf) -> Bounds:
        if not len(self._origins):
            return Bounds(0.0, 0.0)
        system = reachability_system("violation", self._product, allowed & self.permitted)
        if self._steps:
            risks = finite_values(system.from_everywhere(), self._steps, floor=NEGLIGIBLE)
            worst = float(risks[self._origins].max())
            return Bounds(worst, worst)
        try:
            return probability(_choosing(system, self._origins), None, _PRECISION, give_up=give_up)
        except LimitError:
            return Bounds(0.0, 1.0)


def _choosing(system: System, origins: Integers) -> System:
    """Return `system` with a new start, whose choices lead to each of `origins`."""
    mdp, count = system.mdp, len(origins)
    longer = MDP(
        indices(np.append(mdp.first_choice, mdp.n_choices + count)),
        indices(np.append(mdp.first_outcome, len(mdp.successor) + np.arange(1, count + 1))),
        indices(np.append(mdp.successor, origins)),
        np.append(mdp.probability, np.ones(count)),
    )
    return System(
        longer,
        reward=np.append(system.reward, np.zeros(count)),
        termination=np.append(system.termination, np.zeros(count)),
        silent=np.append(system.silent, np.ones(count, np.bool_)),
        start=np.append(np.zeros(system.n_states), 1.0),
        base=0.0,
    )


def _gaps(least: Floats, spare: Mask) -> Floats:
    """Return how much riskier each action is than the safest in its state.

    In a state that has `spare` actions, the one that is not spare gets the only gap of 0.
    """
    gap: Floats = least - least.min(axis=1, keepdims=True)
    gap[gap <= 1e-12 * least] = 0.0  # Rounding must not split equally safe actions.
    # With no time limit, actions that seem equally safe can add up to a certain violation.
    gap[spare.any(axis=1, keepdims=True) & ~spare] = 0.0
    gap[spare & (gap == 0)] = _TIED
    return gap


def _affordable(system: System, steps: int | None) -> int:
    """Return how many steps ahead to look, where that only steers the search."""
    return min(steps or LONG_EPISODE, max(_SWEEP_WORK // (len(system.mdp.successor) + 1), 50))


def _least_risks(system: System, steps: int | None) -> tuple[Floats, Mask]:
    """Return each choice's risk over a whole episode, if the safest choices follow it.

    Also return the spare choices: those that the narrowest mask omits, however safe they seem.
    """
    everywhere, graph = system.from_everywhere(), Graph(system)
    never, surely = certain_states(system, graph, least=True)
    # From a start that is perfectly safe, a rough order of the risky actions is enough.
    if steps is None and (len(system.mdp.successor) <= _SMALL or not never[system.start > 0].all()):
        _check_open(graph, ~(never | surely))
        with suppress(LimitError):
            risks, spare = _least_ever(everywhere, graph, never, surely)
            return choice_values(system, risks), spare
    ahead = _affordable(system, steps)
    risks = -finite_values(everywhere.negated(), ahead - 1, floor=NEGLIGIBLE)
    if ahead != steps:
        risks[~never] = np.maximum(risks[~never], NEGLIGIBLE)
    return choice_values(system, risks), np.zeros_like(graph.every)


def _check_open(graph: Graph, states: Mask) -> None:
    """Refuse at once what would take many eliminations, each of them close to the limit."""
    count = crowded(graph.components(states[graph.owner]))
    if _ENTRIES_PER_STATE * count > limits.elimination_entries:
        cause = (
            f"With no time limit, a shield here must weigh {count:,} states that are "
            "neither safe nor lost"
        )
        raise limits.error("elimination_entries", cause, "Set max_steps")


def _least_ever(system: System, graph: Graph, never: Mask, surely: Mask) -> tuple[Floats, Mask]:
    """Return each state's least risk with no time limit, given those where it is 0 and 1.

    Also return the choices, in the other states, that one safest policy does not take.
    """
    risks, rest = surely.astype(np.float64), ~(never | surely)
    spare = rest[graph.owner]
    if rest.any():
        open_, origin = quotient(system, numbered(rest), graph.every, risks)
        safest = good_policy(open_.negated(), Precision.of_probability(1e-10))
        if (values := policy_values(open_, Graph(open_), safest, _WORK)) is None:
            raise LimitError
        risks[rest], spare[origin[safest]] = np.maximum(values[:, 0], NEGLIGIBLE), False
    return risks, spare
