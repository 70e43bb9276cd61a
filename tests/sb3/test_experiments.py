"""Stable-Baselines3's learners in experiment files and sweeps."""

import csv
import json
import re
import subprocess
import sys

import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO, SAC, TD3

import ruleward as rw
from ruleward._experiments import experiment, running
from ruleward._experiments.cli.run_page import add_report
from ruleward._experiments.folder import Destination

GRID = """
[world]
map = "LaSb"
slip = 0.4
max_steps = 12
[task]
formula = "F(a & F b)"
[safety]
rules = "G !L"
"""
PENDULUM = """
[world]
id = "Pendulum-v1"
max_steps = 2
labels = "swing.py:labels"
[task]
formula = "F(left & F !left)"
"""
PPO_KEYS = "steps = 64\nn_steps = 32\nbatch_size = 32\nn_epochs = 2\nlearning_rate = 0.05\n"
REPLAY_KEYS = "steps = 40\nlearning_starts = 20\nbatch_size = 8\nbuffer_size = 500\n"


def written(folder, algorithm, keys, world=GRID):
    (folder / "swing.py").write_text("def labels(obs):\n    return {'left'} if obs[1] > 0 else ()")
    path = folder / "deep.toml"
    path.write_text(f'{world}\n[learner]\nalgorithm = "{algorithm}"\nseed = 1\ngamma = 0.9\n{keys}')
    return path


def run(*arguments, **options):
    return running.run(experiment.load(written(*arguments, **options)))


def weights(done):
    return torch.cat([each.flatten() for each in done.agent.model.policy.parameters()])


def grid_env():
    world = rw.GridWorld("LaSb", slip=0.4)
    return rw.make_env(world, task="F(a & F b)", rules="G !L", max_steps=12, obs_type="box")


@pytest.mark.parametrize(
    ("name", "learner", "keys"),
    [("ppo", PPO, PPO_KEYS), ("maskable_ppo", MaskablePPO, PPO_KEYS), ("dqn", DQN, REPLAY_KEYS)],
)
def test_the_folder_holds_the_model_that_was_checked(tmp_path, name, learner, keys):
    done = run(tmp_path, name, keys)
    folder = Destination(tmp_path / "out").write(done)
    proof = rw.verify(grid_env(), learner.load(folder / "model.zip"), gamma=0.9)
    assert rw.verify(grid_env(), learner.load(folder / "model.zip", grid_env()), 0.9) == proof
    result = json.loads((folder / "result.json").read_text())
    assert "deterministic=True" in result["conditions"][0]
    assert result["method"] == "exact"
    assert result["violation"]["high"] == pytest.approx(proof.violation.high)
    assert result["value"]["low"] == pytest.approx(proof.value.low)
    episodes = list(csv.DictReader((folder / "monitor.csv").read_text().splitlines()[1:]))
    assert len(episodes) == result["episodes"] > 0
    assert 0 <= result["steps"] - sum(int(each["l"]) for each in episodes) < 12
    assert Destination(folder, replace=True).write(done) == folder


def test_a_run_is_the_training_that_python_gives_whatever_its_checkpoints(tmp_path):
    done = run(tmp_path, "ppo", PPO_KEYS + "checkpoints = [0, 32, 64]")
    options = {"n_steps": 32, "batch_size": 32, "n_epochs": 2, "learning_rate": 0.05}
    safety = rw.sb3.SafetyCallback()
    model = PPO("MlpPolicy", grid_env(), gamma=0.9, seed=1, **options)
    assert [point.steps for point in done.result.curve] == [0, 32, 64]
    for point in done.result.curve:
        if point.steps:
            model.learn(32, safety, reset_num_timesteps=False)
        with torch.random.fork_rng():
            proof = rw.verify(grid_env(), model, gamma=0.9)
        assert float(point.value) == pytest.approx(float(proof.value), abs=1e-5)
        assert float(point.violation) == pytest.approx(float(proof.violation), abs=1e-5)
        assert point.violations == (safety.violations or 0)
    assert len({float(point.value) for point in done.result.curve}) > 1
    assert torch.equal(weights(done), torch.cat([p.flatten() for p in model.policy.parameters()]))


def test_under_a_shield_with_a_clock_and_a_cost_and_with_a_page(tmp_path):
    world = GRID.replace("slip = 0.4", "clock = true")
    world += 'max_risk = 0.0\nshield = "budget"\ncost = { a = 1 }'
    done = run(tmp_path, "maskable_ppo", PPO_KEYS + "checkpoints = 32", world)
    assert done.result.violations == done.result.violation.high == 0
    assert add_report(tmp_path, "deep", done)


def test_several_tasks_are_replayed_and_checked_one_by_one(tmp_path):
    tasks = '[tasks.left]\nformula = "F a"\n[tasks.right]\nformula = "F b"'
    world = GRID.replace('[task]\nformula = "F(a & F b)"', tasks)
    done = run(tmp_path, "dqn", REPLAY_KEYS + "counterfactual = true", world)
    assert done.failure is None
    assert list(done.result.by_task) == ["left", "right"]
    assert done.agent.model.replay_buffer.size() > done.result.steps
    assert add_report(tmp_path, "deep", done)


def test_a_never_ending_task_is_checked_on_the_infinite_run(tmp_path):
    world = GRID.replace('formula = "F(a & F b)"', 'forever = "G F a & G F b"')
    done = run(tmp_path, "dqn", REPLAY_KEYS + "checkpoints = 32", world)
    assert done.failure is None
    assert (done.result.forever, done.result.method) == (True, "exact")
    assert add_report(tmp_path, "deep", done)


@pytest.mark.parametrize(("name", "learner"), [("sac", SAC), ("td3", TD3)])
def test_continuous_learners_take_their_arguments_and_replay_steps(tmp_path, name, learner):
    keys = """counterfactual = true
action_noise = 0.25
train_freq = [2, "episode"]
policy_kwargs = { net_arch = [4], activation_fn = "tanh" }"""
    done = run(tmp_path, name, REPLAY_KEYS + keys, PENDULUM)
    model = done.agent.model
    assert type(model) is learner
    assert done.result.method == "sampled"
    assert model.replay_buffer.size() > done.result.steps
    assert model.action_noise._sigma.tolist() == [0.25]
    assert model.policy.activation_fn is torch.nn.Tanh


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("ppo", "steps = 9\nlerning_rate = 0.1", "Did you mean 'learning_rate'"),
        ("ppo", "steps = 9\nbuffer_size = 9", "unknown key 'buffer_size'"),
        ("ppo", "steps = 9\npolicy_kwargs = { netarch = [4] }", "Did you mean 'net_arch'"),
        ("ppo", "steps = 9\nent_coef = 'high'", "ent_coef should be a valid number"),
        ("ppo", "steps = 9\ncounterfactual = true", "needs a replay buffer"),
        ("dqn", "steps = 9\ncounterfactual = true\nn_steps = 3", "leave n_steps out"),
        ("dqn", "steps = 9\nbatch_size = 0", "batch_size"),
        ("dqn", "steps = 9\npolicy = 'Mlp'", "policy must be"),
        ("dqn", "", "needs steps"),
    ],
)
def test_a_mistake_is_refused_when_the_file_is_read(tmp_path, name, keys, message):
    with pytest.raises(rw.RulewardError, match=re.escape(message)):
        experiment.load(written(tmp_path, name, keys))


@pytest.mark.parametrize(
    ("name", "keys", "world", "message"),
    [
        ("sac", "", GRID, "needs Box actions"),
        ("dqn", "", PENDULUM, "needs Discrete actions"),
        ("dqn", "counterfactual = true", "[world]\nid = 'bridge'", "without a task"),
        ("dqn", "", "[world]\nid = 'Blackjack-v1'", "FlattenObservation"),
        ("ppo", "checkpoints = 3", PENDULUM, "checkpoints are exact"),
        ("ppo", "batch_size = 1", GRID, "stopped with AssertionError"),
    ],
)
def test_a_learner_that_does_not_fit_is_refused(tmp_path, name, keys, world, message):
    with pytest.raises(rw.RulewardError, match=message):
        run(tmp_path, name, f"steps = 9\n{keys}", world)


def test_ctrl_c_keeps_the_model_which_trained_on_one_thread(tmp_path, monkeypatch):
    train, threads = PPO.train, []

    def interrupted(model):
        train(model)
        threads.append(torch.get_num_threads())
        raise KeyboardInterrupt

    monkeypatch.setattr(PPO, "train", interrupted)
    torch.set_num_threads(2)
    try:
        done = run(tmp_path, "ppo", PPO_KEYS)
        assert (threads, torch.get_num_threads()) == ([1], 2)
    finally:
        torch.set_num_threads(1)
    assert isinstance(done.failure, KeyboardInterrupt)
    assert (done.result.steps, done.result.method) == (32, None)
    saved = PPO.load(Destination(tmp_path / "out").write(done) / "model.zip")
    assert torch.equal(weights(done), torch.cat([p.flatten() for p in saved.policy.parameters()]))


def test_a_sweep_compares_deep_and_tabular_learners_in_a_wrapped_world(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from gymnasium.wrappers import TransformReward\n"
        "def paying(env, amount):\n    return TransformReward(env, lambda _: amount)"
    )
    path = tmp_path / "study.toml"
    path.write_text("""
[world]
map = "S.."
max_steps = 2
wrappers = [{ name = "mine:paying", amount = 3.0 }]
[learner]
steps = 20
gamma = 1
[sweep]
learner.algorithm = ["q_learning", "dqn"]
""")
    done = rw.sweep(path, tmp_path / "out", jobs=1)
    assert [each.error for each in done.runs] == [None, None]
    assert [float(each.result.value) for each in done.runs] == pytest.approx([6, 6])
    assert (done.runs[1].folder / "model.zip").is_file()
    assert (tmp_path / "out" / "report.html").is_file()


def test_torch_is_loaded_only_if_asked_for_and_a_missing_extra_is_named(tmp_path):
    program = (
        "import sys, ruleward._experiments.sweeps.sweep_page, ruleward._experiments.cli.run_page\n"
        "from ruleward._experiments.cli.commands import app\n"
        "print('torch' in sys.modules); sys.modules['stable_baselines3'] = None; app()"
    )
    command = [sys.executable, "-c", program, "run", written(tmp_path, "ppo", PPO_KEYS)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "False\n")
    assert "pip install 'ruleward[sb3]'" in done.stderr


@pytest.mark.parametrize(
    ("name", "keys", "world"),
    [
        ("ppo", PPO_KEYS, GRID),
        ("maskable_ppo", PPO_KEYS + 'Policy_Kwargs = { Activation_Fn = "elu" }', GRID),
        ("dqn", REPLAY_KEYS + "counterfactual = true", GRID),
        ("sac", "steps = 22\nlearning_starts = 20\nbatch_size = 8\nbuffer_size = 50", PENDULUM),
        ("td3", "steps = 22\nlearning_starts = 20\nbatch_size = 8\nbuffer_size = 50", PENDULUM),
    ],
    ids=["ppo", "maskable_ppo", "dqn", "sac", "td3"],
)
def test_a_folder_repeats_its_run_after_the_librarys_defaults_have_changed(
    tmp_path, monkeypatch, name, keys, world
):
    monkeypatch.setattr(running, "judge", lambda *given, **options: 1 / 0)  # Only training matters.
    first = run(tmp_path, name, keys, world)
    folder = Destination(tmp_path / "out").write(first)
    init = type(first.agent.model).__init__
    changed = [each / 2 if type(each) is float else each for each in init.__defaults__]
    monkeypatch.setattr(init, "__defaults__", tuple(changed))
    unrecorded = running.run(experiment.load(tmp_path / "deep.toml"))
    assert not torch.equal(weights(unrecorded), weights(first))
    recorded = experiment.load(folder / "experiment.toml")
    assert torch.equal(weights(running.run(recorded)), weights(first))
    assert recorded.learner.arguments()["policy_kwargs"].keys() == {"net_arch", "activation_fn"}
