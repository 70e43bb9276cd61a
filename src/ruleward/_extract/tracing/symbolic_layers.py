"""Our own wrappers' comparisons and costs, for symbols."""

from typing import Any

from ruleward._extract.gym import quantities
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.compared import Compared, Comparer
from ruleward._extract.gym.costs import Costs
from ruleward._extract.gym.quantities import MissingNameError
from ruleward._extract.objects.variables import Variable
from ruleward._extract.tracing.borrowed_world import Changes
from ruleward._extract.tracing.paths import RUN
from ruleward._extract.tracing.stand_ins import for_built_in
from ruleward._extract.tracing.symbolic_arrays import SymbolicArray, unboxed
from ruleward._extract.tracing.symbols import cast, truth_of
from ruleward._spec.logic import arithmetic
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.memories.cost import Cost


def symbolic_layers(layers: list[Env], truths: dict[str, Any]) -> Changes:
    """Return the changes by which comparisons go into `truths`, and costs may be symbols."""
    changes: Changes = []
    for module in quantities, arithmetic:
        changes += [
            (Variable(vars(module), name), for_built_in(name)) for name in ("float", "type")
        ]
    outermost = True  # Beneath any other wrapper, which may read them, comparisons just branch.
    for layer in layers:
        outermost = outermost and isinstance(layer, Compared | Costs)
        if isinstance(layer, Costs):
            changes.append((Variable(vars(layer), "step_cost"), _Cost(layer.step_cost, truths)))
        elif isinstance(layer, Compared) and outermost:
            changes.append((Variable(vars(layer), "comparer"), _Comparer(layer.comparer, truths)))
    return changes


class _Comparer:
    """Sets the comparisons aside as expressions, where k of them would make 2**k paths."""

    def __init__(self, real: Comparer, truths: dict[str, Any]) -> None:
        self.names = real.names
        self._real = real
        self._truths = truths

    def holding(self, obs: Any, info: Any) -> Labels:
        self._truths.update(self._real.truths(obs, info))
        RUN.get().faults[truth_of(self._real.undefined(obs, info))] = None
        return NO_LABELS

    def holding_at_start(self, obs: Any, info: Any) -> Labels:
        try:
            return self.holding(obs, info)
        except MissingNameError:
            return self._real.holding_at_start(obs, info)


class _Cost:
    """A `Cost` whose amounts may be symbols."""

    def __init__(self, real: Cost, truths: dict[str, Any]) -> None:
        self.function = self._call if real.function else None
        self.from_info = real.from_info
        self.propositions = real.propositions
        self._real = real
        self._truths = truths

    def of_labels(self, labels: Labels) -> float:
        compared = sorted(self.propositions.intersection(self._truths))
        return self._real.of_labels(labels.union(name for name in compared if self._truths[name]))

    def of_info(self, info: Any) -> Any:
        return _amount(info["cost"])

    def _call(self, obs: Any, action: Any, next_obs: Any) -> Any:
        return _amount(self._real.given(obs, action, next_obs))


def _amount(amount: Any) -> Any:
    """Return a cost as a float. One that `Cost` would refuse is left for it to."""
    if type(amount) is SymbolicArray:
        amount = unboxed(amount)
    amount = cast(amount, float)
    RUN.get().faults[truth_of((amount < 0) | (amount - amount != 0))] = None
    return amount
