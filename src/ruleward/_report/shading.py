"""A policy's figures in every state, well enough for a colour. Proven figures are the checker's."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # It imports its subpackages on first use.

from ruleward._arrays import Floats, indices
from ruleward._envs.binding import Binding
from ruleward._errors import InputError
from ruleward._free_memory import require_memory
from ruleward._product.checker import Checker
from ruleward._product.followed import Followable
from ruleward._product.problem import Weights
from ruleward._product.product import Product
from ruleward._product.targets import Total, Violation, target_of
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.occupancy import occupancy
from ruleward._solvers.reachability import certain_states
from ruleward._verify.figure_table import span_of

_LONG_RUN = 1000  # The horizon of sums that may diverge: undiscounted returns, and visits.
_DECAY = 40  # After this over 1 - gamma steps, rewards are discounted below rounding.
_QUICK = 2 * 10**7  # Edges times sweeps that take less time than importing a direct solver.
_ROUGH_DECAY = 8  # The same as `_DECAY`, for what no colour can show.
_AFFORDABLE = 2 * 10**9  # Edges times sweeps that take seconds.
_FEW_STATES = 20_000  # A direct solve of so few is quick, however they are joined.
_BYTES_TO_FACTOR = 3000  # For each state. SciPy's solver crashes if it cannot have them.


class Shading(NamedTuple):
    """A figure for each state of a product, if there is one, and what it means."""

    product: Product
    figures: Floats | None = None
    meaning: str = ""
    is_risk: bool = False
    is_acceptance: bool = False


def drawn_product(binding: Binding, weights: Weights) -> Product:
    """Return a product with every cell of every panel, and all that the policy reaches next."""
    products = binding.products
    if not (products.is_large and isinstance(weights, Followable)):
        return products.first()
    plain = products.plain.first()
    timeless = plain.spec.without(plain.spec.clock)
    numbers: dict[object, int] = {}
    shown = [plain.spec.project(config, timeless) for config in plain.configs]
    panel = np.array([numbers.setdefault(config, len(numbers)) for config in shown])
    cell = plain.world_state.astype(np.int64) * len(numbers) + panel[plain.config]
    _, soonest = np.unique(cell, return_index=True)
    return weights.followed(products, indices(soonest)) or products.first()


def value_shading(binding: Binding, weights: Weights, gamma: float | None) -> Shading:
    """Return each state's value. Without `gamma` there are none, unless the task never ends."""
    product = drawn_product(binding, weights)
    clock = binding.spec.clock
    if not target_of(binding.spec).judged_by_return:
        binding.world.model.require_exact("A picture of the chance of acceptance")
        process = target_of(product.spec).process(product, weights(product)).from_everywhere()
        if _fills_in(product):
            sweeps = _affordable_sweeps(process)
            meaning = f"Chance of making acceptance certain {span_of(sweeps)}"
            return Shading(product, finite_values(process, sweeps), meaning, is_acceptance=True)
        return Shading(product, _chances_ever(process), "Chance of acceptance", is_acceptance=True)
    if gamma is None:
        return Shading(product)
    binding.world.model.require_exact("A picture of values")
    steps = (binding.time_limit or _LONG_RUN) if gamma == 1 or clock else None
    if product.truncated:  # Track the counters as far as they matter.
        checker = Checker(binding.problem)
        checker.value(weights, gamma, steps)
        product = checker.product
    process = Total().process(product, weights(product)).from_everywhere()
    if steps is None:
        discounted = _discounted(product, process, gamma)
        if discounted is not None:
            return Shading(product, discounted, "Value under the policy")
        steps = _affordable_sweeps(process)
    values = finite_values(process, steps, gamma)
    return Shading(product, values, f"Return {_horizon(binding, steps)}")


def _discounted(product: Product, process: DecisionProcess, gamma: float) -> Floats | None:
    """Return the values with no time limit, or None if no method is quick."""
    horizon = math.ceil(_DECAY / (1 - gamma))
    if horizon * len(process.mdp.successor) < _QUICK:
        return finite_values(process, horizon, gamma)
    horizon = math.ceil(_ROUGH_DECAY / (1 - gamma))
    if product.n_states > _FEW_STATES and horizon <= _affordable_sweeps(process):
        return finite_values(process, horizon, gamma)
    if _fills_in(product):
        return None
    return _solved(gamma * _moves(process), process.reward)


def _fills_in(product: Product) -> bool:
    """Return whether a direct solve could take any memory: a budget joins many copies of a grid."""
    return product.spec.shield_memory is not None and product.n_states > _FEW_STATES


def _affordable_sweeps(process: DecisionProcess) -> int:
    return max(_AFFORDABLE // (len(process.mdp.successor) + process.n_states), _LONG_RUN)


def risk_shading(binding: Binding, weights: Weights) -> Shading:
    """Return each state's probability of a violation, within the time limit if there is one.

    Without a clock a state does not show the time, so the whole limit is counted from each.
    """
    if not binding.spec.rules:
        raise InputError('show="risk" needs a rule, and this environment has none. Pass rules=.')
    binding.world.model.require_exact("A picture of risks")
    product = drawn_product(binding, weights)
    steps = binding.judged_steps
    if product.truncated:
        checker = Checker(binding.problem)
        checker.probability("violation", weights)
        product = checker.product
    # Where a counter leaves the range tracked, the worst is assumed.
    process = Violation().process(product, weights(product), 1.0).from_everywhere()
    if not steps and _fills_in(product):
        steps = _affordable_sweeps(process)
    risks = finite_values(process, steps) if steps else _chances_ever(process)
    return Shading(product, risks, f"Risk {_horizon(binding, steps)}", is_risk=True)


def visits(binding: Binding, product: Product, probabilities: Floats) -> Floats:
    """Return how often a policy is expected to be in each state during one episode."""
    process = Total().process(product, probabilities)
    clock = binding.spec.clock
    if clock and binding.products.is_large:  # Its states may not be in the order of time.
        return occupancy(process, clock.limit)
    if clock:
        return occupancy(process, None)
    return occupancy(process, min(binding.time_limit or _LONG_RUN, _LONG_RUN))


def _horizon(binding: Binding, steps: int | None) -> str:
    if binding.spec.clock:
        return "in the steps left"
    if steps == 1:
        return "within 1 step"
    return span_of(steps)


def _chances_ever(process: DecisionProcess) -> Floats:
    """Solve only where the graph leaves doubt. A run leaves those states, so one answer fits."""
    never, surely = certain_states(process, Graph(process), least=False)
    chances = surely.astype(np.float64)
    rest = np.flatnonzero(~(never | surely))
    if len(rest):
        moves = _moves(process)[rest]
        found = _solved(moves[:, rest], process.reward[rest] + moves @ chances)
        chances[rest] = np.nan_to_num(found, nan=1.0).clip(0.0, 1.0)
    return chances


def _moves(process: DecisionProcess) -> "scipy.sparse.csr_array":
    """Return the transition matrix of a policy's process."""
    mdp = process.mdp
    shape = (process.n_states, process.n_states)
    entries = mdp.probability, mdp.successor, mdp.first_outcome
    return scipy.sparse.csr_array(entries, shape, copy=True)


def _solved(moves: "scipy.sparse.csr_array", reward: Floats) -> Floats:
    """Evaluate a policy by a direct solve of (I - P) v = r."""
    require_memory(_BYTES_TO_FACTOR * len(reward), f"Shading {len(reward):,} states")
    matrix = (scipy.sparse.eye_array(len(reward)) - moves).tocsc()
    return np.asarray(scipy.sparse.linalg.spsolve(matrix, reward))
