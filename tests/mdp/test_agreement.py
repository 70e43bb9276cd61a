"""The wrapper, the table, the product and an oracle agree on random maps and machines."""

import numpy as np
import pytest
from specimens import oracle_step, random_case, random_world, stepped

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.product import build_product
from ruleward._product.transitions import ENDED

pytestmark = pytest.mark.filterwarnings("ignore:.*can never be taken")


def drawn(mdp, state, action, draw):
    choice = mdp.first_choice[state] + action
    first, end = mdp.first_outcome[choice : choice + 2]
    return first + np.searchsorted(np.cumsum(mdp.probability[first:end]), draw, "right")


@pytest.mark.parametrize("seed", range(45))
def test_all_four_agree_step_for_step(seed):
    env, machine, arcs = random_case(seed)
    table, bare = bind(env).products.first().table, random_world(seed)
    product, world = build_product(table, 12), table.model
    actions, starts = np.random.default_rng(seed), table.model.starts.states
    index = {name: at for at, name in enumerate([*machine.states, rw.DONE, rw.FAIL])}
    for episode in range(12):
        (obs, _), (cell, _) = env.reset(seed=episode), bare.reset(seed=episode)
        draws = np.random.default_rng(episode)
        node = draws.integers(len(starts)) if len(starts) > 1 else 0
        state, counters, row = machine.initial, machine.counters, table.starts[node]
        for time in range(1, 13):
            assert tuple(obs) == (cell, state, *counters)
            assert tuple(obs) == (product.world_state[node], *table.configs[product.config[node]])
            assert table.configs[row] == (state, *counters)
            action, draw, before = int(actions.integers(4)), draws.random(), cell
            obs, reward, terminated, truncated, info = env.step(action)
            cell, paid, over, _, seen = bare.step(action)
            step = before, action, cell
            state, counters, pay = oracle_step(arcs, state, counters, seen["labels"], step)
            expected = pay + 0.5 * paid, over or state < 0, state == rw.DONE
            assert (reward, terminated, info["is_success"]) == expected
            assert truncated == (time == 12)

            at = row, world.event[drawn(world.mdp, before, action, draw)]
            row = table.successor[at]
            assert (table.reward[at], row == ENDED, table.success[at]) == expected

            outcome = drawn(product.mdp, node, action, draw)
            node, event = product.mdp.successor[outcome], product.event[outcome]
            assert (table.reward.flat[event], node == ENDED, table.success.flat[event]) == expected
            if terminated:
                assert tuple(obs) == (cell, index[state], *counters)
                break


def wandering(obs, rng):
    return int(obs @ np.arange(1, len(obs) + 1)) % 4


class Leaning:
    def action_probabilities(self, obs):
        return np.roll([0.4, 0.3, 0.2, 0.1], obs.sum())


@pytest.mark.parametrize("seed", range(15))
def test_monte_carlo_agrees_with_the_exact_return(seed):
    env, policy = random_case(seed)[0], Leaning() if seed % 2 else wandering
    gamma = 1.0 if seed % 5 == 0 else 0.9
    exact = rw.exact_return(env, policy, gamma)
    mean, error = rw.estimate_return(env, policy, gamma, 2_000, seed=seed)
    assert abs(mean - float(exact)) <= 4.5 * error + 1e-6
    few = [rw.estimate_return(each, policy, gamma, 25, seed=seed) for each in (env, stepped(env))]
    assert few[0] == pytest.approx(few[1], abs=1e-12)
