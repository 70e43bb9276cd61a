"""Learners, shields, certificates and pictures on explored worlds whose states may look alike."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import RecordEpisodeStatistics

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._experiments.cli.playing import Game
from ruleward._report.episode import retraced
from ruleward._report.grid_scene import scene_of

LEFT, RIGHT, WAIT = range(3)


class Doors(gymnasium.Env):
    """A hall, then two doors. An unseen tiger is behind the left one 3 times in 10."""

    observation_space, action_space = Discrete(3), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.tiger = 0, LEFT if self.np_random.random() < 0.3 else RIGHT
        return 0, {"labels": set()}

    def step(self, action):
        labels = set()
        if self.room == 0:
            self.room = 1
        elif action != WAIT:
            self.room, labels = 2, {"tiger" if action == self.tiger else "out"}
        return self.room, 0.0, self.room == 2, False, {"labels": labels}


class LockedDoors(Doors):
    def action_masks(self):
        return np.arange(3) != self.tiger


def doors(world=Doors, **options):
    return rw.make_env(
        world(), max_steps=8, explore=True, task="F out", rules="G !tiger", **options
    )


def lake_labels(cell):
    return {"hole"} if cell in (5, 7, 11, 12) else {"goal"} if cell == 15 else set()


def lake(**options):
    options = {"task": "F goal", "rules": "G !hole", **options}
    return rw.make_env("FrozenLake-v1", label_fn=lake_labels, **options)


def at_doors(env):
    env.reset(seed=0)
    return env.step(WAIT)[0]


@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa, rw.expected_sarsa])
def test_a_compiled_learner_cannot_see_the_tiger(learner):
    env = doors()
    agent = learner(env, steps=200_000, alpha=0.002, epsilon=0.5, seed=0)
    assert agent.compiled
    assert agent.q_values(at_doors(env))[:2] == pytest.approx([0.7, 0.3], abs=0.05)
    proof = rw.verify(env, agent, 0.9)
    figures = [float(each) for each in (proof.success, proof.violation, proof.value, proof.optimum)]
    assert figures == pytest.approx([0.7, 0.3, 0.63, 0.9])


@pytest.mark.parametrize("kind", ["mask", "budget"])
@pytest.mark.parametrize("learner", [rw.q_learning, rw.model_based])
def test_a_shield_can_see_the_tiger(kind, learner):
    env = doors(max_risk=0, shield=kind)
    agent = learner(env, steps=3000, seed=0)
    assert agent.violations == 0 < agent.rewards.sum()
    assert np.isfinite(agent.q_values(at_doors(env))).all()  # Neither door is always forbidden.
    proof = rw.verify(env, agent, 0.9)
    assert proof.violation.high == 0
    assert proof.success.low > 0.69


SHIELDS = [{}, {"max_risk": 0.2, "shield": "mask"}, {"max_risk": 0.2, "shield": "budget"}]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", SHIELDS, ids=str)
@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa])
def test_both_loops_learn_the_same_in_a_world_without_chance(options, learner):
    class Ring(gymnasium.Env):
        observation_space, action_space = Discrete(2), Discrete(3)

        def reset(self, *, seed=None, options=None):
            self.cell = 0
            return 0, {"labels": set()}

        def step(self, action):
            self.cell = (self.cell + (1, 2, 5)[action]) % 6
            labels = {2: {"pit"}, 3: {"a"}, 5: {"b"}}.get(self.cell, set())
            return self.cell // 3, 0.0, False, False, {"labels": labels}

    env = rw.make_env(
        Ring(), max_steps=9, explore=True, task="F(a & F b)", rules="G !pit", **options
    )
    settings = {"steps": 1500, "epsilon": 0.5, "seed": 1}
    settings |= {"counterfactual": True} if learner is rw.q_learning else {}
    compiled, stepped = learner(env, **settings), learner(RecordEpisodeStatistics(env), **settings)
    assert compiled.compiled
    assert not stepped.compiled
    assert compiled.rewards.sum() > 0
    assert compiled.lengths.tolist() == stepped.lengths.tolist()
    keys = list(stepped._state.table.all_keys())
    assert np.array_equal(compiled._values(keys), stepped._values(keys))


@pytest.mark.parametrize("learner", [rw.q_learning, rw.model_based])
def test_real_steps_under_a_budget_teach_the_same_with_and_without_a_table(learner):
    agents = [
        learner(RecordEpisodeStatistics(env), steps=400, seed=0, **optimism)
        for env in (lake(explore=each, max_risk=0.2, shield="budget") for each in (False, True))
        for optimism in [{"initial_q": 1} if learner is rw.q_learning else {}]
    ]
    keys = list(agents[0]._state.table.all_keys())
    assert np.array_equal(agents[0]._values(keys), agents[1]._values(keys))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_model_based_plan_keeps_to_the_shield_of_each_cell():
    env, plain = lake(explore=True, max_risk=0), lake(max_risk=0)
    agent = rw.model_based(env, steps=300, seed=0)
    for seed in range(5):
        obs, _ = plain.reset(seed=seed)
        for _ in range(10):
            assert np.isfinite(agent.q_values(obs)).tolist() == plain.action_masks().tolist()
            obs = plain.step(agent.predict(obs))[0]


def test_learning_goes_on_from_the_shared_rows():
    env = doors()
    agent = rw.q_learning(env, steps=5000, seed=0)
    before = agent.q_values(at_doors(env))
    assert agent.learn(env, steps=2).q_values(at_doors(env)) == pytest.approx(before, abs=0.1)


def test_masks_that_the_observation_hides_need_real_steps_or_a_shield():
    stepped = rw.q_learning(doors(LockedDoors, propositions=["tiger"]), steps=500, seed=0)
    env = doors(LockedDoors, propositions=["tiger"], max_risk=0)
    shielded = rw.q_learning(env, steps=500, seed=0)
    assert (stepped.compiled, shielded.compiled) == (False, True)
    assert stepped.violations == shielded.violations == 0


def test_the_best_figures_are_those_of_an_agent_that_sees_everything():
    env = doors()
    frontier, proof = rw.frontier(env, 0.9), rw.verify(env, lambda obs, rng: RIGHT, 0.9)
    assert float(proof.success) == pytest.approx(0.3)
    with pytest.warns(UserWarning, match="max_success .* sees the whole state"):
        assert float(rw.max_success(env, safe=True)) == pytest.approx(1)
    with pytest.warns(UserWarning, match="min_violation .* sees the whole state"):
        assert rw.min_violation(env).high == 0
    assert float(frontier.value_at(0)) == pytest.approx(0.9)
    for text in str(proof), proof._repr_html_(), repr(frontier):
        assert "sees the whole state" in text
    for bound in {}, {"max_risk": 0.1}:
        with pytest.raises(rw.NotExactError, match="several states share one"):
            rw.solve(doors(clock=True), 0.9, **bound)


def test_a_world_that_shows_its_state_is_solved_with_no_caveat():
    env = lake(explore=True)
    proof = rw.verify(env, rw.solve(env, 0.9), 0.9)
    assert float(proof.value) == pytest.approx(float(rw.solve(lake(), 0.9).value))
    assert "whole state" not in str(proof)
    with warnings.catch_warnings(action="error"):
        rw.max_success(env)
        rw.min_violation(env)


def test_stacked_frames_over_gymnasium_s_own_wrappers_keep_the_lake_s_figures():
    world = gymnasium.wrappers.FrameStackObservation(gymnasium.make("FrozenLake-v1"), 2)
    env, plain = rw.Explored(world), gymnasium.make("FrozenLake-v1")
    assert env.time_limit == 100
    found, known = (float(rw.exact_return(each, lambda obs, rng: 1, 0.9)) for each in (env, plain))
    assert found == pytest.approx(known, abs=1e-6)
    assert found > 0.01


def test_a_policy_that_peeks_is_refused():
    env = doors()
    with pytest.raises(rw.NotExactError, match="two different actions"):
        rw.verify(env, lambda obs, rng: 1 - env.unwrapped.tiger, 0.9)


def test_a_clock_and_a_cost():
    env = doors(clock=True, cost={"tiger": 10})
    agent = rw.lagrangian(env, steps=20_000, max_cost=5, alpha=0.01, seed=0)
    assert agent.compiled
    assert float(rw.verify(env, lambda obs, rng: LEFT, 0.9).cost) == pytest.approx(3)


def test_storm_reads_the_chain_of_a_policy(tmp_path):
    stormpy = pytest.importorskip("stormpy")
    rw.export_drn(doors(), path := tmp_path / "doors.drn", lambda obs, rng: LEFT)
    chain = stormpy.build_model_from_drn(str(path))
    found = stormpy.model_checking(chain, stormpy.parse_properties('P=? [F "violation"]')[0])
    assert found.get_value(chain.initial_states[0]) == pytest.approx(0.3)


def test_replayed_rows_follow_the_shield_of_the_state_left():
    rows = []
    for explore in False, True:
        env = lake(explore=explore, task="F(goal & F hole)", max_risk=0, counterfactual=True)
        env.reset(seed=0)
        infos = [env.step(step % 4)[4] for step in range(40)]
        rows.append([[row.config for row in info["counterfactual"].rows] for info in infos])
    assert rows[0] == rows[1]


def test_an_explored_grid_is_drawn_as_its_table_is(tmp_path):
    policy = rw.solve(lake(), 0.9)
    pictures = []
    for explore in False, True:
        figure = rw.draw(lake(explore=explore), path := tmp_path / "lake.png", policy=policy)
        assert figure.axes
        pictures.append(path.read_bytes())
    assert pictures[0] == pictures[1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_violating_run_shows_its_own_cells_and_budgets():
    problem = bind(lake(explore=True, max_risk=0.2, shield="budget"))
    run = rw.verify(problem, lambda obs, rng: 1, 0.9).violating_run
    frames = retraced(run, problem, scene_of(problem))
    places = [run[0].places[0], *(step.places[1] for step in run)]
    assert [f.board.agent for f in frames] == [problem.source.observe(s) for s, _ in places]
    assert all(frame.gauges["Budget left"] for frame in frames[:-1])


def test_a_policy_is_not_drawn_where_a_cell_has_several_states():
    world = gymnasium.wrappers.FrameStackObservation(rw.make_env("FrozenLake-v1"), 2)
    with pytest.raises(rw.RulewardError, match="more to its state than the grid shows"):
        rw.draw(rw.Explored(world), policy=lambda obs, rng: 0)


def test_playing_shows_the_shield_of_the_inner_state():
    env = doors(max_risk=0, shield="budget")
    game = Game(env, 0)
    game.press("2")
    assert f"forbids {env.unwrapped.tiger};" in game.screen(80, 24)


def refusal(env):
    with pytest.raises(rw.NotExactError, match="no exact model") as caught:
        rw.exact_return(env, lambda obs, rng: 0, 0.9)
    return str(caught.value)


def shifted(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1)


@pytest.mark.parametrize(
    "world",
    [
        Doors,
        lambda: shifted(gymnasium.make("FrozenLake-v1")),
        lambda: gymnasium.make("Blackjack-v1"),
    ],
)
def test_a_refusal_suggests_exploring(world):
    assert "explore=True" in refusal(world())


@pytest.mark.parametrize(
    "env",
    [
        lambda: gymnasium.make("CartPole-v1"),
        lambda: gymnasium.make("MountainCar-v0"),
        lambda: gymnasium.make("Pendulum-v1"),
        lambda: shifted(lake()),
        lambda: shifted(rw.Explored(Doors())),
        lambda: rw.make_env("FrozenLake-v1", label_fn=lambda obs: 1 / 0),
        lambda: rw.make_env("FrozenLake-v1", task="F goal"),
        lambda: rw.make_env("bridge", cost=lambda *step: np.random.random()),
    ],
)
def test_a_refusal_does_not_suggest_what_cannot_help(env):
    assert "explore=True" not in refusal(env())
