"""Targets: what a query is about. Each puts a product into the form that solvers take.

A target is a sum of rewards or of costs, a violation, or success. What counts as success depends
on the task, and `target_of` tells: completing it, or being accepted for ever. A probability is the
expected sum of a reward of 1 that is paid as the run stops.

`weights` has an entry for each choice: a Boolean mask of those that may be made, or a policy's
probabilities. `beyond` is paid for all that would follow where a counter leaves the range tracked.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from ruleward._arrays import Array, Floats, Mask
from ruleward._errors import InputError
from ruleward._product.acceptance import accepting_components
from ruleward._product.product import Product
from ruleward._product.target_words import OF_ACCEPTANCE, OF_COMPLETION, Words
from ruleward._solvers.system import Payoff, System, system_of
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.specification import Specification


class Target(ABC):
    """What a query is about."""

    @abstractmethod
    def system(self, product: Product, weights: Array, beyond: float = 0.0) -> System:
        """Return the system whose expected sum of rewards is the figure."""


@dataclass(frozen=True)
class Total(Target):
    """The sum of what the agent is paid, or of what its steps cost."""

    quantity: Literal["reward", "cost"] = "reward"

    def system(self, product: Product, weights: Array, beyond: float = 0.0) -> System:
        """Return the system that pays that quantity."""
        pay = getattr(product.table, self.quantity).flatten()
        payoff = Payoff(pay, np.zeros(len(pay), np.bool_), beyond)
        return system_of(product.mdp, product.event, payoff, weights, product.start, 0.0)


@dataclass(frozen=True)
class Violation(Target):
    """A violation of one `rule`, or of any."""

    rule: RuleMemory | None = None

    def system(self, product: Product, weights: Array, beyond: float = 0.0) -> System:
        """Return the system that pays 1, and stops, at the first violation."""
        table = product.table
        violated = table.violated
        if self.rule:
            violated = table.violated_by(self.rule)
        at_start = table.violated_at_start(self.rule)
        start = np.where(at_start, 0.0, product.start)
        already = float(product.start[at_start].sum())
        payoff = _paying_one(violated, violated, beyond)
        return system_of(product.mdp, product.event, payoff, weights, start, already)


@dataclass(frozen=True)
class Success(Target):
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
    def horizon(self, time_limit: int | None) -> int | None:
        """Return the steps that probabilities are about, or None if they are about all time."""

    @abstractmethod
    def settled(self, system: System, product: Product, weights: Array, reward: float) -> System:
        """Return `system` with a run ending, for `reward`, once success can be made certain.

        `system` has the states of the product, and the choices that `weights` leave.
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

    def system(self, product: Product, weights: Array, beyond: float = 0.0) -> System:
        """Return the system that pays 1, and stops, once success is certain."""
        table = product.table
        start = product.start
        payoff = _paying_one(table.success, table.success, beyond)
        if self.safe:  # A violation stops the run too, and pays nothing.
            start = np.where(table.violated_at_start(), 0.0, start)
            hits = table.success & ~table.violated
            payoff = _paying_one(hits, table.success | table.violated, beyond)
        system = system_of(product.mdp, product.event, payoff, weights, start, 0.0)
        return self.settled(system, product, weights, 1.0)


class Completion(Success):
    """The task's machine reaches DONE within the episode."""

    words = OF_COMPLETION
    shown_by_samples = True
    judged_by_return = True

    def horizon(self, time_limit: int | None) -> int | None:
        """Return the time limit."""
        return time_limit

    def settled(self, system: System, product: Product, weights: Array, reward: float) -> System:
        """Return `system`: the step that completes the task already ends the run."""
        return system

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

    def horizon(self, time_limit: int | None) -> int | None:
        """Return None: a time limit only cuts training into episodes."""
        return None

    def settled(self, system: System, product: Product, weights: Array, reward: float) -> System:
        """Return `system` with a run ending once it is in an accepting end component."""
        return accepting_components(product, weights, safe=self.safe).settled(system, reward)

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
