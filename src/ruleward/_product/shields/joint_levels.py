"""Choosing levels that each give a budget for every rule. Nothing here is trusted by the proof.

As in `references.py`, levels are the risks of reference policies, each at least as high as the last
in every state, and now for every rule. The lowest is the cautious policy. A price on each rule's
risk finds the best policy within the bounds, and riskier ones are then followed until they meet
certain states. What is then left of each bound becomes slack.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._product.shields.riskier_worlds import stepped_world
from ruleward._product.shields.rule_risks import Cautious, RuleRisks
from ruleward._product.targets import target_of
from ruleward._solvers.bounds import NEGLIGIBLE
from ruleward._solvers.expectation import choice_values, greedy_choices
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.payoff import Payoff, process_of
from ruleward._solvers.quotient import numbered, quotient

N_LEVELS = 32
_LEVELS_ABOVE = 8  # Beside the references, above the level at which an episode starts.
_MOST_SLACK = 8  # At the highest level, as a multiple of the bounds.
_MARGIN = 1e-11
_HASTE = 0.1
_BANNED = 1e30
_ROUNDS = 20
_SEARCH_WORK = 4 * 10**8  # In outcomes visited. A larger product gets fewer rounds.
_FINISHES = 3
_WAITS = 2
_MIXED = 6  # So many of the policies that exceed a bound are tried in part.


class Aim(NamedTuple):
    """What a policy is chosen for: a reward for each choice, and its discount."""

    reward: Floats
    gamma: float


class _Reference(NamedTuple):
    """A policy, the states where it hands over to the last level, and its (rules, states) risks."""

    choice: Indices
    stops: Mask
    level: Floats


def aims_of(risks: RuleRisks) -> list[Aim]:
    """Return safe success with time to spare, and then the reward in haste."""
    product = risks.product
    table = product.table
    horizon = risks.policies[0].horizon
    everything = np.ones_like(risks.banned)
    hits = np.logical_or.reduce([rule.hits for rule in risks.rules])

    def mean(amounts: Floats) -> Floats:
        payoff = Payoff(amounts, hits, 0.0)
        return process_of(product.mdp, product.event, payoff, everything, product.start, 0).reward

    patient = reward = mean(table.reward.ravel())
    if table.spec.task:
        patient = mean((table.success.ravel() & ~hits).astype(np.float64))
        patient = patient + target_of(table.spec).progress(product, horizon)
    return [Aim(patient, 1 - _HASTE / horizon), Aim(reward, 1 - min(4 / horizon, 0.5))]


def priced_policy(
    risks: RuleRisks, aim: Aim, regrets: Floats, prices: Floats
) -> tuple[Indices, float]:
    """Return the best policy with a price on each rule's regret, and the value at stake."""
    pay = aim.reward - prices @ regrets - _BANNED * risks.banned
    process = stepped_world(risks.first).paying(pay).from_everywhere()
    values = finite_values(process, risks.policies[0].horizon + 1, aim.gamma, floor=NEGLIGIBLE)
    worth = choice_values(process, aim.gamma * values)
    first = process.mdp.first_choice
    best = np.maximum.reduceat(worth, first[:-1]).repeat(np.diff(first))
    # Among equally good choices, as where the task is out of reach, take the safest.
    safety = np.where(worth >= best - 1e-12 * abs(best), -(1 / risks.scales) @ regrets, -np.inf)
    stake = abs(risks.first.mean_at_start(values)) or float(abs(values).max())
    return greedy_choices(process.mdp, safety), stake


def joint_budgets(risks: RuleRisks, cautious: Cautious) -> Iterator[Floats]:
    """Yield tables of budgets, (rules, states, levels), none of which falls as the level rises.

    The first is the usual one. The others matter where a bound bars the best policy.
    """
    search = _Search(risks, cautious)
    patient, hasty = aims_of(risks)
    riskier = search.add_within_bounds(patient)
    search.add_within_bounds(hasty)
    usual = search.references
    yield search.budgets(usual, riskier[:1], [patient, hasty])
    for choice in riskier:
        for references in search.ways_to_wait(usual, choice, patient):
            yield search.budgets(references, [choice], [patient, hasty])


class _Search:
    """Adds to `references`, each of which is at least as high as the last."""

    def __init__(self, risks: RuleRisks, cautious: Cautious) -> None:
        self._risks = risks
        self._graph = Graph(risks.first)
        self._nowhere = np.zeros(len(cautious.choice), np.bool_)
        self._regrets = risks.regrets(cautious.risks)
        self._horizon = risks.policies[0].horizon
        work = self._horizon * (len(risks.first.mdp.successor) + 1)
        self._rounds = min(_ROUNDS, max(_SEARCH_WORK // work, 4))
        self.references = [_Reference(cautious.choice, self._nowhere, cautious.risks)]

    def budgets(self, within: list[_Reference], riskier: list[Indices], aims: list[Aim]) -> Floats:
        """Return the budgets of references `within` the bounds, and of what caution may earn."""
        self.references = list(within)
        free = np.zeros(len(self._regrets))
        best = [priced_policy(self._risks, aim, self._regrets, free)[0] for aim in aims]
        for choice in *riskier, *best:
            self._add(self._above_last(choice, self._nowhere))
        return _spread(self._risks, [each.level for each in self.references], len(within))

    def ways_to_wait(
        self, usual: list[_Reference], choice: Indices, aim: Aim
    ) -> Iterator[list[_Reference]]:
        """Yield references of which the last follows `choice` from all but a few states.

        Its blends with the whole of `choice` differ mainly in those states. There the agent can
        spend its budget on waiting for chance to carry it past them, which stands in for a coin.
        """
        for below in [usual[:1], usual[:2]][: len(usual)]:
            self.references = list(below)
            at_starts = self._above_last(choice, self._risks.first.start > 0)
            for mixture in [at_starts, *islice(self._mixtures(choice, aim), _WAITS)]:
                self.references = list(below)
                if self._excess(mixture).max() <= 0:
                    self._add(mixture)
                    yield self.references

    def add_within_bounds(self, aim: Aim) -> list[Indices]:
        """Add the best policy within the bounds and what fits of riskier ones; return those."""
        tried = list(self._priced(aim))
        within = [each for each in tried if self._excess(each).max() <= 0]
        beyond = [each for each in tried if self._excess(each).max() > 0]
        beyond.sort(key=lambda each: self._excess(each).max())
        # From the nearest to the boldest, which may be the only one that does the task.
        picked = np.unique(np.linspace(0, len(beyond) - 1, min(_MIXED, len(beyond)), dtype=int))
        riskier = [beyond[at].choice for at in picked]
        before = list(self.references)
        self._add_best_of(within, aim)
        self._add_mixtures(riskier, aim)
        if not riskier or not within:
            return riskier
        # Policies that part ways before any chance event cannot be mixed. The cautious one differs
        # from the riskier ones in more states, so it may mix better.
        with_safer = self.references
        worth = self._worth(with_safer, aim)
        self.references = before
        self._add_mixtures(riskier, aim)
        if self._worth(self.references, aim) <= worth:
            self.references = with_safer
        return riskier

    def _priced(self, aim: Aim) -> Iterator[_Reference]:
        """Yield the policies met as each price closes in on the least that keeps its bound."""
        risks = self._risks
        choice, stake = priced_policy(risks, aim, self._regrets, np.zeros(len(risks.rules)))
        best = self._above_last(choice, self._nowhere)
        yield best
        if self._excess(best).max() <= 0:
            return
        met = {choice.tobytes(): best}
        exponents = np.zeros(len(risks.rules))
        strides = np.ones(len(risks.rules))
        directions = np.zeros(len(risks.rules))
        for _ in range(self._rounds):
            choice = priced_policy(risks, aim, self._regrets, stake * 10**exponents)[0]
            key = choice.tobytes()
            if key not in met:
                met[key] = self._above_last(choice, self._nowhere)
                yield met[key]
            wanted = np.where(self._excess(met[key]) > 0, 1.0, -1.0)
            # A price that turns has passed its mark. But the other prices move that mark, so a
            # stride that keeps its direction grows again.
            strides = np.minimum(strides * np.where(wanted == -directions, 0.5, 1.2), 1.0)
            directions = wanted
            exponents = np.clip(exponents + directions * strides, -4, 8)

    def _add_mixtures(self, riskier: list[Indices], aim: Aim) -> None:
        # What one mixture leaves of one rule's bound, a second may spend.
        for _ in range(2):
            mixtures = [each for choice in riskier for each in self._mixtures(choice, aim)]
            if not self._add_best_of(mixtures, aim):
                return

    def _add_best_of(self, candidates: list[_Reference], aim: Aim) -> bool:
        """Add the candidate that is worth most, if it is a gain; return whether it is."""
        worths = [self._worth([*self.references, each], aim) for each in candidates]
        now = self._worth(self.references, aim)
        if not worths or max(worths) <= now + 1e-6 * abs(now):
            return False
        self._add(candidates[int(np.argmax(worths))])
        return True

    def _add(self, reference: _Reference) -> None:
        choice, stops, level = reference
        risks = self._risks
        raised = []
        for policies, risk, bound in zip(risks.policies, level, risks.bounds, strict=True):
            # The margin must also cover the rounding of a slack, which is of the bound's size.
            growth = policies.total(choice, stops | (risk == 0), risk + bound)
            raised.append(risk + _MARGIN * growth)
        level = np.clip(raised, self.references[-1].level, 1.0)
        self.references.append(_Reference(choice, stops, level))

    def _excess(self, reference: _Reference) -> Floats:
        """Return by what share of its bound each rule's risk is too high."""
        risks = self._risks
        excess = risks.at_start(reference.level) - risks.bounds * (1 - 1e-6)
        shares: Floats = excess / risks.scales
        return shares

    def _worth(self, references: list[_Reference], aim: Aim) -> float:
        return self._risks.first.mean_at_start(self._values(references, aim))

    def _values(self, references: list[_Reference], aim: Aim) -> Floats:
        """Return about what the last reference earns, as each hands over to the one before."""
        process = stepped_world(self._risks.first).paying(aim.reward).from_everywhere()
        whole = max(at for at, each in enumerate(references) if not each.stops.any())
        values = np.zeros(process.n_states)
        for choice, stops, _ in references[whole:]:
            if not stops.all():
                usable = self._graph.marking(choice)
                chain = quotient(process, numbered(~stops), usable, values).process
                values[~stops] = finite_values(chain.from_everywhere(), self._horizon, aim.gamma)
        return values

    def _above_last(self, choice: Indices, stops: Mask) -> _Reference:
        """Return about the least level, no lower than the last, to allow `choice` until `stops`."""
        risks = self._risks
        level = []
        lasts = self.references[-1].level
        for process, policies, last in zip(risks.each, risks.policies, lasts, strict=True):
            # Where the policy needs less than the last level gives, its budget is that level's.
            # This is optimal stopping, solved by policy iteration for each rule by itself.
            risk = policies.risk(choice, stops, last)
            held = (risk < last) & ~stops
            while held.any():
                risk = policies.risk(choice, stops | held, last)
                rises = held & (choice_values(process, risk)[choice] > last)
                if not rises.any():
                    break
                held &= ~rises
                if not held.any():
                    risk = policies.risk(choice, stops, last)
            level.append(risk)
        return _Reference(choice, stops, np.array(level))

    def _mixtures(self, choice: Indices, aim: Aim) -> Iterator[_Reference]:
        """Yield ways for `choice` to hand over in enough states to keep the bounds.

        States are added greedily, by the risk that they save for the worth that they lose. In each
        round, a few that might be enough by themselves are tried as the last.
        """
        risks = self._risks
        last = self.references[-1].level
        after_turning = self._values(self.references, aim)
        mixture = self._above_last(choice, self._nowhere)
        for _ in range(self._rounds):
            excess = np.maximum(self._excess(mixture), 0.0)
            if not excess.any():
                yield mixture
                return
            turns = mixture.stops
            # Visits overstate what turning saves, so a batch within the excess never overshoots.
            visits = risks.policies[int(excess.argmax())].visits(choice, turns) * ~turns
            savings = visits * np.maximum(mixture.level - last, 0.0) / risks.scales[:, None]
            gain = np.minimum(savings, excess[:, None]).sum(axis=0)
            loss = visits * (self._values([*self.references, mixture], aim) - after_turning)
            useful = np.flatnonzero(gain > 1e-3 * gain.max())
            order = useful[np.argsort(loss[useful] / gain[useful], kind="stable")]
            is_enough = (savings[:, order] >= excess[:, None]).all(axis=0)
            for state in order[is_enough][:_FINISHES]:
                finished = self._above_last(choice, _with(turns, state))
                if self._excess(finished).max() <= 0:
                    yield finished
                    break
                is_enough[order == state] = False
            small = order[~is_enough]
            if not len(small):
                return
            count = max(np.count_nonzero(np.cumsum(gain[small]) <= excess.sum() / 2), 1)
            mixture = self._above_last(choice, _with(turns, small[:count]))


def _with(states: Mask, more: Any) -> Mask:
    found = states.copy()
    found[more] = True
    return found


def _spread(risks: RuleRisks, references: list[Floats], n_within: int) -> Floats:
    """Return the references with blends and slack, of which the first `n_within` keep the bounds.

    Adding the same slack in every state keeps a policy allowed, so the slack is kept until spent.
    """
    safer = references[n_within - 1]
    riskier = references[n_within]
    unspent = np.maximum(risks.bounds * (1 - 1e-9) - risks.at_start(safer), 0.0)
    rise = risks.at_start(riskier) - risks.at_start(safer)
    # An episode starts as near to the next reference as every bound permits.
    share = (unspent[rise > 0] / rise[rise > 0]).min(initial=1.0)
    blend = safer + share * (riskier - safer)
    slack = np.maximum(unspent - share * rise, 0.0)[:, None]
    knots = references[:n_within] + [level + slack for level in (blend, *references[n_within:])]
    knots.append(knots[-1] + _MOST_SLACK * risks.bounds[:, None])
    # A knot's height is the share of the bounds that it takes at the start, summed over the rules.
    heights = np.array([(risks.at_start(knot) / risks.scales).sum() for knot in knots])
    first = heights[n_within]
    n_below = N_LEVELS - len(knots) - _LEVELS_ABOVE
    below = np.linspace(heights[0], first, n_below + 2)[1:-1]
    above = first + np.geomspace(0.05, _MOST_SLACK, _LEVELS_ABOVE)
    # A place of 2.25 is the third knot, moved a quarter of the way to the fourth.
    places = np.interp([*below, *above], heights, np.arange(len(knots)))
    budgets = np.empty((*slack.shape[:1], risks.product.n_states, N_LEVELS))
    for level, place in enumerate(np.sort([*places, *range(len(knots))])):
        low = int(place)
        high = min(low + 1, len(knots) - 1)
        budgets[..., level] = knots[low] + (place - low) * (knots[high] - knots[low])
    return np.maximum.accumulate(np.minimum(budgets, 1.0, out=budgets), axis=2, out=budgets)
