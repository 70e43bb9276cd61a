"""Shaping, against learners and solvers that add the potential to each reward."""

from collections import defaultdict

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw

GAMMA = 0.5  # With rates of a half too, sums are exact, so both learners see the same ties.
TASK = rw.RewardMachine(
    {
        0: {"n": rw.To(rw.FAIL, -1), "k": 1},
        1: {"n": rw.FAIL, "d": rw.To(2, 0.5)},
        2: {"n": 0, "g": rw.To(rw.DONE, 4)},
    }
)
POTENTIAL = [1.25, 2.5, 4]  # By hand: 4, then 0.5 + 4 / 2, then half of that.


def errand(slip=0.0, max_steps=None):
    world = rw.GridWorld(["Skd", "ngx"], terminal="x", slip=slip)
    return rw.CrossProduct(world, TASK, max_steps=max_steps)


def bonus(state, after, ended):
    return (0 if ended else GAMMA * POTENTIAL[after]) - POTENTIAL[state]


class Recorded(rw.CrossProduct):
    """Keeps every step."""

    def reset(self, **options):
        self.obs, info = super().reset(**options)
        return self.obs, info

    def step(self, action):
        result = super().step(action)
        self.log.append((tuple(self.obs), action, *result[1:3], tuple(result[0])))
        self.obs = result[0]
        return result


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_it_is_q_learning_on_shaped_rewards_step_for_step(epsilon):
    env = Recorded(errand(0.5).env, TASK, max_steps=8)
    env.log = []
    settings = {"alpha": 0.5, "gamma": GAMMA, "initial_q": 1, "shaping": True, "seed": 1}
    agent = rw.q_learning(env, 200, epsilon=epsilon, **settings)
    q, endings = defaultdict(lambda: np.ones(4)), set()
    for obs, action, reward, ended, after in env.log:
        assert epsilon or q[obs][action] == pytest.approx(q[obs].max(), abs=1e-12)
        later = 0 if ended else GAMMA * q[after].max()
        q[obs][action] += (reward + bonus(obs[1], after[1], ended) + later - q[obs][action]) / 2
        endings |= {after[1]} if ended else set()
    assert endings > {3, 4}  # Success, failure, and the world's own end.
    for obs in {step[0] for step in env.log}:
        assert agent.q_values(np.array(obs)) - POTENTIAL[obs[1]] == pytest.approx(q[obs])
    assert agent.rewards.sum() == sum(step[2] for step in env.log)
    compiled = rw.q_learning(errand(0.5, 8), 200, epsilon=epsilon, **settings)
    assert compiled.compiled
    assert np.array_equal(compiled.rewards, agent.rewards)


def optimal_q(shaped):
    """Solve the dry errand from its real steps."""
    env, paths, steps = errand(), {(0, 0): []}, {}
    while fresh := [obs for obs in paths if (obs, 0) not in steps]:
        for action in range(4):
            env.reset()
            after, reward, ended, *_ = [env.step(a) for a in [*paths[fresh[0]], action]][-1]
            reward += shaped * bonus(fresh[0][1], after[1], ended)
            steps[fresh[0], action] = reward, None if ended else tuple(after)
            if not ended:
                paths.setdefault(tuple(after), [*paths[fresh[0]], action])
    q = {obs: np.zeros(4) for obs in paths}
    for (obs, action), (reward, after) in [*steps.items()] * 60:
        q[obs][action] = reward + (GAMMA * q[after].max() if after else 0)
    return q


def test_the_optimal_actions_are_unchanged_and_are_learnt():
    plain, shaped = optimal_q(False), optimal_q(True)
    agent = rw.q_learning(
        errand(), steps=200_000, alpha=1, gamma=GAMMA, epsilon=1, shaping=True, seed=0
    )
    for obs, q in plain.items():
        assert list(np.isclose(q, q.max())) == list(np.isclose(shaped[obs], shaped[obs].max()))
        assert agent.q_values(np.array(obs)) == pytest.approx(q)
    assert float(rw.verify(errand(), agent, GAMMA).value) == pytest.approx(plain[0, 0].max())


@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa, rw.expected_sarsa])
def test_both_paths_shape_alike_and_it_matters(learner):
    env = errand(0.2, 20)
    compiled, stepping = (learner(e, 50, shaping=True, seed=0) for e in (env, stepped(env)))
    assert np.array_equal(compiled.lengths, stepping.lengths)
    assert not np.array_equal(compiled.lengths, learner(env, 50, seed=0).lengths)


def test_it_needs_a_task():
    with pytest.raises(rw.RulewardError, match="shaping needs a task"):
        rw.q_learning(rw.worlds.Bridge(), 1, shaping=True)
