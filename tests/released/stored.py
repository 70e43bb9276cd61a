"""The samples of release 4a80dfb: how each was written, and what using it gives."""

import io
import json
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
from released import settings as s
from released.pins import SAMPLES, digest

import ruleward as rw

AGENT, EXPERIMENT = SAMPLES / "shielded_agent.npz", SAMPLES / "every_table.toml"
MODEL, BUFFER = SAMPLES / "dqn.zip", SAMPLES / "dqn_buffer.pkl"

agent_env = partial(s.mail, max_risk=0.9, shield="mask")


def write_agent(path):
    options = {"alpha": rw.Exponential(0.5, 0.05, 4000), "epsilon": rw.Linear(1, 0.2, 4000)}
    options |= {"counterfactual": True, "shaping": True, "checkpoints": 1000}
    rw.q_learning(agent_env(), steps=3000, gamma=0.95, seed=0, **options).save(path)


def opening_the_agent():
    agent, env = rw.load_agent(AGENT), agent_env()
    return s.learnt(agent, env) | s.certified(env, agent, 0.95) | {"compiled": agent.compiled}


def running_the_experiment():
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = [sys.executable, "-m", "ruleward", "run", EXPERIMENT, "--json", "--out", out]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert result == json.loads((out / "result.json").read_text(encoding="utf-8"))
        assert {"agent.npz", "experiment.toml", "report.html"} < {p.name for p in out.iterdir()}
        agent = rw.load_agent(out / "agent.npz")
    return result | {"checkpoints": [point.steps for point in agent.curve]}


def sweeping_the_experiment():
    with tempfile.TemporaryDirectory() as folder:
        study = rw.sweep(EXPERIMENT, Path(folder, "study"), jobs=1)
        agents = [rw.load_agent(Path(run.folder, "agent.npz")) for run in study.runs]
    return {
        "runs": [[run.settings, run.seed, run.error] for run in study.runs],
        "table": [row.settings for row in study.table],
        "steps": [agent.steps for agent in agents],
    }


def drn_env(rows, **options):
    world = rw.GridWorld(rows, step_reward=-0.125, slip=0.25)
    options |= {"task": "F(a & F b)", "rules": "G !x", "world_reward": 1, "obs_type": "discrete"}
    return rw.make_env(world, max_steps=20, **options)


def write_product(path):
    rw.export_drn(drn_env(["aSb", ".x."], max_risk=0.5, shield="mask"), path)


def write_policy(path):
    env = drn_env(["aSb", "Sx."])
    # Powers of two, so that no sum depends on the order of adding.
    shares = np.array([0.5, 0.25, 0.125, 0.125])
    rw.export_drn(env, path, shares[s.an_array(env).argsort(axis=1, kind="stable")])


def dqn_env():
    world = rw.GridWorld("a.S.b", slip=0.1)
    return rw.make_env(world, task="F(a & F b)", max_steps=20, obs_type="box", counterfactual=True)


def write_dqn(path):
    """Write the model and, since the two belong together, its buffer."""
    from stable_baselines3 import DQN

    model = DQN(
        "MlpPolicy",
        dqn_env(),
        replay_buffer_class=rw.sb3.CounterfactualReplayBuffer,
        policy_kwargs={"net_arch": [16]},
        buffer_size=160,
        learning_rate=1e-2,
        target_update_interval=25,
        exploration_final_eps=0.6,
        train_freq=1,
        gamma=0.9,
        seed=0,
        device="cpu",
    ).learn(1500)
    model.save_replay_buffer(BUFFER)
    whole = io.BytesIO()
    model.save(whole)
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if name != "system_info.txt":  # It describes the computer, and loading ignores it.
                new.writestr(name, old.read(name))


def load_dqn():
    from stable_baselines3 import DQN

    model = DQN.load(MODEL, dqn_env(), device="cpu")
    model.load_replay_buffer(BUFFER)
    return model


def opening_the_dqn():
    model = load_dqn()
    rows = model.replay_buffer
    columns = [rows.observations, rows.actions, rows.next_observations, rows.rewards, rows.dones]
    return s.certified(dqn_env(), rw.sb3.Normalized(model, None), 0.9) | {
        "steps, rows, position": [model.num_timesteps, rows.size(), rows.pos],
        "rows": digest(columns),
    }


WRITERS = {
    AGENT: write_agent,
    MODEL: write_dqn,
    SAMPLES / "product.drn": write_product,
    SAMPLES / "policy.drn": write_policy,
}
USES = {
    "agent, opened": opening_the_agent,
    "experiment, run": running_the_experiment,
    "experiment, swept": sweeping_the_experiment,
    "DQN, opened": opening_the_dqn,
}
