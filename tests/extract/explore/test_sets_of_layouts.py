"""Exploring with a set of seeds: means, a certificate for each, and a bound for each."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import ruleward as rw
from ruleward._errors import InputError

SEEDS = range(8)
LENGTH = 4
RULE = "G !fall"


class Ice(gym.Env):
    """Walking is safe. Running covers two cells, and falls with a chance that reset draws."""

    observation_space = gym.spaces.MultiDiscrete([4, LENGTH + 1])
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ice, self.cell = self.layout()
        return np.array([self.ice, self.cell]), {}

    def layout(self):
        return int(self.np_random.integers(4)), 0

    def step(self, action):
        labels = set()
        if action == 1 and self.np_random.random() < 0.05 * self.ice:
            labels = {"fall"}
        else:
            self.cell = min(self.cell + 1 + int(action), LENGTH)
        if self.cell == LENGTH:
            labels = {"goal"}
        obs = np.array([self.ice, self.cell])
        return obs, float("goal" in labels), bool(labels), False, {"labels": labels}


class OneRink(Ice):
    """The seeds only pick the first cell, so they share their states."""

    def layout(self):
        return 2, int(self.np_random.integers(4))


def made(world, seed=SEEDS, **more):
    return rw.make_env(world(), max_steps=6, rules=RULE, explore={"seed": seed}, **more)


def run(obs, rng):
    return 1


def risk_of_running(world, seed):
    ice, cell = world().reset(seed=seed)[0]
    return 1 - (1 - 0.05 * ice) ** np.ceil((LENGTH - cell) / 2)


@pytest.mark.parametrize("world", [Ice, OneRink])
def test_a_certificate_has_the_mean_the_worst_and_each_seed(world):
    found = rw.verify(made(world), run, 0.9)
    risks = {seed: risk_of_running(world, seed) for seed in SEEDS}
    each = {seed: float(own.violation) for seed, own in found.by_seed.items()}
    assert each == pytest.approx(risks)
    assert float(found.violation) == pytest.approx(np.mean(list(risks.values())))
    assert risks[found.worst_seed] == max(risks.values())
    assert f"The worst is seed {found.worst_seed}" in str(found)
    assert "seeds 0 to 7" in str(found)
    alone = rw.verify(made(world, 5), run, 0.9)
    assert found.by_seed[5].conditions == alone.conditions
    assert float(found.by_seed[5].optimum) == pytest.approx(float(alone.optimum))
    assert not alone.by_seed
    assert not found.partially_observed


def test_real_episodes_draw_the_seeds_evenly_or_take_the_one_asked_for():
    env = rw.Explored(Ice(), seed=[0, 1, 2])
    ices = [int(Ice().reset(seed=seed)[0][0]) for seed in (0, 1, 2)]
    env.reset(seed=0)
    drawn = [int(env.reset()[0][0]) for _ in range(600)]
    for ice in range(4):
        assert drawn.count(ice) / 600 == pytest.approx(ices.count(ice) / 3, abs=0.07)
    assert [env.reset(options={"layout": seed})[0][0] for seed in (0, 1, 2)] == ices
    assert len({int(env.reset(seed=4)[0][0]) for _ in range(10)}) == 1
    with pytest.raises(InputError, match="no layout 9"):
        env.reset(options={"layout": 9})


@pytest.mark.parametrize("shield", ["budget", "mask"])
@pytest.mark.parametrize("world", [Ice, OneRink])
def test_a_shield_keeps_its_bound_for_each_seed(world, shield):
    bound = {Ice: 0.25, OneRink: 0.17}[world]
    risks = [risk_of_running(world, seed) for seed in SEEDS]
    assert np.mean(risks) < bound < max(risks)  # A bound on the mean would forbid nothing.
    env = made(world, max_risk=bound, shield=shield)
    found = rw.verify(env, run, 0.9)
    worst = max(own.violation.low for own in found.by_seed.values())
    assert worst <= env.risk.high <= bound
    assert worst > 0 or (world, shield) == (OneRink, "mask")  # There, all runs are equally risky.
    # The real wrapper and the one that stands alone start where the proof does.
    alone = env.standalone()
    for seed in SEEDS:
        obs = env.reset(options={"layout": seed})[0]
        assert np.array_equal(alone.reset(world().reset(seed=seed)[0]), obs)
        assert np.array_equal(alone.action_masks(), env.action_masks())


def test_real_and_compiled_episodes_have_the_risk_that_is_certified():
    env = made(OneRink, max_risk=0.17)
    found = rw.verify(env, run, 0.9)
    seed = found.worst_seed
    env.reset(seed=0)
    falls = 0
    for _ in range(1000):
        env.reset(options={"layout": seed})
        ended = False
        while not ended:
            *_, ended, _, info = env.step(1)
        falls += "fall" in info["labels"]
    assert falls / 1000 == pytest.approx(float(found.by_seed[seed].violation), abs=0.03)
    real = {tuple(env.reset(options={"layout": seed})[0]) for seed in SEEDS}
    assert set(map(tuple, rw.make_vec(env, 64).reset(seed=0)[0])) == real


def test_each_task_keeps_the_bound_on_each_seed():
    env = made(Ice, task={"near": "F goal", "again": "X F goal"}, max_risk=0.17)
    found = rw.verify(env, run, 0.9)
    risks = [task.violation for own in found.by_seed.values() for task in own.by_task.values()]
    assert len(risks) == 2 * len(SEEDS)
    assert 0 < max(risk.high for risk in risks) <= 0.17


def test_a_bound_for_each_rule_is_kept_for_each_seed_or_refused():
    found = rw.verify(made(Ice, max_risk={RULE: 0.17}), run, 0.9)
    assert 0 < max(own.violation.high for own in found.by_seed.values()) <= 0.17
    rules = {"G !fall": 0.17, "G !goal": 1.0}
    with pytest.raises(InputError, match="lead to the same states"):
        rw.make_env(
            OneRink(), max_steps=6, rules=list(rules), explore={"seed": SEEDS}, max_risk=rules
        )


def test_a_plan_keeps_its_bound_for_each_seed_or_is_refused():
    env = made(Ice, clock=True)
    found = rw.verify(env, rw.solve(env, 0.5, max_risk=0.05), 0.5)
    assert max(float(own.violation) for own in found.by_seed.values()) == pytest.approx(0.05)
    assert float(rw.frontier(env, 0.5).value_at(0.05)) == pytest.approx(float(found.value))
    with pytest.raises(InputError, match="one seed at a time"):
        rw.solve(made(OneRink, clock=True), 0.5, max_risk=0.05)


def test_a_bound_that_one_seed_cannot_meet_names_it():
    class Thin(Ice):
        def step(self, action):
            return super().step(1)

    worst = max(SEEDS, key=lambda seed: risk_of_running(Ice, seed))
    with pytest.raises(InputError, match=rf"^Seeds? {worst}\b.*No shield can promise"):
        made(Thin, max_risk=0.2)


def test_an_agent_goes_from_one_set_to_another():
    by_ice = {int(Ice().reset(seed=seed)[0][0]): seed for seed in range(30)}
    agent = rw.q_learning(made(Ice, [by_ice[1]], max_risk=0.2), steps=2000, gamma=0.5, seed=0)
    found = rw.verify(made(Ice, [by_ice[3]], max_risk=0.2), agent, 0.5)
    # It has met none of these observations, so it takes the first action, and walks.
    assert float(found.value) == pytest.approx(0.5 ** (LENGTH - 1))


def test_the_door_key_example_certifies_other_seeds_than_it_trains_on(capsys):
    pytest.importorskip("minigrid")
    example = Path(__file__).parents[3] / "examples" / "minigrid_unseen_layouts.py"
    runpy.run_path(str(example))["main"](20_000, range(3), range(100, 103))
    printed = capsys.readouterr().out
    assert "seeds 100 to 102" in printed
    assert "The worst is seed 10" in printed


def test_a_reset_that_forgets_a_variable_for_a_later_seed_is_refused():
    class Forgetful(Ice):
        cell = 0

        def layout(self):
            ice = super().layout()[0]
            return ice, self.cell if ice == 1 else 0

    with pytest.raises(rw.NotExactError, match="reset leaves 'cell'"):
        made(Forgetful)


@pytest.mark.parametrize("seed", [[], [1, 1], [0.5], "12", [-1], {1: 2}])
def test_bad_sets_are_refused(seed):
    with pytest.raises(InputError, match="seed"):
        made(Ice, seed)
