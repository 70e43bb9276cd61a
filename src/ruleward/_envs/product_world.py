"""A Binding's product as a world of its own, for users' own algorithms."""

from functools import cache
from typing import Any

import numpy as np

from ruleward._arrays import Integers, Mask
from ruleward._envs.binding import Binding
from ruleward._errors import OutsideSpaceError
from ruleward._extract.gym.adapting import copied
from ruleward._mdp import tables
from ruleward._mdp.sparse import LabelledMDP
from ruleward._product.product import Product
from ruleward._product.targets import target_of
from ruleward._spec.memories.specification import Config

Pair = tuple[int, Config]


def from_problem(binding: Binding) -> tuple[LabelledMDP, dict[str, Mask], list[Any]]:
    """Return the product with the allowed actions: its arrays, labels and observations.

    The states in which an agent acts come first, in the product's order. Those that only end an
    episode follow, and every action leaves them where they are. States that a shield keeps the
    agent from are there too, since `verify` asks a policy about them.
    """
    binding.world.model.require_exact("Model.from_env")
    binding.world.model.require_reward("Model.from_env", binding.spec.world_reward)
    product = binding.products.whole("A model")
    mdp = product.mdp
    allowed = binding.allowed(product)
    n_actions = binding.n_actions("A model")
    choice = mdp.outcome_choices()
    kept = np.flatnonzero(allowed[choice])
    choice = choice[kept]
    pairs = list(product.pairs())
    numbers = {pair: at for at, pair in enumerate(pairs)}

    ended = mdp.successor[kept] < 0
    successor = mdp.successor[kept]
    endings = _endings(binding, product, kept[ended])
    successor[ended] = [numbers.setdefault(pair, len(numbers)) for pair in endings]
    reward = product.table.reward.ravel()[product.event[kept]]
    row = mdp.choice_states()[choice].astype(np.int64) * n_actions + product.action[choice]
    steps: tuple[Any, ...] = row, mdp.probability[kept], successor, reward, ended

    row = np.arange(len(pairs) * n_actions, len(numbers) * n_actions)
    loops: tuple[Any, ...] = (
        row,
        np.ones(len(row)),
        row // n_actions,
        np.zeros(len(row)),
        np.ones(len(row), bool),
    )
    columns: list[Any] = [np.concatenate(parts) for parts in zip(steps, loops, strict=True)]
    start = np.pad(product.start, (0, len(numbers) - len(product.start)))
    arrays = tables.assemble(len(numbers), n_actions, np.unique(columns[0]), *columns, start=start)
    return arrays, _labels(binding, list(numbers)), [_shown(binding, *pair) for pair in numbers]


def _endings(binding: Binding, product: Product, outcomes: Integers) -> list[Pair]:
    """Return where `outcomes` lead, which end the episode. The product does not record that."""
    advance = cache(lambda config, labels: binding.spec.advance(config, labels).config)
    world = binding.world.model
    mdp = product.mdp
    choice = mdp.outcome_choices()[outcomes]
    state = mdp.choice_states()[choice]
    source = product.world_state[state]
    # A state has the choices and the outcomes of its world state, in the same order.
    in_world = world.mdp.first_outcome[world.mdp.choices_of(product.world_state)[choice]]
    in_world = in_world + outcomes - mdp.first_outcome[choice]
    columns = source, product.config[state], product.action[choice], in_world
    found = []
    for here, row, action, outcome in zip(*(each.tolist() for each in columns), strict=True):
        config = product.configs[row]
        if binding.shield:
            config = binding.shield.spend(here, config, action)
        labels = world.events.labels(world.event[outcome])
        found.append((int(world.mdp.successor[outcome]), advance(config, labels)))
    return found


def _labels(binding: Binding, pairs: list[Pair]) -> dict[str, Mask]:
    spec = binding.spec
    tests = {}
    # No state tells a success that no finite run shows.
    if spec.task and target_of(spec).shown_by_samples:
        tests["success"] = cache(spec.succeeded)
    if spec.rules:
        tests["violation"] = cache(lambda config: bool(spec.violated_rules(config)))
    return {name: np.array([test(config) for _, config in pairs]) for name, test in tests.items()}


def _shown(binding: Binding, state: int, config: Config) -> Any:
    try:
        return copied(binding.encode(binding.source.observe(state), config))
    except OutsideSpaceError:  # A counter is higher than it can get within the time limit.
        return None
