"""Discrete spaces that do not start at 0 give what the same world gives when counted from 0."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from specimens import Ledge, ledge, stepped

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._experiments.cli.playing import Game
from ruleward._report.episode import played
from ruleward._report.grid_scene import scene_of

STARTS = [(-2, -1), (10, 5)]  # Of the observations, and of the actions.
each_start = pytest.mark.parametrize("starts", STARTS)
SHIELDS = [{}, {"max_risk": 0.0}, {"max_risk": 0.3, "shield": "budget"}]


def figures(certificate):
    return [float(each) for each in (certificate.value, certificate.success, certificate.violation)]


@each_start
@pytest.mark.parametrize("explore", [False, True])
def test_a_plan_takes_the_worlds_own_actions(starts, explore):
    state, action = starts
    env = rw.make_env(Ledge(*starts), explore=explore)
    plan = rw.solve(env, 0.5)
    # Jumping from cell 1 pays 1 with probability 3/4, and the start is one walk from there.
    assert float(plan.value) == pytest.approx(0.375)
    assert [plan.predict(state + cell) for cell in range(3)] == [action + a for a in (1, 2, 1)]
    assert plan.action_probabilities(state).tolist() == [0, 1, 0]
    assert float(rw.verify(env, plan, 0.5).value) == pytest.approx(0.375)


@each_start
def test_a_table_of_lists_is_read_by_position(starts):
    world = Ledge(*starts)
    world.P = [list(row.values()) for row in world.P.values()]
    assert float(rw.solve(world, 0.5).value) == pytest.approx(0.375)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", [lambda env: env, stepped], ids=["compiled", "stepping"])
@pytest.mark.parametrize(
    ("learner", "options", "settings"),
    [
        *((rw.q_learning, shield, {"counterfactual": True}) for shield in SHIELDS),
        (
            rw.q_learning,
            {"task": rw.Buchi.from_formula("F G !pit & G F walked")},
            {"counterfactual": True},
        ),
        (rw.sarsa, {"masked": True}, {}),
        (rw.model_based, {"task": "paying"}, {}),
        (rw.hierarchical, {}, {}),
        (rw.lagrangian, {}, {"max_risk": 0.1}),
    ],
)
def test_each_learner_learns_the_same_table(learner, options, settings, path, tmp_path):
    plain, shifted = (
        learner(path(ledge(*starts, **options)), steps=300, seed=0, **settings)
        for starts in ((0, 0), (-2, -1))
    )
    shifted.save(tmp_path / "agent")
    loaded = rw.load_agent(tmp_path / "agent")
    assert plain.rewards.tolist() == loaded.rewards.tolist()
    start = ledge(0, 0, **options).reset(seed=0)[0]
    assert np.ptp(plain.q_values(start)) > 0
    for cell in range(3):
        here, there = [cell, *start[1:]], [cell - 2, *start[1:]]
        assert loaded.q_values(there).tolist() == plain.q_values(here).tolist()
        assert loaded.predict(there) == plain.predict(here) - 1


def test_the_rows_of_the_q_table_count_from_the_first_observation():
    agent = rw.q_learning(Ledge(-2, 5), 100, seed=0)
    assert agent.q_table.tolist() == [agent.q_values(obs).tolist() for obs in range(-2, 3)]
    with pytest.raises(rw.RulewardError, match="3 actions from 5, but"):
        rw.verify(Ledge(-2, 4), agent, 0.5)


@each_start
def test_every_kind_of_policy_is_verified_and_sampled(starts):
    state, action = starts
    env = ledge(*starts, task=None, obs_type="discrete")
    n = env.observation_space.n

    def jumper(obs, rng=None):
        return action + (2 if obs // 2 == 1 else 1)

    class Predicting:
        predict = staticmethod(jumper)

    class Drawing:
        predict = staticmethod(jumper)

        def action_probabilities(self, obs):
            return np.eye(3)[jumper(obs) - action]

    array = np.eye(3)[[jumper(obs) - action for obs in range(n)]]
    for policy in jumper, Predicting(), Drawing(), array, rw.solve(env, 0.5):
        found = rw.verify(env, policy, 0.5)
        assert (float(found.value), float(found.violation)) == pytest.approx((0.375, 0.25))
        for world in env, stepped(env):
            assert 0.1 < rw.sampled_check(world, policy, 0.5, 100, seed=0).violation.mean < 0.4
    assert [(step.state, step.action) for step in found.violating_run] == [
        (state, action + 1),
        (state + 1, action + 2),
    ]
    with pytest.raises(rw.RulewardError, match=f"between {action} and {action + 2}"):
        rw.verify(env, lambda obs, rng: action + 3, 0.5)


@each_start
def test_users_functions_are_given_the_worlds_own_actions(starts):
    env = ledge(*starts, task="paying", cost=lambda obs, a, after: float(a == starts[1] + 2))
    found = rw.verify(env, rw.solve(env, 0.5), 0.5)
    twin = ledge(0, 0, task="paying", cost=lambda obs, a, after: float(a == 2))
    assert figures(found) == figures(rw.verify(twin, rw.solve(twin, 0.5), 0.5))
    assert float(found.cost) == pytest.approx(1)


@each_start
@pytest.mark.parametrize("shield", ["mask", "budget"])
def test_a_shield_replaces_the_jump(starts, shield):
    first = starts[1]
    env = ledge(*starts, max_risk=0.1, shield=shield, counterfactual=True)
    assert env.reset(seed=0)[1]["shield"] == {"replaced": False, "action": first - 1}
    assert env.step(first + 1)[4]["shield"] == {"replaced": False, "action": first + 1}
    assert env.action_masks().tolist() == [True, True, False]
    info = env.step(first + 2)[4]
    assert info["shield"]["replaced"]
    assert info["shield"]["action"] in (first, first + 1)
    assert info["counterfactual"].action == first + 2
    with pytest.raises(rw.RulewardError, match=f"between {first} and {first + 2}"):
        env.step(first + 3)


@each_start
def test_a_never_ending_task_is_steered_by_adding_the_number_of_actions(starts):
    env = ledge(*starts, task=rw.Buchi.from_formula("F G !walked"))
    assert env.action_space == Discrete(6, start=starts[1])
    env.reset(seed=0)
    assert env.step(starts[1] + 1 + 3)[0][0] == starts[0] + 1
    assert float(rw.max_success(env)) == pytest.approx(1)


@each_start
@pytest.mark.parametrize("compiled", [True, False])
def test_a_vector_takes_the_worlds_own_actions(starts, compiled):
    state, first = starts
    options = {"rules": "G !pit", "max_risk": 0.0, "task": "F goal", "max_steps": 9}
    world = Ledge(*starts)
    envs = rw.make_vec(world, 2, label_fn=world.labels, counterfactual=not compiled, **options)
    assert envs.compiled == compiled
    assert envs.reset(seed=0)[1]["shield"]["action"].tolist() == [first - 1] * 2
    obs, *_, info = envs.step([first, first + 1])
    assert obs[:, 0].tolist() == [state, state + 1]
    assert info["shield"]["action"].tolist() == [first, first + 1]
    with pytest.raises(rw.RulewardError, match=f"from {first} to {first + 2}"):
        envs.step([first, first - 1])


def test_a_drn_file_names_the_worlds_own_actions(tmp_path):
    rw.export_drn(ledge(-2, -1), tmp_path / "ledge.drn")
    first_state = (tmp_path / "ledge.drn").read_text().split("\nstate ")[1]
    named = [line.split()[1] for line in first_state.splitlines() if "action" in line]
    assert named == ["-1", "0", "1"]
    assert rw.Model.load(tmp_path / "ledge.drn").n_actions == 3


@pytest.mark.parametrize(("first", "key", "walk"), [(5, "6", 6), (-1, "1", 0), (20, "1", 21)])
def test_a_key_of_play_is_the_action_if_all_are_digits(first, key, walk):
    game = Game(ledge(10, first, max_risk=0.0), 0)
    game.press(key)
    screen = game.screen(100, 40)
    assert "Observation 11" in screen
    assert f"asked for {walk}" in screen
    assert f"forbids {walk + 1};" in screen
    assert f"{key} {walk}," in screen


def test_a_grid_whose_actions_a_wrapper_renumbers_is_drawn():
    world = gymnasium.wrappers.TransformAction(
        rw.GridWorld("S.g"), lambda action: action - 1, Discrete(4, start=1)
    )
    env = rw.make_env(world, task="F g", max_steps=5, explore=True)
    problem = bind(env)
    frames = played(problem, scene_of(problem), rw.solve(env, 0.5), 5, 0)
    assert [(each.move.taken, each.move.happened) for each in frames[1:]] == [
        ("right", "moved right")
    ] * 2
