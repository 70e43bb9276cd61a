"""A product in the explicit DRN format of the model checker Storm, for others to check."""

import decimal
import io
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from ruleward._arrays import Array
from ruleward._envs.bind import bind
from ruleward._envs.binding import Binding
from ruleward._extract.gym.adapting import World
from ruleward._files import PathLike, write_atomically
from ruleward._product.product import Product
from ruleward._product.targets import target_of
from ruleward._verify.policies import PolicyTable

_VERSION = 2

# The absorbing states in which an episode ends, numbered by `success + 2 * violated`. All four are
# written even if none is reached: Storm refuses a label that no state has.
_ENDINGS = ("end", "end {success}", "end violation", "end {success} violation")
_EXACT = decimal.Context(prec=decimal.MAX_PREC)

_Rewards = tuple[tuple[float, ...], ...]
"""For each reward model, what each outcome of a choice pays."""


def export_drn(env: World, path: PathLike, policy: Any = None) -> None:
    """Write the product as an MDP, or under `policy` as a Markov chain, for Storm to read.

    Under a shield, only allowed actions are written. The labels are "success", "violation" and
    "end". A never-ending task has "accepting" in place of "success", and holds of the runs that
    meet that label again and again. The reward models are "reward" and, with a cost, "cost".

    The time limit is no part of the model: the comments that open the file give the properties to
    check, with their bounds. Where there are several starts, one more state draws among them, which
    takes a step.

    Args:
        env: An environment with an exact model.
        path: The file to write.
        policy: Any policy that `verify` takes, or None for all the allowed actions.
    """
    binding = bind(env)
    problem = binding.problem
    problem.world.model.require_exact("export_drn")
    table = None if policy is None else PolicyTable(policy, binding)
    weigh = table or binding.allowed
    product = problem.products.whole("A DRN file")
    export = _Export(binding, product, weigh(product))
    text = io.BytesIO()
    text.write(export.header(table.conditions if table else ()).encode())
    text.writelines(state.encode() for state in export.states())
    write_atomically(path, text.getvalue())


class _Export:
    """The text of one file.

    Its states are the product's under their own numbers, then the accepting copies, the draw among
    several starts, and the endings. Those come last because they loop: Storm's LTL checker fails on
    a model whose last state nothing leads to.

    Acceptance belongs to steps, and DRN labels only states. So an accepting step leads to a copy of
    its successor, which has the label and the same choices.

    Args:
        binding: The environment.
        product: Its whole product.
        weights: (choices,). A mask of those to write, or a policy's probabilities.
    """

    def __init__(self, binding: Binding, product: Product, weights: Array) -> None:
        self._binding = binding
        self._product = product
        self._weights = weights
        self._is_chain = weights.dtype != np.bool_
        self._is_drawn = len(product.start) > 1
        self._target = target_of(binding.spec)

        table = product.table
        successor = product.mdp.successor
        ends = successor < 0
        self._success_label = "success"
        accepts = np.zeros(len(successor), np.bool_)
        if not self._target.shown_by_samples:  # Then reaching a state cannot show it either.
            self._success_label = "accepting"
            accepts = self._by_outcome(table.accepting) & ~ends
        self._copied, copy = np.unique(successor[accepts], return_inverse=True)
        self._first_ending = product.n_states + len(self._copied) + self._is_drawn
        ending = self._first_ending + self._by_outcome(table.success + 2 * table.violated)
        self._successor = np.where(ends, ending, successor)
        self._successor[accepts] = product.n_states + copy

        self._reward_models = {"reward": self._by_outcome(table.reward)}
        cost = binding.spec.cost
        if cost and not cost.from_info:
            self._reward_models["cost"] = self._by_outcome(table.cost)

    def _by_outcome(self, by_event: Array) -> Array:
        return by_event.ravel()[self._product.event]

    def header(self, conditions: Sequence[str]) -> str:
        """Return all that comes before the states."""
        product = self._product
        choices = np.ones(product.n_states, np.int64)
        if not self._is_chain:
            choices = np.add.reduceat(self._weights, product.mdp.first_choice[:-1], dtype=np.int64)
        added = len(_ENDINGS) + self._is_drawn  # Each of these states has one choice.
        lines = [
            f"// Exported by Ruleward, format version {_VERSION}",
            *(f"// {line}" for line in (*self._properties(), *conditions)),
            f"@type: {'DTMC' if self._is_chain else 'MDP'}",
            "@parameters\n",
            f"@reward_models\n{' '.join(self._reward_models)}",
            f"@nr_states\n{self._first_ending + len(_ENDINGS)}",
            f"@nr_choices\n{choices.sum() + choices[self._copied].sum() + added}",
            "@model\n",
        ]
        return "\n".join(lines)

    def _properties(self) -> list[str]:
        """Return each figure's name, with the property that asks Storm for it."""
        most, least = ("", "") if self._is_chain else ("max", "min")
        steps = self._target.horizon(self._binding.time_limit)
        within = "" if steps is None else f"<={steps + self._is_drawn}"
        success = f'F{within} "success"'
        if not self._target.shown_by_samples:
            success = 'G F "accepting"'
        lines = [
            f"success: P{most}=? [{success}]",
            f'violation: P{least}=? [F{within} "violation"]',
        ]
        if self._target.judged_by_return:
            name = "value times GAMMA" if self._is_drawn else "value"
            lines.append(f'{name}: R{{"reward"}}{most}=? [Cdiscount=GAMMA]')
        if "cost" in self._reward_models:
            lines.append(f'cost: R{{"cost"}}{least}=? [C{within}]')
        elif self._binding.spec.cost:
            lines.append('The cost is left out: no table holds info["cost"].')
        return lines

    def states(self) -> Iterator[str]:
        """Yield the text of each state."""
        product = self._product
        broken = [bool(product.spec.violated_rules(config)) for config in product.configs]
        originals = [*range(product.n_states), *self._copied.tolist()]
        for state, choices in enumerate(self._choices(originals)):
            line = f"state {state}"
            if state == 0 and not self._is_drawn:
                line += " init"
            if state >= product.n_states:
                line += " accepting"
            if broken[product.config[originals[state]]]:
                line += " violation"
            yield f"{line}\n{choices}"
        if self._is_drawn:
            draw = self._unpaid(list(range(len(product.start))), product.start.tolist())
            yield f"state {len(originals)} init\n{draw}"
        for state, labels in enumerate(_ENDINGS, self._first_ending):
            line = f"state {state} {labels.format(success=self._success_label)}"
            yield f"{line}\n{self._unpaid([state], [1.0])}"

    def _unpaid(self, targets: list[int], shares: list[float]) -> str:
        nothing = (0.0,) * len(targets)
        return _choice(0, targets, shares, (nothing,) * len(self._reward_models))

    def _choices(self, states: list[int]) -> Iterator[str]:
        """Yield the text of the choices of each of these states of the product."""
        mdp = self._product.mdp
        share = mdp.probability * self._weights[mdp.outcome_choices()]
        taken = self._binding.actions.batch(self._product.action)
        first_choice = mdp.first_choice.tolist()

        def merged(action: int, first: int, end: int) -> str:
            """Write the choices from `first` up to `end` as one."""
            span = slice(mdp.first_outcome[first], mdp.first_outcome[end])
            paid = tuple([tuple(each[span].tolist()) for each in self._reward_models.values()])
            return _choice(action, self._successor[span].tolist(), share[span].tolist(), paid)

        for state in states:
            first, end = first_choice[state : state + 2]
            if self._is_chain:
                yield merged(0, first, end)
            else:
                kept = (choice for choice in range(first, end) if self._weights[choice])
                yield "".join(merged(taken[each], each, each + 1) for each in kept)


def _choice(action: int, targets: list[int], shares: list[float], rewards: _Rewards) -> str:
    distinct = sorted(set(targets))
    place = {target: at for at, target in enumerate(distinct)}
    expected, chances = _decimals(tuple(map(place.get, targets)), tuple(shares), rewards)
    edges = "".join([f"\t\t{distinct[at]} : {chance}\n" for at, chance in chances])
    return f"\taction {action} [{expected}]\n{edges}"


@lru_cache(maxsize=4096)
def _decimals(
    places: tuple[int, ...], shares: tuple[float, ...], rewards: _Rewards
) -> tuple[str, list[tuple[int, str]]]:
    """Return the expected rewards, and each place's probability as decimals that sum to exactly 1.

    The largest share takes what rounding leaves over, so that rare events keep every digit.
    """
    with decimal.localcontext(_EXACT):
        exact = [Decimal(repr(share)) for share in shares]
        exact[shares.index(max(shares))] += 1 - sum(exact)
        merged = dict.fromkeys(sorted(places), Decimal(0))
        for place, share in zip(places, exact, strict=True):
            merged[place] += share
        chances = [(place, f"{share.normalize():f}") for place, share in merged.items() if share]
        expected = []
        for paid in rewards:
            terms = (share * Decimal(repr(each)) for share, each in zip(exact, paid, strict=True))
            expected.append(f"{sum(terms, Decimal(0)).normalize():f}")
        return ", ".join(expected), chances
