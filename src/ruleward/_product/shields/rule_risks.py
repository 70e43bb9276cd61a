"""The risks of several rules that each have a bound, and one cautious policy for them all.

The product is the one in which a violated rule starts again. Up to its first violation each rule
runs there as it really does, whatever befalls the others. So a rule's risk is that of a process
which stops at that rule's violation alone.

The safest policies of two rules may differ, and two shields laid over each other may leave no
action. So a joint shield is built on one *cautious* policy, whose actions it always allows.

In a set of worlds, each rule's risk is that of the world which is worst for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._product.product import Product
from ruleward._product.shields.budget import next_levels, start_risks
from ruleward._product.shields.policy_values import LONG_EPISODE, Policies
from ruleward._product.shields.riskier_worlds import riskier_world, stepped_world
from ruleward._product.shields.worst_world import Violations, worst_risks
from ruleward._solvers.bounds import NEGLIGIBLE, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import choice_values, greedy_choices
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.reachability import certain_states
from ruleward._solvers.transient import good_policy

_MARGINS = (1e-13, 1e-11, 1e-8, 1e-5)  # For each expected step, so that rounding fails no proof.
_TOLL = 1e-9  # On each step, or the safest policy may wait until its margin swamps its risk.
_WEIGHINGS = 10
_ZERO = 1e-3  # In a search, a bound of 0 weighs like this share of the least other bound.


class Guarded(NamedTuple):
    """One rule in a product.

    Attributes:
        hits: (events,). Which of the product's events violate it.
        at_start: (starts,). Which starts do.
        bound: The bound on its risk.
    """

    hits: Mask
    at_start: Mask
    bound: float


class Cautious(NamedTuple):
    """A policy, with its risk for each rule.

    Attributes:
        choice: (states,). The policy.
        risks: (rules, states). From each state.
        at_start: (rules,). Of a whole episode.
    """

    choice: Indices
    risks: Floats
    at_start: Floats


class RuleRisks:
    """The processes of some rules. What is found here guides a search, and promises nothing.

    Args:
        product: The product of the `restarting` specification.
        rules: The rules.
        steps: The time limit.

    Attributes:
        bounds: (rules,).
        scales: (rules,). The bounds, with a small number in place of 0, to divide by.
        each: For each rule, the process that pays 1, and stops, at its first violation.
        first: The process that does so at the first violation of any of them.
        policies: For each rule, what evaluates a policy's risk.
        banned: (choices,). Those that needlessly endanger a rule whose bound is 0.
    """

    def __init__(self, product: Product, rules: Sequence[Guarded], steps: int | None) -> None:
        self.product = product
        self.rules = rules
        self.steps = steps
        self.bounds = np.array([rule.bound for rule in rules])
        least = self.bounds[self.bounds > 0].min(initial=1.0)
        self.scales = np.maximum(self.bounds, max(_ZERO * least, NEGLIGIBLE))
        everything = np.ones(product.mdp.n_choices, np.bool_)
        self.each = [self.process([rule], everything) for rule in rules]
        self.first = self.process(rules, everything)
        self.policies = [Policies(risks, steps or LONG_EPISODE) for risks in self.each]
        self.banned = ~everything
        strict = [rule for rule in rules if rule.bound == 0]
        if strict:
            safe, keeping = _safe_for_ever(self.process(strict, everything))
            self.banned = safe[product.mdp.choice_states()] & ~keeping

    def process(self, rules: Sequence[Guarded], allowed: Mask) -> DecisionProcess:
        """Return the process that pays 1, and stops, at the first violation of one of `rules`."""
        hits = np.logical_or.reduce([rule.hits for rule in rules])
        at_start = np.logical_or.reduce([rule.at_start for rule in rules])
        return worst_risks(self.product, allowed, Violations(hits, at_start))

    def at_start(self, level: Floats) -> Floats:
        """Return each rule's risk in a whole episode, given its risks as (rules, states)."""
        pairs = zip(self.each, level, strict=True)
        return np.array([start_risks(risks, own[:, None])[0] for risks, own in pairs])

    def regrets(self, level: Floats) -> Floats:
        """Return what each choice adds to the risks of `level`, as (rules, choices)."""
        owner = self.product.mdp.choice_states()
        pairs = zip(self.each, level, strict=True)
        added = [choice_values(risks, own) - own[owner] for risks, own in pairs]
        return np.array(added).clip(min=0.0)

    def cautious(self, steps: int | None) -> Cautious:
        """Return the policy found whose risks over `steps`, or for ever, best fit the bounds.

        Each round minimises a weighted sum of the risks, and then adds weight to the rules that
        have used the largest share of their bounds.
        """
        weights = 1 / self.scales
        later = np.zeros((len(self.rules), self.product.n_states))
        found = []
        for done in range(_WEIGHINGS):
            choice = self._least_weighted(weights / weights.max(), later, steps)
            policy = self._evaluated(choice, steps)
            found.append(policy)
            shares = policy.at_start / self.scales
            # Only from the second round on is it known what follows another rule's violation.
            if done and (policy.at_start <= self.bounds / 2).all():
                break
            weights[shares.argmax()] *= 1 + 8 / (1 + done)
            later = policy.risks
        return min(reversed(found), key=self._misfit)

    def _misfit(self, policy: Cautious) -> tuple[bool, float]:
        exceeds = bool((policy.at_start > self.bounds).any())
        return exceeds, float((policy.at_start / self.scales).max())

    def _least_weighted(self, weights: Floats, later: Floats, steps: int | None) -> Indices:
        """Return the policy of least weighted risk, if the risks after a violation are `later`."""
        # In a set of worlds, this answers the one that is worst for those risks together.
        together = weights @ later / weights.sum()
        first = riskier_world(self.first, stepped_world(self.first), together)
        cost = np.zeros(first.mdp.n_choices)
        for weight, risks, own in zip(weights, self.each, later, strict=True):
            harmless = choice_values(first, own) - first.reward
            cost += weight * np.maximum(choice_values(risks, own) - harmless, 0.0)
        cost[first.reward == 0] = 0.0  # Whatever is there is rounding's.
        safe, keeping = _safe_for_ever(first)
        choice = greedy_choices(first.mdp, keeping.astype(np.float64))
        if safe.all():
            return choice
        # Outside the safe states every run ends, as the solver requires.
        rest, origin = quotient(first.from_everywhere(), numbered(~safe), ~self.banned)
        if steps:
            rest = rest.paying(-cost[origin])
            values = finite_values(rest, self.policies[0].horizon, floor=NEGLIGIBLE)
            best = greedy_choices(rest.mdp, choice_values(rest, values))
        else:
            toll = _TOLL * weights.min() * self.scales.max()
            best = good_policy(rest.paying(-cost[origin] - toll), Precision.of_probability(1e-10))
        choice[~safe] = origin[best]
        return choice

    def _evaluated(self, choice: Indices, steps: int | None) -> Cautious:
        if steps:
            only = np.zeros_like(self.banned)
            only[choice] = True
            chains = [self.process([rule], only).from_everywhere() for rule in self.rules]
            level = np.array([finite_values(each, steps, floor=NEGLIGIBLE) for each in chains])
        else:
            pairs = zip(self.each, self.policies, strict=True)
            level = np.array([_sustained(risks, policies, choice) for risks, policies in pairs])
        return Cautious(choice, level, self.at_start(level))


def _safe_for_ever(risks: DecisionProcess) -> tuple[Mask, Mask]:
    """Return the states from which no risk need ever be run, and the choices that keep to them."""
    safe = certain_states(risks, Graph(risks), least=True)[0]
    return safe, choice_values(risks, (~safe).astype(np.float64)) == 0


def _sustained(risks: DecisionProcess, policies: Policies, choice: Indices) -> Floats:
    """Return about the least budgets at which the proof lets `choice` be followed for ever."""
    risk = policies.risk(choice, np.zeros(len(choice), np.bool_), np.zeros(len(choice)))
    growth = policies.total(choice, risk == 0, risk)
    for margin in _MARGINS:
        level = np.minimum(risk + margin * growth, 1.0)
        if (next_levels(risks, level[:, None])[choice, 0] >= 0).all():
            return level
    return (risk > 0).astype(np.float64)
