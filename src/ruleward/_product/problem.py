"""The Problem: a model, memories, a horizon and a shield, with nothing of a real environment."""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np

from ruleward._arrays import Array, Mask
from ruleward._content import content_digest
from ruleward._extract.known_world import KnownWorld
from ruleward._files import located
from ruleward._mdp.layouts import seeds_in_words, separate_groups
from ruleward._product.counter_ranges import Products
from ruleward._product.folding import folded, unfolding_may_not_fit
from ruleward._product.product import Product
from ruleward._product.shield_table import ShieldTable, offered
from ruleward._product.targets import target_of
from ruleward._product.transitions import Origins
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.specification import Config, Specification

Result = TypeVar("Result")
Weights = Callable[[Product], Array]
"""Gives a weight for each choice of a product: a Boolean mask, or a policy's probabilities."""


@dataclass(frozen=True, eq=False)
class Problem:
    """All that an exact figure depends on. It is hashed, compared and pickled by its content.

    A user's reward or cost function counts only by what it pays, which the world's arrays hold.
    The function itself is neither compared nor saved.

    Attributes:
        world: The model's arrays, with the payments.
        spec: The memories.
        time_limit: The number of steps after which an episode is truncated, if any.
        shield: The table of the shield, if any.
        origins: Where to start, if not where an episode does.
    """

    world: KnownWorld
    spec: Specification
    time_limit: int | None = None
    shield: ShieldTable | None = None
    origins: Origins | None = None

    @cached_property
    def products(self) -> Products:
        """The products of the world and the memories, each built when it is first needed."""
        return Products(self.world, self.spec, self.shield, origins=self.origins)

    @property
    def judged_steps(self) -> int | None:
        """The steps that probabilities are about. A never-ending task ignores the time limit."""
        return target_of(self.spec).horizon(self.time_limit)

    def allowed_actions(self, states: Any, configs: list[Config], which: Any = 0) -> Mask:
        """Return the actions that are on offer in `states` with ``configs[which]``."""
        if self.shield is None:
            return offered(self.world, self.spec, states, configs, which)
        return self.shield.allowed(states, configs, which)

    def allowed(self, product: Product) -> Mask:
        """Return the choices that a policy may make."""
        if self.shield is None and not self.spec.narrows:
            return np.ones(product.mdp.n_choices, np.bool_)
        allowed = self.allowed_actions(product.world_state, product.configs, product.config)
        return product.by_choice(allowed)

    # Related problems.

    def adding(self, memories: Sequence[Memory]) -> "Problem":
        """Return this with more memories."""
        return replace(self, spec=self.spec.adding(*memories))

    def under(self, shield: ShieldTable) -> "Problem":
        """Return this with a shield that was made for it. What has been built is kept."""
        shielded = replace(self, spec=shield.spec, shield=shield)
        if shield.spec.hidden:
            return shielded
        if shield.spec.shield_memory is None:
            return _sharing(shielded, self.products)
        return _sharing(shielded, Products(self.world, shield.spec, shield, self.products))

    @property
    def unshielded(self) -> "Problem":
        """This without its shield. What has been built is kept."""
        free = replace(self, spec=self.spec.without_shield_state, shield=None)
        return _sharing(free, self.products.plain)

    @cached_property
    def by_task(self) -> dict[str, "Problem"]:
        """The Problem of each of several tasks, under its name."""
        if self.spec.only_task is not None:
            return {}
        return {
            name: replace(self, spec=replace(self.spec, only_task=task))
            for task, name in enumerate(self.spec.task_names)
        }

    @cached_property
    def by_seed(self) -> dict[int, "Problem"]:
        """The Problem of each of a set of layouts. Seeds that start alike have the same one."""
        by_start: dict[int, Problem] = {}
        for seed, state in self.world.layouts.items():
            if state not in by_start:
                by_start[state] = replace(self, world=self.world.with_seeds([seed]))
        return {seed: by_start[state] for seed, state in self.world.layouts.items()}

    @property
    def has_several_layouts(self) -> bool:
        """Whether it has a set of seeds that do not all start alike."""
        return len(set(self.world.layouts.values())) > 1

    @cached_property
    def parts(self) -> dict[str, "Problem"]:
        """The Problem of each task on each layout, under the name that a message gives it.

        They are equally likely, and a bound must hold in each. One task on one layout has none.
        """
        return self._split(lambda task: {f"seed {s}": own for s, own in task.by_seed.items()})

    @cached_property
    def separate_parts(self) -> dict[str, "Problem"]:
        """As `parts`, but layouts that share states stay together. So no two parts share any."""
        world = self.world
        groups = separate_groups(world.model, world.layouts) if world.layouts else []
        worlds = {seeds_in_words(seeds): world.with_seeds(seeds) for seeds in groups}
        return self._split(lambda task: {n: replace(task, world=own) for n, own in worlds.items()})

    def _split(self, layouts: Callable[["Problem"], dict[str, "Problem"]]) -> dict[str, "Problem"]:
        """Return each task on each of its `layouts`."""
        if not self.by_task:
            return {name.capitalize(): own for name, own in layouts(self).items()}
        if not self.world.layouts:
            return {f"Task {name!r}": task for name, task in self.by_task.items()}
        return {
            f"Task {name!r}, {seeds}": own
            for name, task in self.by_task.items()
            for seeds, own in layouts(task).items()
        }

    def for_each_part(self, work: Callable[["Problem"], Result]) -> list[Result]:
        """Return `work` for each of the `parts`, or else for this Problem. Errors name the part."""
        done: dict[int, Result] = {}
        for name, problem in self.parts.items():
            if id(problem) not in done:
                with located(name):
                    done[id(problem)] = work(problem)
        return [done[id(problem)] for problem in self.parts.values()] or [work(self)]

    @property
    def folded(self) -> "Problem":
        """The Problem for figures that no observation bears on: see `folding.py`."""
        return self._folded or self

    @cached_property
    def _folded(self) -> "Problem | None":
        spec = folded(self.spec)
        if spec is self.spec:
            return None
        return replace(self, spec=spec)

    @property
    def rules_multiply(self) -> bool:
        """Whether the product that a given policy needs may not fit.

        Finding out takes many seconds, so work that is optional is better left out.
        """
        return unfolding_may_not_fit(self.folded.products)

    @property
    def fits_in_tables(self) -> bool:
        """Whether compiled tables can hold each of the shield's states for each configuration."""
        return self.spec.shield_memory is None or not self.rules_multiply

    # Being a value.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._digest == other._digest

    def __hash__(self) -> int:
        return int.from_bytes(self._digest[:7], "big")

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        _Saver(file, self._column_of).dump([getattr(self, each.name) for each in fields(self)])
        return _loaded, (file.getvalue(),)

    @cached_property
    def _digest(self) -> bytes:
        return content_digest(self, self._column_of)

    def _column_of(self, part: Any) -> "PaymentColumn | None":
        """Return the column of the payments that stands for `part`, if it is a user's function."""
        if not callable(part):
            return None
        cost = self.spec.cost
        if cost is not None and part is cost.given:
            part = cost.function
        for number, function in enumerate(self.world.payments):
            if part is function or (type(part) is type(function) and part == function):
                return PaymentColumn(number)
        return None


def _sharing(problem: Problem, products: Products) -> Problem:
    """Return a new `problem`, whose `products` need not be built again."""
    vars(problem)["products"] = products  # This is where `cached_property` looks.
    return problem


@dataclass(frozen=True)
class PaymentColumn:
    """What a saved Problem has in place of a user's reward or cost function."""

    number: int

    def __call__(self, obs: Any, action: Any, next_obs: Any) -> NoReturn:
        """Refuse. It is callable since that is how a function is told from an amount."""
        raise TypeError("A saved Problem holds what a function pays, and not the function.")


class _Saver(pickle.Pickler):
    def __init__(self, file: io.BytesIO, column_of: Callable[[Any], PaymentColumn | None]) -> None:
        super().__init__(file)
        self._column_of = column_of

    def persistent_id(self, obj: Any) -> int | None:
        column = self._column_of(obj)
        return None if column is None else column.number


class _Loader(pickle.Unpickler):
    def persistent_load(self, pid: int) -> PaymentColumn:
        return PaymentColumn(pid)


def _loaded(saved: bytes) -> Problem:
    return Problem(*_Loader(io.BytesIO(saved)).load())
