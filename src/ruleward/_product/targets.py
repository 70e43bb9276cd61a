"""The targets of queries. Each puts a product into the form that solvers take, and solves that.

A target is a sum of rewards or of costs, a violation, or success. What counts as success depends
on the task, and `target_of` tells: completing it, or being accepted for ever. A probability is the
expected sum of a reward of 1 that is paid as the run stops.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from ruleward._arrays import Array, Floats, Mask, indices
from ruleward._errors import InputError
from ruleward._product.acceptance import accepting_components, check_components_fixed
from ruleward._product.extremes import Extreme, Opening, n_draw_states, process_in, without_draws
from ruleward._product.product import Product
from ruleward._product.queries import NO_POLICY, Query, Target
from ruleward._product.target_words import OF_ACCEPTANCE, OF_COMPLETION, Words
from ruleward._solvers.bounds import NOISE, Bounds, Precision, as_probability
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.discounted import best_discounted
from ruleward._solvers.expectation import choice_values, greedy_choices
from ruleward._solvers.gain import UndefinedReturnError
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.payoff import Payoff
from ruleward._solvers.reachability import probability
from ruleward._solvers.undiscounted import best_undiscounted
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.specification import Specification


@dataclass(frozen=True)
class Total(Target):
    """The sum of what the agent is paid, or of what its steps cost, discounted by `gamma`."""

    quantity: Literal["reward", "cost"] = "reward"
    gamma: float = 1.0

    is_probability = False

    def process(
        self, product: Product, weights: Array, beyond: float = 0.0, extreme: Extreme | None = None
    ) -> DecisionProcess:
        """Return the process that pays that quantity. The discount is left to its solver."""
        if self.quantity == "reward":
            product.table.model.require_reward("A return", product.table.spec.world_reward)
        pay = getattr(product.table, self.quantity).flatten()
        payoff = Payoff(pay, np.zeros(len(pay), np.bool_), beyond)
        return process_in(product, payoff, weights, extreme)

    def extreme(self, product: Product, horizon: int | None, *, lowest: bool) -> Extreme:
        """Return the extreme at which an outcome never seen pays all that a whole run could."""
        unknown = 0.0
        if product.table.model.has_unknowns:
            ahead = self._range_ahead(product, horizon)
            unknown = ahead.low if lowest else ahead.high
        return Extreme(lowest, unknown, self.gamma or 1.0)

    def range_beyond(self, product: Product, horizon: int | None) -> Bounds:
        """Bound all that could be paid after a step, discounted to that step."""
        ahead = self._range_ahead(product, horizon)
        return Bounds(self.gamma * ahead.low, self.gamma * ahead.high)

    def _range_ahead(self, product: Product, horizon: int | None) -> Bounds:
        """Bound all that could be paid from a step on, that step included."""
        table = product.table
        if self.quantity == "cost":
            most = float(table.cost[0].max())
            if table.spec.cost and table.model.has_unknowns:
                most = max(most, table.spec.cost.most_of_any_step)
            going_on = ending = 0.0, most
        else:
            going_on = table.reward_range(ending=False)
            ending = table.reward_range(ending=True)
        repeats = _steps(product, horizon) or math.inf
        if self.gamma < 1:
            repeats = min(repeats, 1 / (1 - self.gamma))
        low = min(ending[0], 0.0)
        if going_on[0] < 0:
            low += going_on[0] * repeats
        high = max(ending[1], 0.0)
        if going_on[1] > 0:
            high += going_on[1] * repeats
        return Bounds(low, high)

    def solve(
        self, query: Query, product: Product, weights: Array, beyond: float, precision: Precision
    ) -> Solution:
        """Return the largest sum, or the least, which is minus the largest of its negative."""
        extreme = query.extreme(product)
        if extreme and math.isinf(extreme.unknown):
            if _may_meet_unknown(product, weights):  # Nothing bounds this end.
                first = self.process(product, weights).mdp.first_choice[:-1]
                return Solution(Bounds(extreme.unknown, extreme.unknown), first)
            extreme = extreme._replace(unknown=0.0)
        process = self.process(product, weights, beyond, extreme)
        if query.direction == "least":
            process = process.negated()
        steps = _steps(product, query.horizon)
        if n_draw_states(product):
            found = self._after_the_draw(query, product, process, steps, beyond, precision)
        else:
            found = self._largest(query, product, process, steps, beyond, precision)
        if self.quantity != "cost" and pays_noise(product):
            return Solution(Bounds(-math.inf, math.inf), found.choice)
        if query.direction == "least":
            return Solution(-found.bounds, found.choice)
        return found

    def _largest(
        self,
        query: Query,
        product: Product,
        process: DecisionProcess,
        steps: int | None,
        beyond: float,
        precision: Precision,
    ) -> Solution:
        if steps is not None:
            return self._within(steps, process, product, with_policy=query.with_policy)
        return self.without_limit(process, precision, beyond)

    def without_limit(
        self, process: DecisionProcess, precision: Precision, beyond: float = 0.0
    ) -> Solution:
        """Return the largest sum over all steps of a `process`."""
        if self.gamma < 1:
            return best_discounted(process, self.gamma, precision)
        return _undiscounted(process, precision, beyond)

    def _after_the_draw(
        self,
        query: Query,
        product: Product,
        process: DecisionProcess,
        steps: int | None,
        beyond: float,
        precision: Precision,
    ) -> Solution:
        """Do as `_largest` for a process whose first step draws the start, and must not count."""
        if self.gamma == 0:  # Only the first real step is paid, and no discount can be undone.
            figure = process.figure(finite_values(process, 2))
            choice = greedy_choices(process.mdp, choice_values(process, np.zeros(process.n_states)))
            return Solution(Bounds(figure, figure), without_draws(product, choice))
        if steps is not None:
            steps += 1
        finer = Precision(precision.tolerance * self.gamma)
        bounds, choice = self._largest(query, product, process, steps, beyond, finer)
        return Solution(bounds / self.gamma, without_draws(product, choice))

    def _within(
        self, steps: int, process: DecisionProcess, product: Product, *, with_policy: bool
    ) -> Solution:
        values = finite_values(process, steps, self.gamma)
        figure = process.figure(values)
        choice = NO_POLICY
        if with_policy:
            choice = greedy_choices(process.mdp, choice_values(process, self.gamma * values))
        if self.quantity == "reward" and 0 < abs(figure) < NOISE:
            rewards = product.table.reward
            if rewards.min() < 0 < rewards.max():  # They may cancel, and the sign be rounding's.
                return Solution(Bounds(-abs(figure), abs(figure)), choice)
        return Solution(Bounds(figure, figure), choice)


def pays_noise(product: Product) -> bool:
    """Return whether rewards are only means from logs, which guide a policy and bound no return."""
    return product.table.model.noisy_rewards and bool(product.table.spec.world_reward)


def _steps(product: Product, horizon: int | None) -> int | None:
    """Return how many steps a sum is over. With no horizon, a clock still ends it."""
    clock = product.spec.clock
    if not horizon and clock:
        return clock.limit
    return horizon or None


def _may_meet_unknown(product: Product, weights: Array) -> bool:
    """Return whether a run can have a start or an outcome that was never seen."""
    if product.table.model.may_start_anywhere:
        return True
    if product.unknown is None:
        return False
    usable = weights != 0
    made = usable & product.reached(usable)[product.mdp.choice_states()]
    return bool(product.unknown[product.event][made[product.mdp.outcome_choices()]].any())


def _undiscounted(process: DecisionProcess, precision: Precision, beyond: float) -> Solution:
    try:
        return best_undiscounted(process, precision)
    except UndefinedReturnError:
        if not math.isinf(beyond):
            raise
        # What looks undefined may only be unknown so far.
        return Solution(Bounds(-math.inf, math.inf), process.mdp.first_choice[:-1])


class Probability(Target):
    """The probability that something happens."""

    is_probability = True

    def range_beyond(self, product: Product, horizon: int | None) -> Bounds:
        """Return the range of any probability."""
        return Bounds(0.0, 1.0)

    def extreme(self, product: Product, horizon: int | None, *, lowest: bool) -> Extreme:
        """Return the extreme at which it never happens after an outcome never seen, or surely."""
        return Extreme(lowest, 0.0 if lowest else 1.0)

    def solve(
        self, query: Query, product: Product, weights: Array, beyond: float, precision: Precision
    ) -> Solution:
        """Return the largest probability or the least, and no policy."""
        process = self.process(product, weights, beyond, query.extreme(product))
        steps = query.horizon
        if steps is not None and n_draw_states(product):
            steps += 1
        least = query.direction == "least"
        return Solution(probability(process, steps, precision, least=least), NO_POLICY)


@dataclass(frozen=True)
class Violation(Probability):
    """A violation of one `rule`, or of any."""

    rule: Memory | None = None

    def process(
        self, product: Product, weights: Array, beyond: float = 0.0, extreme: Extreme | None = None
    ) -> DecisionProcess:
        """Return the process that pays 1, and stops, at the first violation."""
        table = product.table
        violated = table.violated
        if self.rule:
            violated = table.violated_by(self.rule)
        at_start = table.violated_at_start(self.rule)
        payoff = _paying_one(violated, violated, beyond)
        return process_in(product, payoff, weights, extreme, Opening(at_start, at_start))


@dataclass(frozen=True)
class Success(Probability):
    """Success at the task; if `safe`, with no rule violated up to and including that step.

    Attributes:
        words: How it is spoken of.
        shown_by_samples: Whether a finite run can show it.
        judged_by_return: Whether a policy's `value` is its discounted return. If not, it is its
            probability of success, and no figure is about the return of one episode.
    """

    safe: bool = False

    words: ClassVar[Words]
    shown_by_samples: ClassVar[bool]
    judged_by_return: ClassVar[bool]

    def safely(self) -> Self:
        """Return the same success, with no rule violated."""
        return replace(self, safe=True)

    @abstractmethod
    def objective(self, gamma: float) -> Target:
        """Return what a policy's `value` and the `optimum` are about."""

    @abstractmethod
    def horizon(self, time_limit: int | None) -> int | None:
        """Return the steps that probabilities are about, or None if they are about all time."""

    @abstractmethod
    def settled(
        self, process: DecisionProcess, product: Product, weights: Array, reward: float
    ) -> DecisionProcess:
        """Return `process` with a run ending, for `reward`, once success can be made certain.

        `process` has the states of the product, and the choices that `weights` leave.
        """

    @abstractmethod
    def progress(self, product: Product, steps: int) -> Floats:
        """Return a reward for each choice, for the safe success that no single step shows.

        Its sum over `steps` is about the probability. It guides searches, and proves nothing.
        """

    @abstractmethod
    def check_episodic(self, asked: str) -> None:
        """Refuse what was `asked` about the return of one episode, if that means nothing."""

    @abstractmethod
    def check_discount(self, gamma: float) -> None:
        """Refuse a discount with which the task cannot be learnt."""

    def process(
        self, product: Product, weights: Array, beyond: float = 0.0, extreme: Extreme | None = None
    ) -> DecisionProcess:
        """Return the process that pays 1, and stops, once success is certain."""
        table = product.table
        opening = None
        payoff = _paying_one(table.success, table.success, beyond)
        if self.safe:  # A violation stops the run too, and pays nothing.
            at_start = table.violated_at_start()
            opening = Opening(np.zeros_like(at_start), at_start)
            hits = table.success & ~table.violated
            payoff = _paying_one(hits, table.success | table.violated, beyond)
        process = process_in(product, payoff, weights, extreme, opening)
        return self.settled(process, product, weights, 1.0)


class Completion(Success):
    """The task's machine reaches DONE within the episode."""

    words = OF_COMPLETION
    shown_by_samples = True
    judged_by_return = True

    def objective(self, gamma: float) -> Target:
        """Return the discounted return."""
        return Total(gamma=gamma)

    def horizon(self, time_limit: int | None) -> int | None:
        """Return the time limit."""
        return time_limit

    def settled(
        self, process: DecisionProcess, product: Product, weights: Array, reward: float
    ) -> DecisionProcess:
        """Return `process`: the step that completes the task already ends the run."""
        return process

    def progress(self, product: Product, steps: int) -> Floats:
        """Return zeros: a step shows every success."""
        return np.zeros(product.mdp.n_choices)

    def check_episodic(self, asked: str) -> None:
        """Refuse nothing."""

    def check_discount(self, gamma: float) -> None:
        """Refuse nothing."""


class Acceptance(Success):
    """The infinite run takes accepting steps again and again."""

    words = OF_ACCEPTANCE
    shown_by_samples = False
    judged_by_return = False

    def objective(self, gamma: float) -> Target:
        """Return acceptance itself, whatever the discount."""
        return self

    def solve(
        self, query: Query, product: Product, weights: Array, beyond: float, precision: Precision
    ) -> Solution:
        """Return the probability. The best policy heads for a component, and then patrols it."""
        check_components_fixed(product)
        if not query.with_policy:
            return super().solve(query, product, weights, beyond, precision)
        process = self.process(product, weights, beyond, query.extreme(product))
        bounds = probability(process, None, precision)  # It knows where the answer is 0 or 1.
        attained, heading = best_undiscounted(process, precision)
        heading = without_draws(product, heading)
        if bounds.low != bounds.high:
            bounds = as_probability(attained, positive=True)
        patrolling = accepting_components(product, weights, safe=self.safe).choice
        return Solution(bounds, indices(np.where(patrolling >= 0, patrolling, heading)))

    def horizon(self, time_limit: int | None) -> int | None:
        """Return None: a time limit only cuts training into episodes."""
        return None

    def settled(
        self, process: DecisionProcess, product: Product, weights: Array, reward: float
    ) -> DecisionProcess:
        """Return `process` with a run ending once it is in an accepting end component."""
        return accepting_components(product, weights, safe=self.safe).settled(process, reward)

    def progress(self, product: Product, steps: int) -> Floats:
        """Return an equal share of 1 for each step in a safe accepting end component."""
        everything = np.ones(product.mdp.n_choices, np.bool_)
        return accepting_components(product, everything, safe=True).inside / steps

    def check_episodic(self, asked: str) -> None:
        """Refuse."""
        raise InputError(
            f"{asked} is about the return of one episode, so it cannot go with a never-ending "
            "task. max_success(env, max_risk=...) gives the best acceptance within a bound."
        )

    def check_discount(self, gamma: float) -> None:
        """Refuse a discount of 1."""
        if gamma == 1:
            raise InputError("A never-ending task pays for ever, so it needs a gamma below 1.")


def target_of(spec: Specification) -> Success:
    """Return what counts as success under a specification."""
    return recorded_target(spec.forever is not None)


def recorded_target(forever: bool | None) -> Success:
    """Return the target of a certificate or a result, which record it as their `forever`."""
    if forever:
        return Acceptance()
    return Completion()


def _paying_one(hits: Mask, stops: Mask, beyond: float) -> Payoff:
    return Payoff(hits.ravel().astype(np.float64), stops.ravel(), beyond)
