"""The part of a product with the shield's state that one deterministic policy reaches.

Each of its states keeps the outcomes of one choice, and most pairs are never met. So it is a small
share of the whole, and gives the same figures for that policy.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from ruleward._arrays import Array, Indices
from ruleward._product.counter_ranges import Products
from ruleward._product.product import Product, with_shield_states


@runtime_checkable
class Followable(Protocol):
    """Weights that may know a smaller product which serves them."""

    def followed(self, products: Products, also: Indices | None = None) -> Product | None:
        """Return the `followed_product` of this policy, or None if the whole must serve."""


def followed_product(
    products: Products, taken_in: Callable[[Product], Array], also: Indices | None
) -> Product:
    """Return what a policy reaches from the starts.

    Args:
        products: Those with the shield's state.
        taken_in: Gives the action that is really taken in each state of a product. It is asked
            about pairs that cannot be reached, too.
        also: More states to follow it from, as in `with_shield_states`.
    """
    spec = products.spec
    plain = products.plain.first()
    next_state, first = products.shield_moves(plain)
    actions = np.arange(next_state.shape[1])
    for shield_state in range(next_state.shape[2]):
        configs = [spec.with_shield_state(config, shield_state) for config in plain.configs]
        taken = taken_in(replace(plain, spec=spec, configs=configs))
        next_state[:, :, shield_state][actions != taken[:, None]] = -1
    return with_shield_states(plain, spec, next_state, first, also)
