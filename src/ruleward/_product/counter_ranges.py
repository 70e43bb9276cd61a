"""The products of one world and specification, with counters tracked as far as a query needs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ruleward._arrays import Levels
from ruleward._errors import LimitError
from ruleward._extract.known_world import KnownWorld, past_the_limit
from ruleward._free_memory import within_memory
from ruleward._limits import limits
from ruleward._mdp.sparse import MDP
from ruleward._product.product import Product, build_product, with_shield_states
from ruleward._product.shield_table import ShieldTable
from ruleward._product.transitions import Origins, TransitionTable
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._spec.machines.counters import counter_bounds
from ruleward._spec.memories.specification import Specification

FIRST_RANGE = 8
_LARGE = 2_000_000  # Outcomes times the shield's states. Fewer take under 100 MB to solve.
_WAY_OUT = "Use a smaller gamma for a value, or max_steps for a probability"


class Products:
    """Builds each product when it is first needed, and keeps it. Without counters there is one.

    Args:
        world: The world.
        spec: The memories.
        shield: The shield, which is needed if one of the memories holds its state.
        plain: The products of the other memories, if they are at hand.
        origins: Where to start, if not where an episode does.
    """

    def __init__(
        self,
        world: KnownWorld,
        spec: Specification,
        shield: ShieldTable | None = None,
        plain: "Products | None" = None,
        origins: Origins | None = None,
    ) -> None:
        self.world = world
        self.spec = spec
        self._shield = shield
        self._origins = origins
        self._built: dict[int, Product] = {}
        self.plain = self
        """The products without the shield's state."""
        if spec.shield_memory:
            self.plain = plain or Products(world, spec.without_shield_state, origins=origins)

    @cached_property
    def _table(self) -> TransitionTable:
        clock = self.spec.clock
        if clock and clock.limit > limits.configurations and self._origins is None:
            # A cycle can be walked until any time, and finding that out step by step is slow.
            unclocked = Products(self.world, self.spec.without(clock)).first()
            if _has_cycle(unclocked.mdp):
                cause = "There are too many states, mostly because of the clock"
                way_out = "Lower max_steps, or leave out clock=True"
                raise limits.error("configurations", cause, way_out)
        world = self.world
        if self._origins is not None and world.model.start_sets is not None:
            world = replace(world, model=replace(world.model, start_sets=None))  # These are known.
        return TransitionTable(self.spec, world, self._origins)

    def within(self, counter_range: int) -> Product:
        """Return the product in which no counter is more than `counter_range` above its start."""
        if counter_range not in self._built:
            with within_memory("The product of the world, the task and the rules"):
                if self.plain is self:
                    product = build_product(self._table, counter_range)
                else:
                    product = self.lifted(self.plain.within(counter_range))
            self._built[counter_range] = product
        return self._built[counter_range]

    def lifted(self, plain: Product) -> Product:
        """Return a product of the `plain` memories with the shield's state, if it has one."""
        if self.plain is self:
            return plain
        return with_shield_states(plain, self.spec, *self.shield_moves(plain))

    @property
    def is_large(self) -> bool:
        """Whether the shield's state makes a product that is better left unbuilt."""
        if self.plain is self:
            return False
        return len(self.plain.first().event) * self.spec.n_shield_states > _LARGE

    def shield_moves(self, plain: Product) -> tuple[Levels, list[int]]:
        """Return the shield's next and first states, as `with_shield_states` takes them."""
        assert self._shield is not None
        first = self._shield.first_levels(self.spec, self.world)
        if self._origins:
            first = [self._origins.level]
        configs = [self.spec.with_shield_state(config, 0) for config in plain.configs]
        next_state = self._shield.next_levels(plain.world_state, configs, plain.config)
        return next_state, first

    def first(self) -> Product:
        """Return the smallest product."""
        return next(iter(self))

    def __iter__(self) -> Iterator[Product]:
        """Yield products that track ever more of the counters. Stop once one is not truncated."""
        counter_range = min(FIRST_RANGE, limits.counter_range)
        met: list[int] = []
        while True:
            if counter_range not in self._built and counter_range < limits.counter_range:
                _check_growth(met)
            yield self.within(counter_range)
            if counter_range >= limits.counter_range:
                raise limits.error("counter_range", "A counter can rise too far", _WAY_OUT)
            met.append(len(np.unique(self.plain.within(counter_range).config)))
            counter_range = min(2 * counter_range, limits.counter_range)

    def check_endless(self, user: str) -> None:
        """Refuse a `user` that goes past the time limit, if the model does not hold there."""
        if self.world.unfollowed and not self.spec.clock:
            raise past_the_limit(self.world, user)

    def whole(self, user: str) -> Product:
        """Return a product that leaves no state out, for the `user` that a refusal names.

        The world may bound what the task does not.
        """
        self.check_endless(user)
        products = iter(self)
        task = self.spec.task
        product = next(products)
        try:
            while product.truncated:
                product = next(products)
        except LimitError:
            if task is None:
                raise
            bounds = counter_bounds(task.machine, None)
            if None not in bounds:
                raise
            raise LimitError(
                f"{user} lists every state, and the task's counter {bounds.index(None)} has no "
                f"bound: the counters were still rising after {product.n_states:,} states. Bound "
                "or reset the counter. A time limit does not help: it is no part of the model."
            ) from None
        return product

    def refine(
        self, ask: Callable[[Product], Bounds], precision: Precision
    ) -> tuple[Bounds, Product]:
        """Ask ever larger products until the answer is narrow; return it and that product."""
        products = iter(self)
        product = next(products)
        bounds = ask(product)
        while product.truncated and not precision.met_by(bounds):
            if math.isinf(bounds.high - bounds.low) and self._counter_cycles(product):
                raise LimitError(
                    "A counter can rise without end, and at gamma 1 nothing bounds what is paid "
                    f"then: the figure is only proven to lie in {bounds}. Use a gamma below 1."
                )
            try:
                product = next(products)
            except LimitError as error:
                raise LimitError(
                    f"{error} So far the figure is proven to lie in {bounds}."
                ) from None
            bounds = ask(product)
        return bounds, product

    def _counter_cycles(self, product: Product) -> bool:
        """Return whether there are far more configurations than a walk without cycles meets."""
        met = len(np.unique(product.config))
        return met > FIRST_RANGE * max(self.world.model.n_states, FIRST_RANGE)


def _has_cycle(mdp: MDP) -> bool:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    goes_on = mdp.successor >= 0
    edges = mdp.choice_states()[mdp.outcome_choices()][goes_on], mdp.successor[goes_on]
    graph = csr_array((mdp.probability[goes_on], edges), (mdp.n_states, mdp.n_states))
    count = connected_components(graph, connection="strong")[0]
    return bool(count < mdp.n_states or np.equal(*edges).any())


def _check_growth(met: list[int]) -> None:
    """Refuse a doubling that is on course for twice the limit, since getting there is slow."""
    if len(met) < 2:
        return
    expected = met[-1] ** 2 // met[-2]
    if expected > 2 * limits.configurations:
        cause = f"Tracking the counters further would take about {expected:,} configurations"
        raise limits.error("configurations", cause, "Bound or reset the counters")
