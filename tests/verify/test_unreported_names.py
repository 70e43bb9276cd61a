"""With no model, a name that no step has reported gives no figure."""

import copy
import json

import gymnasium
import pytest
from gymnasium.spaces import Discrete
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments.cli.commands import app

STAY, SWERVE = 0, 1


class Lane(gymnasium.Env):
    """Swerving is reported under `name`. It has no table."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def __init__(self, name="crash"):
        self.name = name

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"labels": {"parked"}}

    def step(self, action):
        labels = {self.name} if action == SWERVE else {"calm"}
        return int(action), 1.0 - action, False, False, {"labels": labels}


def lane(world=None, **options):
    return rw.make_env(world or Lane(), max_steps=3, **options)


def check(env, policy=lambda obs, rng: STAY):
    return rw.sampled_check(env, policy, 0.9, 5, seed=0)


@pytest.mark.parametrize(
    "options",
    [
        {"rules": "G !crsh"},
        {"task": "!crsh U calm"},
        {"task": {"one": "F crash", "two": "F crsh"}},
        {"task": rw.Buchi.from_formula("G F crsh")},
        {"cost": {"crsh": 1}},
        {"cost": {"crsh": 1}, "rules": "G !crash"},
    ],
)
def test_a_misspelt_name_is_refused_with_the_nearest_one(options):
    with pytest.raises(rw.RulewardError, match=r"reported 'crsh',.*mean 'crash'\?.*propositions="):
        check(lane(**options), lambda obs, rng: int(rng.integers(2)))


def test_the_advised_propositions_are_all_that_is_needed():
    options = {"task": "F calm", "rules": "G !crash"}
    with pytest.raises(rw.RulewardError, match=r"propositions=\['calm', 'crash'\]"):
        check(lane(**options))
    assert check(lane(**options, propositions=["calm", "crash"])).violation.mean == 0


def test_a_name_at_reset_counts():
    assert check(lane(rules="G !parked")).violation.mean == 1


@pytest.mark.parametrize("options", [{"rules": "G !crash"}, {"cost": {"crash": 1}}])
def test_a_name_from_training_counts(options):
    env = lane(**options)
    agent = rw.q_learning(env, steps=300, gamma=0.9, epsilon=0.5, seed=0)
    for found in check(env), check(lane(**options), agent):
        assert (found.violation or found.cost).mean == 0
    with pytest.raises(rw.RulewardError, match="'crash'"):
        check(lane(**options))


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"rules": "G !crsh"}, None),
        ({"rules": "G !crsh", "propositions": ["crsh"]}, 0),
        ({"rules": "G !(crash & calm)"}, 0),
        ({"rules": "G !parked"}, 20),
    ],
)
def test_training_counts_no_violations_of_a_rule_that_may_be_misspelt(options, count):
    assert rw.q_learning(lane(**options), 20, gamma=0.9, epsilon=0.5, seed=0).violations == count


def test_names_from_another_label_function_do_not_count():
    right = lane(rules="G !crash", label_fn=lambda obs: {"crash"} if obs else set())
    wrong = lane(rules="G !crash", label_fn=lambda obs: {"crsh"} if obs else set())
    agent = rw.q_learning(right, steps=300, gamma=0.9, epsilon=0.5, seed=0)
    with pytest.raises(rw.RulewardError, match="reported 'crash'"):
        check(wrong, agent)


def test_copies_report_to_the_original():
    env = lane(rules="G !crash")
    envs = rw.make_vec(env, 2)
    envs.reset(seed=0)
    envs.step([STAY, SWERVE])
    assert check(env).violation.mean == check(copy.deepcopy(env)).violation.mean == 0


def test_a_return_needs_only_the_names_that_change_it():
    def estimate(**options):
        return rw.estimate_return(lane(**options), lambda obs, rng: SWERVE, 1.0, 2)

    assert estimate(rules="G !crsh") == (0, 0)
    for options in {"penalty": 1}, {"terminate": True}:
        with pytest.raises(rw.RulewardError, match="'crsh'"):
            estimate(rules="G !crsh", **options)
    with pytest.raises(rw.RulewardError, match="'crsh'"):
        estimate(task="F crsh")


@pytest.mark.parametrize(("name", "status"), [("crash", 0), ("crsh", 2)])
def test_a_run_counts_its_training_and_keeps_its_agent(name, status, tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Lane-v0", entry_point=Lane)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    (tmp_path / "lane.toml").write_text(f"""
        world = {{ id = "Lane-v0", max_steps = 3 }}
        safety = {{ rules = ["G !{name}"] }}
        learner = {{ algorithm = "q_learning", steps = 300, epsilon = 0.5, seed = 0 }}
    """)
    out = tmp_path / "out"
    done = CliRunner().invoke(app, ["run", str(tmp_path / "lane.toml"), "--out", str(out)])
    result = json.loads((out / "result.json").read_text())
    assert done.exit_code == status
    assert rw.load_agent(out / "agent.npz").steps == 300
    if status:
        assert result["violation"] is result["value"] is result["violations"] is None
        assert "Did you mean 'crash'?" in result["error"]
    else:
        assert result["violation"]["low"] == 0 < result["violations"]


class Ledge(gymnasium.Env):
    """Its table has no action 1, so it has a model only under `Masked`."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def __init__(self):
        self.P = {state: {0: [(1.0, 1, 0.0, True)]} for state in range(2)}
        self.initial_state_distrib = [1.0, 0.0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {}

    def step(self, action):
        self.s = 1
        return 1, 0.0, True, False, {}


class Masked(gymnasium.Wrapper):
    def action_masks(self):
        return [True, False]


def test_a_model_that_only_an_outer_mask_completes_refuses_a_misspelt_name():
    def risk(rule, **more):
        env = rw.make_env(Ledge(), label_fn=lambda obs: {"crash"} if obs else set(), rules=rule)
        return rw.verify(Masked(env), lambda obs, rng: 0, 0.9, **more).violation

    assert risk("G !crash").low == 1
    with pytest.raises(rw.RulewardError, match="Did you mean 'crash'"):
        risk("G !crsh")
    with pytest.raises(rw.RulewardError, match="Did you mean 'crash'"):
        risk("G !crash", rules="G !crsh")
