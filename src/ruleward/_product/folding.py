"""Keeping a product small where there are many rules that stay violated.

Any subset of such rules may come to be violated, so their states multiply. But after the first of
those violations, no reward, cost or ending depends on which rules are violated. So *folding* all
those configurations into one is a bisimulation, and changes no optimum. Only observations tell the
difference, which is why a given policy is judged on `reached.py`'s product instead.
"""

from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ruleward._limits import limits
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.specification import Config, Specification

if TYPE_CHECKING:  # It brings in Numba, which a saved shield does without.
    from ruleward._product.counter_ranges import Products

# So many rules are never folded. With more, a Specification steps by halves, where it folds.
_FEW = 6


class Folding:
    """The rules of a specification that can be folded.

    Attributes:
        sinks: Each of them, with the state that stands for all its violated ones. It is empty if
            they are few.
    """

    def __init__(self, spec: Specification) -> None:
        self._spec = spec
        self.sinks: dict[Memory, tuple[int, ...]] = {}
        if len(spec.rules) > _FEW:
            sinks = {rule: rule.sink for rule in spec.rules}
            lasting = {rule: sink for rule, sink in sinks.items() if sink is not None}
            if len(lasting) > _FEW:
                self.sinks = lasting

    @property
    def could_fit_unfolded(self) -> bool:
        """Whether there is room for a configuration for each subset of those rules."""
        return bool(2 ** len(self.sinks) <= limits.configurations)

    def applies_to(self, config: Config) -> bool:
        """Return whether one of those rules is violated."""
        state_of = self._spec.state_of
        return any(rule.violated(state_of(rule, config)) for rule in self.sinks)

    def fold(self, config: Config) -> Config:
        """Return `config` with all of those rules violated if one is."""
        if self.applies_to(config):
            for rule, sink in self.sinks.items():
                config = self._spec.replacing(config, rule, sink)
        return config


class _Folded(Specification):
    """A specification whose configurations are kept folded. Its variants are folded too."""

    @cached_property
    def _folding(self) -> Folding:
        return Folding(self)

    @property
    def merges(self) -> bool:
        return True

    def representative(self, config: Config) -> Config:
        return self._folding.fold(config)


def folded(spec: Specification) -> Specification:
    """Return `spec` with folded configurations, or `spec` itself if that would change nothing."""
    if spec.merges or not Folding(spec).sinks:
        return spec
    return as_folded(spec)


def as_folded(spec: Specification) -> Specification:
    """Return `spec` as one that folds whichever rules it can."""
    return _Folded(**{each.name: getattr(spec, each.name) for each in fields(spec) if each.init})


def unfolding_may_not_fit(products: "Products") -> bool:
    """Return whether episodes outlast violations of too many rules, given the folded products."""
    folding = Folding(products.plain.spec)
    if folding.could_fit_unfolded:
        return False
    product = products.plain.first()
    return any(folding.applies_to(product.configs[row]) for row in np.unique(product.config))
