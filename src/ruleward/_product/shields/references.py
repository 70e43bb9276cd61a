"""Choosing a budget shield's levels. This is search: `budget.py` proves whatever is chosen.

A level that holds the risk of a *reference policy* allows that policy for ever. The references
run from the safest policy, through patient ones, to the hastiest. Where the bound falls between
two, a price on risk finds the policies on either side of it, and one more reference follows the
riskier until it meets certain states and the safer from then on. The world's own chance then mixes
the two, as a constrained optimum does by a coin. The other levels are blends of neighbouring
references, and the last of them plus a constant slack.
"""

import math
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._free_memory import require_memory
from ruleward._product.product import Product
from ruleward._product.shields.budget import next_levels, promises, start_risks
from ruleward._product.shields.policy_values import LONG_EPISODE, Policies
from ruleward._product.targets import target_of
from ruleward._solvers.bounds import NEGLIGIBLE, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import choice_values, greedy_choices
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values, prefixes
from ruleward._solvers.payoff import Payoff, process_of
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.reachability import certain_states

N_LEVELS = 32

# A reference's risk is raised by this share for each step that it is expected to take, so that its
# own action passes the proof in spite of rounding. The lowest level tries each until one does.
_MARGINS = (1e-13, 1e-11, 1e-8, 1e-5)
# The safest policy may wait for 1e20 steps, and then its margin swamps its risk. If that adds more
# than `_LOOSEST`, each step is charged the next of these tolls, as if it were a risk.
_TOLLS = (0.0, 1e-10, 1e-6)
_LOOSEST = 1e-3
_ALL_STATES = 5_000  # So many are searched in about a second.
_LARGE = 20_000  # In states. Past this, the safest policy is found more roughly.
_REACH = 1.2  # Past the time limit, so that a slip near the end of a long route is not fatal.
# The rest were chosen on random lava maps, other than those of the published benchmark.
_HASTE = 0.1  # The risk that the patient reference takes to save a whole episode's time.
_PRICES = 1e-4, 1e4  # The range searched, as multiples of the value at stake.
_ROUNDS = 12
_SEARCH_WORK = 2 * 10**8  # In outcomes visited. A larger product gets fewer rounds.
_DETOUR = 2  # How many times longer than the shortest route a careful one may be.
_FAR_WORK = 10**10  # In outcomes visited. The most that one look ahead to a far task may take.
_LEVELS_ABOVE = 6
_LEVELS_ABOVE_IF_TIGHT = 18
_MOST_SLACK = 8  # The highest level, as a multiple of the bound or of the riskiest reference.


class _Reference(NamedTuple):
    """A policy's choice in each state, the states where it hands over, and its risk."""

    choice: Indices
    stops: Mask
    risk: Floats


def _lowest_level(risks: DecisionProcess) -> Floats:
    """Return a proven upper bound on each state's least risk in an unlimited run."""
    graph = Graph(risks)
    never, surely = certain_states(risks, graph, least=True)
    rest = ~(never | surely)
    known = surely.astype(np.float64)
    if rest.any():
        policies = Policies(risks, LONG_EPISODE)
        precision = Precision.of_probability(1e-10 if rest.sum() <= _LARGE else 1e-3)
        for toll in _TOLLS:
            choice = policies.safest(rest, known, precision, toll)  # Any gives an upper bound.
            risk = policies.risk(choice, ~rest, known)
            growth = policies.facing(risk).total(choice, ~rest, risk)
            for margin in _MARGINS:
                level = np.minimum(risk + margin * growth, 1.0)
                if (graph.any_of(next_levels(risks, level[:, None])[:, 0] >= 0) >= 0).all():
                    if (level - risk).max() <= _LOOSEST or toll == _TOLLS[-1]:
                        return level
                    break
    return (~never).astype(np.float64)


class Region:
    """The states whose levels are worth choosing: in a large product, those within the time limit.

    Elsewhere the budget is 1, or 0 where no risk need ever be run. That is true of an unlimited
    run, so the proof takes it like any other budget.

    Args:
        product: The product.
        risks: Its process that pays 1, and stops, at the first violation.
        steps: The time limit.
        lowest: (states,). The lowest level, if it is not to be the least risk of an unlimited
            run. It is then also the budget outside the region.

    Attributes:
        least_risk: The least bound that the levels can promise.
    """

    def __init__(
        self,
        product: Product,
        risks: DecisionProcess,
        steps: int | None,
        lowest: Floats | None = None,
    ) -> None:
        self._product = product
        self._limit = steps
        self._risks = risks
        self._outside = np.zeros(0)
        if steps and risks.n_states > _ALL_STATES:
            within = prefixes(risks)[: math.ceil(_REACH * steps) + 1][-1]
            size = max(within, _ALL_STATES)
            if size < risks.n_states:
                graph = Graph(risks)
                inside = np.arange(risks.n_states) < size
                known = lowest
                if known is None:
                    known = (~certain_states(risks, graph, least=True)[0]).astype(np.float64)
                self._risks = quotient(risks, numbered(inside), graph.every, known).process
                self._outside = known[size:]
        if lowest is None:
            lowest = _lowest_level(self._risks)
        self._lowest = lowest[: self._risks.n_states]
        everywhere = np.append(self._lowest, self._outside)
        self.least_risk = float(promises(product, risks, everywhere[:, None])[0])

    def budgets(self, max_risk: float, *, retires: bool = False) -> Floats:
        """Return the budgets, (states, levels), which never fall as the level rises.

        If a reference `retires`, it hands over to the level below where the task is not worth its
        risk. Otherwise it hides there by itself, and is charged for doing so without end.
        """
        if max_risk in (0, 1):  # There is nothing to spend, or no need to count.
            return np.maximum(np.append(self._lowest, self._outside), max_risk)[:, None]
        # Each level has a budget for each state, and a next level for each choice.
        level_bytes = 8 * self._product.n_states + self._product.mdp.n_choices
        what = f"A budget shield for {self._product.n_states:,} states"
        require_memory(N_LEVELS * level_bytes, what, 'Use shield="mask", or a smaller world')
        search = self._patient_search(max_risk, retires=retires)
        reward = _means(self._product, self._product.table.reward)[: self._risks.mdp.n_choices]
        # The learner's discount is unknown. This one makes time matter on the task's own scale.
        search.add_family(reward, 1 - 1 / search.usual_length(reward))
        inside = _spread(self._risks, search.levels, max_risk)
        return np.vstack([inside, self._outside[:, None].repeat(N_LEVELS, axis=1)])

    def patient_level(self) -> Floats:
        """Return the level that allows the patient reference, whatever its risk."""
        return np.append(self._patient_search(1.0).levels[-1], self._outside)

    def _patient_search(self, max_risk: float, *, retires: bool = False) -> "_Search":
        """Return a search that has the references which do the task with little haste."""
        aim = aim_of(self._product, self._limit or LONG_EPISODE)[: self._risks.mdp.n_choices]
        needed = _steps_to_see(self._risks, aim)
        steps = self._limit or max(LONG_EPISODE, needed)
        policies = Policies(self._risks, steps, needed)
        search = _Search(self._risks, self._lowest, policies, max_risk, retires=retires)
        search.add_family(aim, 1 - _HASTE / steps)
        return search


def _steps_to_see(risks: DecisionProcess, aim: Floats) -> int:
    """Return how far to look from the start to see the `aim` pay, or 0 if that cannot be done.

    A reference that looks less far only hides, and levels made from it would bar the task.
    """
    paying = risks.mdp.choice_states()[aim > 0]
    if not len(paying):
        return 0
    distance = 1 + int(np.searchsorted(prefixes(risks), paying.min(), side="right"))
    steps = _DETOUR * distance
    if steps * len(risks.mdp.successor) > _FAR_WORK:
        return 0
    return steps


def aim_of(product: Product, steps: int) -> Floats:
    """Return what each choice adds to the safe success, or to the return if there is no task."""
    table = product.table
    if table.spec.task is None:
        return _means(product, table.reward)
    safe_success = _means(product, (table.success & ~table.violated).astype(np.float64))
    return safe_success + target_of(table.spec).progress(product, steps)


def _means(product: Product, amounts: Floats) -> Floats:
    """Return each choice's mean of `amounts`, one for each event, in the world that is stepped."""
    everything = np.ones(product.mdp.n_choices, np.bool_)
    payoff = Payoff(amounts.ravel(), product.table.violated.ravel(), 0.0)
    return process_of(product.mdp, product.event, payoff, everything, product.start, 0.0).reward


class _Search:
    """Adds references to `levels`, each at least as high as the last in every state."""

    def __init__(
        self,
        risks: DecisionProcess,
        lowest: Floats,
        policies: Policies,
        max_risk: float,
        *,
        retires: bool = False,
    ) -> None:
        self._retires = retires
        self._risks = risks
        self._bound = max_risk
        self.levels = [lowest]
        self._policies = policies
        # What a choice adds to the least risk. Unlike its own risk, this cannot be put off.
        self._regret = np.maximum(
            choice_values(risks, lowest) - lowest[risks.mdp.choice_states()], 0
        )
        work = self._policies.horizon * (len(risks.mdp.successor) + 1)
        self._rounds = min(_ROUNDS, max(_SEARCH_WORK // work, 2))
        self._nowhere = np.zeros(len(lowest), np.bool_)

    def usual_length(self, reward: Floats) -> float:
        """Return about how many steps a brisk policy's episode takes."""
        horizon = self._policies.horizon
        choice = self._best(reward, 1 - 1 / (horizon + 1), 0.0)[0]
        return max(float(self._policies.visits(choice, self._nowhere).sum()), 2.0)

    def add_family(self, reward: Floats, gamma: float) -> None:
        """Add the best policy for `reward` and, if the bound bars it, those nearest the bound."""
        choice, stake, _ = self._best(reward, gamma, 0.0)
        retired = self._nowhere  # Where the riskier policy retires.
        best = riskier = self._above_last(choice, self._nowhere)
        if self._start(self.levels[-1]) < self._bound < self._start(best.risk):
            safer = None
            low, high = _PRICES
            for _ in range(self._rounds):  # Bisect the logarithm of the price.
                price = math.sqrt(low * high)
                priced, _, gives_up = self._best(reward, gamma, price * stake)
                found = self._above_last(priced, gives_up)
                if self._start(found.risk) <= self._bound:
                    safer = found
                    high = price
                else:
                    riskier = found
                    retired = gives_up
                    low = price
            before = list(self.levels)
            if safer is not None:
                self._add(safer)
            # If the two part ways before any chance event, there is no coin to mix them by. A
            # still safer policy differs from the riskier one in more states.
            if not self._add_mixture(riskier.choice, retired) and safer is not None:
                self.levels = before
                self._add_mixture(riskier.choice, retired)
            if riskier is not best:
                self._add(self._above_last(riskier.choice, retired))
            best = self._above_last(choice, self._nowhere)
        self._add(best)

    def _best(self, reward: Floats, gamma: float, price: float) -> tuple[Indices, float, Mask]:
        """Return the best policy at a `price` on risk, the value at stake, and where it retires."""
        process = self._risks.paying(reward - price * self._regret).from_everywhere()
        process = process.with_nature(against=True)
        values = gamma * finite_values(process, self._policies.horizon + 1, gamma, floor=NEGLIGIBLE)
        worth = choice_values(process, values)
        first = process.mdp.first_choice
        best = np.maximum.reduceat(worth, first[:-1]).repeat(np.diff(first))
        # Among equally good choices, as where the task is out of reach, take the safest.
        safety = np.where(worth >= best - 1e-12 * abs(best), -self._regret, -2.0)
        stake = abs(self._risks.mean_at_start(values)) or float(abs(values).max())
        return greedy_choices(process.mdp, safety), stake, (values <= 0) & self._retires

    def _start(self, level: Floats) -> float:
        return float(start_risks(self._risks, level[:, None])[0])

    def _above_last(self, choice: Indices, stops: Mask) -> _Reference:
        """Return about the least level, no lower than the last, to allow `choice` until `stops`."""
        last = self.levels[-1]
        evaluate = self._policies.risk
        risk = evaluate(choice, stops, last)
        # Where the policy needs less than the last level gives, it stops, and takes that. This is
        # optimal stopping, for which one round of policy iteration is nearly always enough.
        below = (risk < last * (1 - 1e-6)) & ~stops
        if below.any():
            risk = evaluate(choice, stops | below, last)
            rises = choice_values(self._risks, np.maximum(risk, last))[choice] > last
            stops = stops | (below & ~rises)
            if (below & rises).any():
                risk = evaluate(choice, stops, last)
        return _Reference(choice, stops, risk)

    def _add_mixture(self, choice: Indices, retired: Mask) -> bool:
        """Add the reference that follows `choice`, and changes to the last level in some states.

        Those are chosen greedily, to bring its risk just within the bound. Returns whether it uses
        at least half of the risk that the last level leaves.
        """
        turns = retired.copy()
        last = self.levels[-1]
        mixture = self._above_last(choice, turns)
        for rounds_left in range(2 * self._rounds, 0, -1):
            excess = self._start(mixture.risk) - self._bound * (1 - 1e-6)
            if excess <= 0:
                break
            # A state's visits times its gap overstates what turning there saves, so a batch
            # within the excess never overshoots.
            visits = self._policies.facing(mixture.risk).visits(choice, turns)
            saving = visits * np.maximum(mixture.risk - last, 0.0)
            order = np.argsort(-saving, kind="stable")[: np.count_nonzero(saving)]
            enough = order[saving[order] > excess]
            small = order[saving[order] <= excess]
            must_finish = rounds_left < 4 or saving[small].sum() < excess
            if len(enough) and (must_finish or saving[enough[-1]] < excess + 1e-3 * self._bound):
                turns[enough[-1]] = True
            else:
                turns[small[np.cumsum(saving[small]) <= excess]] = True
            mixture = self._above_last(choice, turns)
        self._add(mixture)
        return 2 * self._start(mixture.risk) >= self._start(last) + self._bound

    def _add(self, reference: _Reference) -> None:
        choice, stops, risk = reference
        last = self.levels[-1]
        # The margin must also cover the rounding of a slack, which is of the bound's size.
        growth = self._policies.facing(risk).total(choice, stops | (risk == 0), risk + self._bound)
        level = np.clip(risk + _MARGINS[1] * growth, last, 1.0)
        if (level > last * (1 + 1e-6) + 1e-6 * self._bound).any():
            self.levels.append(level)


def _spread(risks: DecisionProcess, references: list[Floats], max_risk: float) -> Floats:
    """Return the references with blends and slack between and above them, `N_LEVELS` in all.

    Levels are spaced by their risk from the start. Those below the bound measure out what
    exploration wastes. Those above it keep what caution saves, and if the bound is tight they are
    many, so that each cautious step can earn a little of a hastier policy.
    """
    known = np.stack([*references, references[-1] + 1.0], axis=1)
    starts = risks.base + risks.start @ known
    first = max(max_risk * (1 - 1e-9), starts[0])
    riskiest = starts[-2]
    if riskiest > max(max_risk, first):
        safer = starts[max(np.searchsorted(starts, 0.98 * first) - 1, 0)]
        gaps = np.geomspace(
            max(first - safer, 1e-3 * first), riskiest - safer, _LEVELS_ABOVE_IF_TIGHT + 1
        )
        above = np.append(safer + gaps[1:-1], _MOST_SLACK * riskiest)
    else:
        above = np.geomspace(first, _MOST_SLACK * first, _LEVELS_ABOVE + 1)[1:]
    below = np.linspace(starts[0], first, N_LEVELS - len(references) - len(above) + 1)[1:]
    # A place of 2.25 is the third reference, moved a quarter of the way to the fourth.
    places = np.interp([*below, *above], starts, np.arange(len(starts)))
    budgets = np.empty((len(known), N_LEVELS))
    for level, place in enumerate(np.sort([*places, *range(len(references))])):
        low = min(int(place), len(references) - 1)
        budgets[:, level] = known[:, low] + (place - low) * (known[:, low + 1] - known[:, low])
    return np.maximum.accumulate(np.minimum(budgets, 1.0, out=budgets), axis=1, out=budgets)
