"""The widest shield that keeps a promise.

An action is allowed if its least risk is within a margin of the best action's. A wider margin only
adds actions, so the worst case only grows, and bisection finds the widest that meets the bound.

The least risk often lies in hiding until time runs out, so margins alone can bar the task long
after it has become affordable. The safest route through the task is therefore allowed as soon as
the bound can bear it. All this only guides the search: the promise rests on the worst case alone.
"""

import math
from bisect import bisect_left

import numpy as np

from ruleward._arrays import Floats, Mask, indices
from ruleward._errors import LimitError
from ruleward._limits import limits
from ruleward._product.product import Product
from ruleward._product.shield_table import FORBIDDEN, Permissions
from ruleward._product.shields.policy_values import LONG_EPISODE, Policies
from ruleward._product.shields.refusal import too_low
from ruleward._product.shields.worst_world import episode_steps, worst_episodes, worst_risks
from ruleward._product.targets import target_of
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.elimination import crowded, policy_values
from ruleward._solvers.expectation import choice_values
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.payoff import Payoff, process_of
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.reachability import certain_states, probability
from ruleward._solvers.transient import good_policy

_PRECISION = Precision.of_probability(1e-6)
_HASTE = 1e-3  # The risk that it is worth taking to save a whole episode's time.
_HEADROOM = 1.05  # The route is admitted once the bound is this many times its own risk.
_HOPELESS = 0.5
_WORK = 10**10
_SWEEP_WORK = 3 * 10**9
_SMALL, _LARGE = 20_000, 1_000_000  # In outcomes.
_MARGINS_IF_LARGE = 128
_SECOND_TRIES = 8
_ENTRIES_PER_STATE = 500  # About ten eliminations of a flat map.
_TIED = 1e-300  # A gap below any real one, for an action that is left out although it ties.


def widest_mask(
    product: Product, steps: int | None, max_risk: float, otherwise: float = 1.0
) -> tuple[Permissions, Bounds]:
    """Return the mask, and the worst case's risk.

    A refusal names the least that can be promised, by a mask or `otherwise`.
    """
    return _widest(_Family, product, steps, max_risk, otherwise)


def _widest(
    kind: "type[_Family]", product: Product, steps: int | None, max_risk: float, otherwise: float
) -> tuple[Permissions, Bounds]:
    steps = _steps_ahead(product, steps)
    family = kind(product, steps)
    least = family.worst_case(family.mask(0))
    if least.high > max_risk:
        raise too_low(product, steps, max_risk, min(least.high, otherwise))
    allowed, risk = family.widest(max_risk, least)
    if not _PRECISION.met_by(risk):  # The search asked only whether it was within the bound.
        closer = family.worst_case(allowed)
        high = min(risk.high, closer.high)
        risk = Bounds(min(max(risk.low, closer.low), high), high)
    return family.permissions(allowed), risk


def mask_for_each_start(
    product: Product, steps: int | None, max_risk: float
) -> tuple[Permissions, Bounds]:
    """Do as `widest_mask`, but keep the bound from every start, and not only on average."""
    return _widest(_FamilyForEachStart, product, steps, max_risk, 1.0)


def narrowest_mask(product: Product, steps: int | None) -> Mask:
    """Return the safest choices, which every mask allows."""
    return _Family(product, _steps_ahead(product, steps)).mask(0)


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
    if least.high <= max_risk:
        allowed = family.widest(max_risk, least)[0]
    return family.permissions(allowed & family.permitted)


def _steps_ahead(product: Product, steps: int | None) -> int | None:
    clock = product.spec.clock
    if steps and clock and clock.limit <= steps:
        return clock.limit + 1  # Episodes end anyway, and a spare step lets one pass solve all.
    return steps


class _Family:
    """Ever wider masks, in an order that does not depend on the bound asked for."""

    def __init__(self, product: Product, steps: int | None) -> None:
        self._product = product
        self._steps = steps
        self._everything = np.ones(product.mdp.n_choices, np.bool_)
        process = worst_risks(product)
        least, spare = _least_risks(process, steps)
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
        steps = episode_steps(self._product, self._steps)
        return _largest_risk(worst_episodes(self._product, allowed), steps, give_up)

    def widest(self, max_risk: float, least: Bounds) -> tuple[Mask, Bounds]:
        """Return the widest mask within the bound, given the risk of the narrowest."""
        route = self._route()
        entry = least
        if route.any():
            entry = self._entry(route)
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
        """Return the widest level found that, with `extra`, is within the bound, and its risk."""
        kept = 0
        failed = len(self._margins)
        undecided = False
        while failed - kept > 1:
            middle = (kept + failed) // 2
            found = self.worst_case(self.mask(middle) | extra, bound)
            if found.high <= bound:
                kept = middle
                risk = found
            else:
                failed = middle
                undecided |= found.low <= bound
        if undecided:
            # A narrow mask can make runs so long that nothing is proved, where a wider one lets
            # them end. Those tried do not depend on the bound, so a higher one never keeps less.
            levels = np.linspace(0, self._widest_with_hope(extra), _SECOND_TRIES + 1, dtype=int)
            for level in np.unique(levels[levels > kept])[::-1].tolist():
                found = self.worst_case(self.mask(level) | extra, bound)
                if found.high <= bound:
                    return level, found
        return kept, risk

    def _widest_with_hope(self, extra: Mask) -> int:
        """Return the widest level that, with `extra`, is not proven to be hopelessly risky."""

        def is_hopeless(level: int) -> bool:
            return self.worst_case(self.mask(level) | extra, _HOPELESS).low > _HOPELESS

        return bisect_left(range(len(self._margins)), True, lo=1, key=is_hopeless) - 1

    def _route(self) -> Mask:
        """Return the actions of a policy that does the task as safely as it can, in good time."""
        product = self._product
        table = self._product.table
        if table.spec.task is None:
            return ~self._everything
        success = table.success.ravel()
        violated = table.violated.ravel()
        if product.unknown is not None:
            violated = violated | product.unknown
        payoff = Payoff(np.where(violated, -1.0, success), violated, 0.0)
        process = process_of(
            product.mdp,
            product.event,
            payoff,
            self._everything,
            product.start,
            0.0,
            product.uncertainty,
        )
        process = process.from_everywhere()
        steps = _affordable(process, self._steps)
        process = process.paying_more(target_of(product.spec).progress(product, steps))
        gamma = 1 - _HASTE / steps
        worth = choice_values(
            process, gamma * finite_values(process, steps - 1, gamma, floor=NEGLIGIBLE)
        )
        by_action = product.by_action(worth, -np.inf)
        best = np.arange(by_action.shape[1]) == by_action.argmax(axis=1, keepdims=True)
        return np.asarray(product.by_choice(best) & (worth > 0) & (self._gap > 0))


class _FamilyForEachStart(_Family):
    """Its worst case is that of the worst start."""

    def worst_case(self, allowed: Mask, give_up: float = math.inf) -> Bounds:
        product = self._product
        if product.table.violated_at_start().any():
            return Bounds(1.0, 1.0)
        process = worst_risks(product, allowed).starting_among(np.arange(len(product.start)))
        steps = self._steps and self._steps + 1  # Picking the start is a step of its own.
        return _largest_risk(process, steps, give_up)


class _FamilyFromEach(_Family):
    """Its worst case is that of the worst among several origins.

    Attributes:
        permitted: (choices,). All but the riskier choices of states that cannot keep the bound.
    """

    def __init__(self, product: Product, steps: int | None, origins: Mask, bound: float) -> None:
        super().__init__(product, steps)
        narrowest = worst_risks(product, self.mask(0))
        risks = self._least
        if steps:
            risks = finite_values(narrowest.from_everywhere(), steps, floor=NEGLIGIBLE)
        lost = risks > bound
        self.permitted = self.mask(0) | ~lost[product.mdp.choice_states()]
        # The bound holds again from where the safest actions lead out of such states.
        mdp = narrowest.mdp
        origins = origins.copy()
        origins[mdp.successor[lost[mdp.choice_states()[mdp.outcome_choices()]]]] = True
        self._origins = np.flatnonzero(origins & ~lost)

    def worst_case(self, allowed: Mask, give_up: float = math.inf) -> Bounds:
        if not len(self._origins):
            return Bounds(0.0, 0.0)
        process = worst_risks(self._product, allowed & self.permitted)
        if self._steps:
            risks = finite_values(process.from_everywhere(), self._steps, floor=NEGLIGIBLE)
            worst = float(risks[self._origins].max())
            return Bounds(worst, worst)
        return _largest_risk(process.starting_among(self._origins), None, give_up)


def _largest_risk(risks: DecisionProcess, steps: int | None, give_up: float) -> Bounds:
    try:
        is_trial = steps is None and give_up < math.inf
        if is_trial and _ENTRIES_PER_STATE * risks.n_states > limits.elimination_entries:
            graph = Graph(risks)
            never, surely = certain_states(risks, graph, least=False)
            rest = ~(never | surely)
            _check_open(graph, rest & graph.reachable(rest[graph.owner], rest & (risks.start > 0)))
        return probability(risks, steps, _PRECISION, give_up=give_up)
    except LimitError:  # What cannot be proved is not promised.
        return Bounds(0.0, 1.0)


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


def _affordable(process: DecisionProcess, steps: int | None) -> int:
    """Return how many steps ahead to look, where that only guides the search."""
    return min(steps or LONG_EPISODE, max(_SWEEP_WORK // (len(process.mdp.successor) + 1), 50))


def _least_risks(process: DecisionProcess, steps: int | None) -> tuple[Floats, Mask]:
    """Return each choice's risk over a whole episode, if the safest choices follow it.

    Also return the spare choices: those that the narrowest mask omits, however safe they seem.
    """
    everywhere = process.from_everywhere()
    graph = Graph(process)
    never, surely = certain_states(process, graph, least=True)
    # From a start that is perfectly safe, a rough order of the risky actions is enough.
    if steps is None and (
        len(process.mdp.successor) <= _SMALL or not never[process.start > 0].all()
    ):
        _check_open(graph, ~(never | surely))
        found = _least_ever(everywhere, graph, never, surely)
        if found is not None:
            risks, spare = found
            return choice_values(process, risks), spare
    ahead = _affordable(process, steps)
    risks = -finite_values(everywhere.negated(), ahead - 1, floor=NEGLIGIBLE)
    if ahead != steps:
        risks[~never] = np.maximum(risks[~never], NEGLIGIBLE)
    return choice_values(process, risks), np.zeros_like(graph.every)


def _check_open(graph: Graph, states: Mask) -> None:
    """Refuse at once what would take many eliminations, each of them close to the limit."""
    count = crowded(graph.components(states[graph.owner]))
    if _ENTRIES_PER_STATE * count > limits.elimination_entries:
        cause = (
            f"With no time limit, a shield here must weigh {count:,} states that are "
            "neither safe nor lost"
        )
        raise limits.error("elimination_entries", cause, "Set max_steps")


def _least_ever(
    process: DecisionProcess, graph: Graph, never: Mask, surely: Mask
) -> tuple[Floats, Mask] | None:
    """Return each state's least risk with no time limit, given those where it is 0 and 1.

    Also return the choices, in the other states, that one safest policy does not take.
    None means that state elimination ran out of work or memory.
    """
    risks = surely.astype(np.float64)
    rest = ~(never | surely)
    spare = rest[graph.owner]
    precision = Precision.of_probability(1e-10)
    if rest.any() and process.nature is not None:
        policies = Policies(process, LONG_EPISODE)
        choice = policies.safest(rest, risks, precision)
        spare[choice[rest]] = False
        return policies.risk(choice, ~rest, risks), spare
    if rest.any():
        open_, origin = quotient(process, numbered(rest), graph.every, risks)
        safest = good_policy(open_.negated(), precision)
        values = policy_values(open_, Graph(open_), safest, _WORK)
        if values is None:
            return None
        risks[rest] = np.maximum(values[:, 0], NEGLIGIBLE)
        spare[origin[safest]] = False
    return risks, spare
