"""The hierarchical learner: known answers, both paths, its files and its refusals."""

import gymnasium
import numpy as np
import pytest
from released.second import FOLDER

import ruleward as rw
from ruleward._errors import InputError
from ruleward.worlds import Craft
from ruleward.worlds.letter import LetterWorldCountingRewardMachine

AUTHORS = {"alpha": 0.5, "initial_q": 2, "seed": 0}
ERRANDS = {"both": "F(coffee & F office) & F(mail & F office)", "tour": "!plant U (a & F b)"}


def stepped(env):
    return gymnasium.wrappers.RecordEpisodeStatistics(env)


def corridor(row, task, **more):
    return rw.make_env(Craft(map=f"{'X' * len(row)}\n{row}\n"), task=task, max_steps=50, **more)


def test_an_option_takes_the_nearest_wood_where_the_optimum_takes_the_other():
    env = corridor("Xa A  abX", "F(wood & F toolshed)")
    agent = rw.hierarchical(env, steps=20_000, epsilon=0.5, **AUTHORS)
    found = rw.verify(env, agent, 0.9)
    assert agent.compiled
    assert float(found.value) == pytest.approx(0.9**7, abs=1e-5)  # Two steps left, six right.
    assert float(found.optimum) == pytest.approx(0.9**3, abs=1e-5)


@pytest.mark.parametrize("row", ["Xa A   fcX", "Xf A   acX", "Xca   A fX", "Xcf   A aX"])
def test_the_controller_and_the_certified_policy_find_the_better_order(row):
    env = corridor(row, rw.worlds.craft.TASKS["shears"])
    agent = rw.hierarchical(env, steps=30_000, epsilon=rw.Linear(1, 0, 25_000), **AUTHORS)
    assert float(rw.verify(env, agent, 0.9).value) == pytest.approx(0.9**8, abs=1e-5)
    assert set(agent.lengths[-50:]) == {9}


@pytest.mark.parametrize(
    ("world", "given"),
    [
        (lambda: rw.worlds.Office(0.1), {"task": ERRANDS}),
        (lambda: rw.worlds.Office(), {"task": ERRANDS, "rules": "!mail W coffee", "penalty": 1}),
        (lambda: rw.worlds.Office(), {"task": ERRANDS, "rules": "G !plant", "max_risk": 0}),
        (lambda: rw.worlds.Bridge(0.2), {"task": "F goal", "world_reward": 1}),
    ],
)
@pytest.mark.parametrize("replays", [True, False])
@pytest.mark.filterwarnings("ignore:The learner saw no reward")
def test_both_paths_learn_the_same(world, given, replays):
    env = rw.make_env(world(), max_steps=60, **given)
    fast, slow = (
        rw.hierarchical(each, steps=1500, counterfactual=replays, **AUTHORS).learn(each, steps=500)
        for each in (env, stepped(env))
    )
    assert (fast.compiled, slow.compiled) == (True, False)
    assert fast.violations == slow.violations
    np.testing.assert_array_equal(fast.lengths, slow.lengths)
    np.testing.assert_array_equal(fast.rewards, slow.rewards)
    obs, _ = env.reset(seed=0)
    for _ in range(60):
        np.testing.assert_array_equal(fast.q_values(obs), slow.q_values(obs))
        obs, _, *over, _ = env.step(fast.predict(obs))
        obs = env.reset()[0] if any(over) else obs


def test_it_does_every_task_under_a_shield_and_checkpoints_change_nothing():
    env = rw.make_env("office", task=ERRANDS, rules="G !plant", max_risk=0, max_steps=1000)
    agent = rw.hierarchical(env, steps=40_000, checkpoints=10_000, **AUTHORS)
    found = rw.verify(env, agent, 0.9)
    assert agent.violations == 0
    assert [float(each.success) for each in found.by_task.values()] == [1, 1]
    assert float(agent.curve[-1].value) == pytest.approx(float(found.value), abs=1e-5)
    plain = rw.hierarchical(env, steps=40_000, **AUTHORS)
    np.testing.assert_array_equal(agent.q_table, plain.q_table)


@pytest.mark.parametrize("wrap", [lambda env: env, stepped])
def test_a_loaded_agent_goes_on_as_the_saved_one(tmp_path, wrap):
    env = wrap(corridor("Xa A   fcX", rw.worlds.craft.TASKS["shears"]))
    agent = rw.hierarchical(env, steps=500, **AUTHORS)
    agent.save(tmp_path / "agent")
    loaded = rw.load_agent(tmp_path / "agent").learn(env, steps=500)
    np.testing.assert_array_equal(loaded.q_table, agent.learn(env, steps=500).q_table)
    np.testing.assert_array_equal(loaded.lengths, agent.lengths)


SAMPLE = FOLDER / "agent_options.npz"


@pytest.mark.parametrize("name", ["controller", "policies", "returns"])
@pytest.mark.parametrize("damage", [lambda x: x[1:], lambda x: x * np.nan])
def test_damaged_options_are_refused(tmp_path, name, damage):
    with np.load(SAMPLE) as stored:
        np.savez(tmp_path / "bad.npz", **{**stored, name: damage(stored[name])})
    with pytest.raises(InputError, match="damaged"):
        rw.load_agent(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({}, "from a task"),
        ({"task": rw.Buchi.from_formula("G F goal")}, "never-ending"),
        ({"task": "F goal", "clock": True}, "the clock"),
        ({"task": "F goal", "rules": "G !pit", "shield": "budget", "max_risk": 0.1}, "budget"),
    ],
)
def test_refusals(given, name):
    with pytest.raises(InputError, match=name):
        rw.hierarchical(rw.make_env("bridge", max_steps=30, **given), steps=10)


def test_counters_are_refused():
    env = rw.make_env(
        rw.worlds.LetterWorld(), task=LetterWorldCountingRewardMachine(), max_steps=30
    )
    with pytest.raises(InputError, match="counters"):
        rw.hierarchical(env, steps=10)


@pytest.mark.parametrize("wrap", [lambda env: env, stepped])
def test_options_do_not_carry_over_to_a_smaller_task(wrap):
    agent = rw.hierarchical(corridor("XA abX", "F(wood & F toolshed)"), steps=500, **AUTHORS)
    with pytest.raises(InputError, match="another shape"):
        agent.learn(wrap(corridor("XA abX", "F wood")), steps=10)
