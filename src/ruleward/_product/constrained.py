"""A Problem as a constrained MDP: the return of one episode against its risk or its cost."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Mask
from ruleward._errors import InputError, NotExactError
from ruleward._limits import limits
from ruleward._product.extremes import Extreme, Opening, n_draw_states, process_in, without_draws
from ruleward._product.problem import Problem
from ruleward._product.product import Product
from ruleward._product.queries import Target
from ruleward._product.targets import Total, Violation, target_of
from ruleward._solvers.bounds import NEGLIGIBLE, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.guaranteed import Case, GuaranteedTradeoff, discounted_by_time
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.occupancy import occupancy
from ruleward._solvers.payoff import Payoff
from ruleward._solvers.priced import best_at_each_price, best_ever, best_within_time
from ruleward._solvers.tradeoff import Mixture, Tradeoff
from ruleward._spec.memories.first_violation import FirstViolation


class ConstrainedMDP(NamedTuple):
    """A product, its allowed choices, and two processes that have just those choices.

    In a set of worlds those are at their worst, and `best` gives the two at their best.
    """

    product: Product
    allowed: Mask
    rewards: DecisionProcess
    costs: DecisionProcess
    best: Case | None = None

    def tradeoff(self, gamma: float, steps: int | None, tolerance: float, name: str) -> Tradeoff:
        """Return the search for the best return at each bound, which the user calls `name`."""
        processes = self.rewards, self.costs
        if steps is None and self.best:
            raise NotExactError(
                f"In a set of worlds, the best within {name} needs a time limit, and a task that "
                "ends. Pass max_steps, or give make_env a max_risk and solve under that shield."
            )
        if steps is None:
            precision = Precision(tolerance / 8)
            return Tradeoff(partial(best_ever, *processes, precision=precision), tolerance, name)
        if steps > limits.episode_steps:
            cause = "A constrained optimum is worked out for every step of an episode"
            raise limits.error("episode_steps", cause, "Lower max_steps")
        clocked = self.product.spec.clock is not None
        if self.best:
            worst = Case(*processes)
            best = self.best
            draws = int(self.rewards.n_states > self.product.n_states)  # The step of the start.
            if gamma < 1:
                assert clocked, "Only a clock can tell a step's discount."
                worst = worst._replace(rewards=discounted_by_time(worst.rewards, gamma, draws))
                best = best._replace(rewards=discounted_by_time(best.rewards, gamma, draws))
            return GuaranteedTradeoff(worst, best, steps + draws, tolerance, name, clocked=clocked)
        best_at = partial(best_within_time, *processes, gamma=gamma, steps=steps, clocked=clocked)
        at_each = partial(best_at_each_price, *processes, gamma=gamma, steps=steps, clocked=clocked)
        return Tradeoff(best_at, tolerance, name, at_each)

    def probabilities(self, mixture: Mixture) -> Floats:
        """Return a mixture as one random policy, (states, actions). States must show the time.

        In each state, each of the two policies is weighted by its chance of being there. That
        gives the mixture's occupancy, and so its return and its cost (Derman and Strauch 1966).
        Of a set of worlds, that is only so in the one that is stepped.
        """
        _, safer, riskier, share = mixture
        stepped = self.rewards._replace(nature=None)
        there = (1 - share) * occupancy(stepped, None, safer.choice)
        bold = share * occupancy(stepped, None, riskier.choice)
        bold = np.divide(bold, bold + there, out=np.zeros_like(bold), where=bold > 0)
        bold = bold[-self.product.n_states :]  # Any others only draw the start.
        weights = np.zeros(len(self.allowed))
        original = np.flatnonzero(self.allowed)
        weights[original[without_draws(self.product, safer.choice)]] += 1 - bold
        weights[original[without_draws(self.product, riskier.choice)]] += bold
        return self.product.by_action(weights)


def against_cost(problem: Problem, gamma: float) -> ConstrainedMDP:
    """Return the rewards against the costs."""
    cost = problem.spec.cost
    if cost and cost.function and problem.world.model.has_unknowns:
        raise InputError(
            "Nothing bounds what a cost function gives on a step that the logs never showed. "
            "Give the cost as a dict, or give Model.from_episodes a support and a start."
        )
    product, allowed = _whole_product(problem)

    def costs(*, lowest: bool) -> DecisionProcess:
        extreme = _extreme(Total("cost"), problem, product, lowest=lowest)
        return Total("cost").process(product, allowed, extreme=extreme)

    return _paired(problem, product, allowed, Total(gamma=gamma), costs)


def against_risk(problem: Problem, gamma: float) -> ConstrainedMDP:
    """Return the rewards against a cost of 1 at the first violation. Rewards go on after it."""
    flags = [FirstViolation(rule) for rule in problem.spec.rules if rule.can_recover]
    product, allowed = _whole_product(problem.adding(flags) if flags else problem)
    spec = product.spec
    violated = product.table.violated.ravel()
    by_config = [
        bool(spec.violated_rules(config))
        or any(flag.recalls_violation(spec.state_of(flag, config)) for flag in flags)
        for config in product.configs
    ]
    already = np.array(by_config)[product.config]
    at_start = already[: len(product.start)]
    opening = Opening(at_start, np.zeros_like(at_start))
    payoff = Payoff(violated.astype(np.float64), np.zeros_like(violated), 0.0)

    def risks(*, lowest: bool) -> DecisionProcess:
        extreme = _extreme(Violation(), problem, product, lowest=lowest)
        process = process_in(product, payoff, allowed, extreme, opening)
        repeated = np.pad(already, (n_draw_states(product), 0))[process.mdp.choice_states()]
        return process.unpaid(repeated)

    return _paired(problem, product, allowed, Total(gamma=gamma), risks)


def safe_success_tradeoff(problem: Problem, tolerance: float) -> Tradeoff:
    """Return the search for the best safe success at each bound on risk."""
    product, allowed = _whole_product(problem)
    # A task's end ends the episode, so both processes stop at the same outcomes.
    success = target_of(problem.spec).safely()

    def risks(*, lowest: bool) -> DecisionProcess:
        extreme = _extreme(Violation(), problem, product, lowest=lowest)
        process = Violation().process(product, allowed, extreme=extreme)
        # Once safe success can be made certain, no more risk need be run.
        return success.settled(process, product, allowed, 0.0)

    found = _paired(problem, product, allowed, success, risks)
    return found.tradeoff(1.0, problem.judged_steps, tolerance, "max_risk")


def _paired(
    problem: Problem,
    product: Product,
    allowed: Mask,
    aim: Target,
    costs: Callable[..., DecisionProcess],
) -> ConstrainedMDP:
    """Return the `aim` against the `costs`, which takes whether nature makes them `lowest`."""

    def case(*, worst: bool) -> Case:
        extreme = _extreme(aim, problem, product, lowest=worst)
        if extreme:  # A search discounts by the time, which the draw of a start does not use up.
            extreme = extreme._replace(discount=1.0)
        return Case(aim.process(product, allowed, extreme=extreme), costs(lowest=not worst))

    best = None
    if product.uncertainty is not None:
        best = case(worst=False)
    return ConstrainedMDP(product, allowed, *case(worst=True), best)


def _extreme(target: Target, problem: Problem, product: Product, *, lowest: bool) -> Extreme | None:
    if product.uncertainty is None:
        return None
    return target.extreme(product, problem.judged_steps, lowest=lowest)


def check_horizon(problem: Problem, gamma: float) -> None:
    """Refuse a discount with no time limit. The best policy would then need an endless clock."""
    if problem.time_limit is None and gamma < 1:
        raise InputError(
            "A constrained optimum needs a time limit, or else gamma 1. Pass max_steps."
        )


def _whole_product(problem: Problem) -> tuple[Product, Mask]:
    """Return a product beyond whose counters no episode can get, and its allowed choices."""
    for product in problem.folded.products:
        allowed = problem.allowed(product)
        steps = problem.time_limit
        if not product.truncated:
            break
        nothing = np.zeros(product.table.reward.size)
        payoff = Payoff(nothing, nothing > 0, 1.0)
        leaving = process_in(product, payoff, allowed, None)
        # The floor lets every listed outcome happen, even one that the stepped world never takes.
        if steps and not leaving.figure(finite_values(leaving, steps, floor=NEGLIGIBLE) > 0):
            break
    return product, allowed
