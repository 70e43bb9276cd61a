"""The one builder of products, against a search written with sets."""

import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.product import with_shield_states
from ruleward._spec.memories.level import BudgetMemory


def random_product(rng):
    def row():
        return [(0.5, int(to), 0, bool(rng.random() < 0.1)) for to in rng.choice(12, 2, False)]

    table = [[row() for _ in range(3)] for _ in range(12)]
    model = rw.Model.from_outcomes(table, labels={"a": [1, 2, 3], "b": [4, 5], "c": [6]})
    return table, bind(rw.make_env(model, task="F(a & X F b)", rules="G !c")).products.first()


def outcomes_of(product, state, action):
    choice = product.mdp.first_choice[state] + action
    return range(*product.mdp.first_outcome[choice : choice + 2])


@pytest.mark.parametrize("seed", range(5))
def test_the_product_with_the_memories(seed):
    table, product = random_product(np.random.default_rng(seed))
    labels = {1: "a", 2: "a", 3: "a", 4: "b", 5: "b", 6: "c"}
    pairs = list(product.pairs())
    reached = {pairs[0]}
    for state, (cell, config) in enumerate(pairs):
        for action in range(3):
            expected = set()
            for _, to, _, ended in table[cell][action]:
                move = product.spec.advance(config, frozenset(labels.get(to, "")))
                expected.add(None if ended or move.ended else (to, move.config))
            found = product.mdp.successor[outcomes_of(product, state, action)]
            assert {pairs[to] if to >= 0 else None for to in found} == expected
            reached |= expected - {None}
    assert sorted(reached) == sorted(pairs)


@pytest.mark.parametrize("seed", range(5))
def test_the_product_with_a_shields_states(seed):
    rng = np.random.default_rng(seed)
    _, plain = random_product(rng)
    next_state = rng.integers(-1, 4, (plain.n_states, 3, 4)).astype(np.int8)
    spec = plain.spec.adding(BudgetMemory(4, (2,)))
    product = with_shield_states(plain, spec, next_state, [2])
    number = {pair: at for at, pair in enumerate(plain.pairs())}
    pairs = [(number[cell, config[:-1]], config[-1]) for cell, config in product.pairs()]
    reached = {(0, 2)}
    for at, (state, level) in enumerate(pairs):
        for action, after in enumerate(next_state[state, :, level]):
            own = outcomes_of(product, at, action)
            old = outcomes_of(plain, state, action) if after >= 0 else range(0)
            expected = [(to, after) if to >= 0 else to for to in plain.mdp.successor[old]]
            assert [pairs[to] if to >= 0 else to for to in product.mdp.successor[own]] == expected
            assert product.event[own].tolist() == plain.event[old].tolist()
            assert product.mdp.probability[own].tolist() == plain.mdp.probability[old].tolist()
            reached |= {each for each in expected if isinstance(each, tuple)}
    assert sorted(reached) == sorted(pairs)
