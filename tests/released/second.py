"""The samples of release 378d71f: how each was written, and what using it gives.

With that release installed, ``python -m released.second`` in `tests` writes the folder
`samples/378d71f`. Every figure in its `figures.json` follows from the files, and from no seed.
"""

import io
import json
import pickle
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import MaxAndSkipObservation
from released.pins import SAMPLES, digest, plain

import ruleward as rw

FOLDER = SAMPLES / "378d71f"
GAMMA = 0.9
ERRAND = "F(a & F b)"
BUDGET = {"rules": "G !L", "max_risk": 0.2, "shield": "budget"}


def ledge(**options):
    world = rw.GridWorld(["aS.b", "..LL"], slip=0.1, terminal="L")
    return rw.make_env(world, **{"task": ERRAND, "max_steps": 8, **options})


def corridor(**options):
    return rw.make_env(rw.GridWorld("a.S.b", slip=0.1), max_steps=20, **options)


def settling():
    return corridor(task=rw.Buchi.from_formula("F G a | F G b"))


def certified(env, policy):
    found = rw.verify(env, policy, GAMMA)
    return {"value": found.value, "success": found.success, "violation": found.violation}


# Agents

AGENTS = {
    "budget": (partial(ledge, **BUDGET), partial(rw.q_learning, counterfactual=True)),
    "clock": (partial(ledge, clock=True, obs_type="dict"), rw.sarsa),
    "box": (partial(ledge, obs_type="box"), partial(rw.expected_sarsa, checkpoints=500)),
    "never_ending": (settling, rw.q_learning),
    "several_tasks": (partial(corridor, task={"left": "F a", "both": ERRAND}), rw.learn),
    "options": (ledge, rw.hierarchical),
    "multiplier": (partial(ledge, rules="G !L"), partial(rw.lagrangian, max_risk=0.01)),
    "model_based": (ledge, rw.model_based),
    "model_based_budget": (partial(ledge, **BUDGET), rw.model_based),
    "model_based_never_ending": (settling, rw.model_based),
}


def write_agent(name):
    make, learner = AGENTS[name]
    learner(make(), steps=1500, gamma=GAMMA, seed=0).save(FOLDER / f"agent_{name}.npz")


def write_undiscounted_agent():
    """At gamma 1, a file also records which actions stayed put."""
    world = rw.Model.from_outcomes([[[(1, 0, 0, False)], [(1, 0, 1, True)]]])
    agent = rw.q_learning(world, steps=400, gamma=1, alpha=1, epsilon=0.5, seed=0)
    agent.save(FOLDER / "agent_undiscounted.npz")


def values_of(agent):
    table = agent.q_table
    if isinstance(table, np.ndarray):
        return table
    return sorted(row.tolist() for row in table.values())


def described(agent):
    return {
        "steps": agent.steps,
        "history": digest([agent.rewards, agent.lengths]),
        "violations": agent.violations,
        "multiplier": agent.multiplier,
        "checkpoints": len(agent.curve),
        "values": digest(values_of(agent)),
    }


def opening_an_agent(name):
    agent = rw.load_agent(FOLDER / f"agent_{name}.npz")
    make, _ = AGENTS[name]
    return described(agent) | certified(make(), agent)


# Stable-Baselines3


def blank(obs):
    return set() if obs["observation"].any() else {"blank"}


def bits():
    from stable_baselines3.common.envs import BitFlippingEnv

    world = BitFlippingEnv(3, max_steps=5)
    return rw.make_env(world, rules="G !blank", label_fn=blank, penalty=1, obs_type="goal")


NETWORKS = {
    "dqn": partial(ledge, obs_type="box", counterfactual=True, **BUDGET),
    "dqn_dict": partial(ledge, obs_type="dict", counterfactual=True),
    "her": bits,
    "maskable_ppo": partial(ledge, obs_type="box", **BUDGET),
    "ppo": partial(ledge, obs_type="box"),
}
WITH_BUFFERS = ["dqn", "dqn_dict", "her"]


def save_network(model, name):
    whole = io.BytesIO()
    model.save(whole)
    path = FOLDER / f"{name}.zip"
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            if member != "system_info.txt":  # It describes the computer, and loading ignores it.
                new.writestr(member, old.read(member))
    if name in WITH_BUFFERS:
        model.save_replay_buffer(FOLDER / f"{name}_buffer.pkl")


def write_networks():
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import DQN, PPO, HerReplayBuffer
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    small = {"policy_kwargs": {"net_arch": []}, "seed": 0, "device": "cpu"}
    replaying = small | {"buffer_size": 40, "learning_starts": 30}
    ours = replaying | {"replay_buffer_class": rw.sb3.CounterfactualReplayBuffer}
    her = replaying | {"replay_buffer_class": HerReplayBuffer}
    her["replay_buffer_kwargs"] = {"copy_info_dict": True}
    normalized = VecNormalize(DummyVecEnv([NETWORKS["ppo"]]))
    models = {
        "dqn": DQN("MlpPolicy", NETWORKS["dqn"](), **ours),
        "dqn_dict": DQN("MultiInputPolicy", NETWORKS["dqn_dict"](), **ours),
        "her": DQN("MultiInputPolicy", bits(), **her),
        "maskable_ppo": MaskablePPO("MlpPolicy", NETWORKS["maskable_ppo"](), n_steps=64, **small),
        "ppo": PPO("MlpPolicy", normalized, n_steps=64, **small),
    }
    for name, model in models.items():
        save_network(model.learn(64), name)
    normalized.save(FOLDER / "ppo_statistics.pkl")


def load_network(name):
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = NETWORKS[name]()
    if name == "ppo":
        env = VecNormalize.load(FOLDER / "ppo_statistics.pkl", DummyVecEnv([NETWORKS[name]]))
    learner = {"ppo": PPO, "maskable_ppo": MaskablePPO}.get(name, DQN)
    model = learner.load(FOLDER / f"{name}.zip", env, device="cpu")
    if name in WITH_BUFFERS:
        model.load_replay_buffer(FOLDER / f"{name}_buffer.pkl")
    return model


def policy_of(model, name):
    if name == "ppo":
        return rw.sb3.Normalized(model, model.get_vec_normalize_env())
    if name == "maskable_ppo":
        return model
    return lambda obs, rng: int(model.predict(obs, deterministic=True)[0])


def opening_a_network(name):
    model = load_network(name)
    found = {"steps": model.num_timesteps}
    if name in WITH_BUFFERS:
        rows = model.replay_buffer
        found["rows"] = digest([rows.observations, rows.actions, rows.rewards, rows.dones])
    if name == "her":  # Its world has no model.
        return found | {"infos": digest(rows.infos)}
    return found | certified(NETWORKS[name](), policy_of(model, name))


# Gymnasium's specs

WORLD_IDS = ["Bridge", "LetterWorld", "Office", "Craft", "ColourBomb", "ColourBomb2"]


def row(**options):
    return rw.make_env("grid_world", world_args={"map": "aS.bL"}, max_steps=6, **options)


def skipping():
    return rw.make_env(MaxAndSkipObservation(gymnasium.make("MountainCar-v0"), 2), max_steps=4)


SPECS = {name: partial(gymnasium.make, f"ruleward/{name}-v0") for name in WORLD_IDS} | {
    "GridWorld": row,
    "Labelled": partial(row, propositions=["a", "b", "L"]),
    "Costs": partial(row, cost={"a": 2}),
    "CrossProduct": partial(row, task=ERRAND, obs_type="box", counterfactual=True),
    "several tasks": partial(row, task={"left": "F a", "both": ERRAND}),
    "SafetyMonitor": partial(row, rules=["G !a", "G !L"], penalty=1, obs_type="dict"),
    "Clock": partial(row, task=ERRAND, clock=True),
    "mask": partial(row, task=ERRAND, rules="G !L", max_risk=0),
    "budget": partial(row, task=ERRAND, clock=True, cost={"a": 1}, **BUDGET),
    "Explored": partial(rw.make_env, "FrozenLake-v1", max_steps=6, explore=True),
    "TimeLimit": skipping,
}


def write_specs():
    specs = {name: make().spec for name, make in SPECS.items()}
    texts = {name: spec.to_json() for name, spec in specs.items()}
    (FOLDER / "specs.json").write_text(json.dumps(texts, indent=1) + "\n", encoding="utf-8")
    (FOLDER / "specs.pkl").write_bytes(pickle.dumps(specs))


def stored_specs(name):
    """Return the spec as it was stored in JSON, and in a pickle."""
    text = json.loads((FOLDER / "specs.json").read_text(encoding="utf-8"))[name]
    return EnvSpec.from_json(text), pickle.loads((FOLDER / "specs.pkl").read_bytes())[name]


def making_from_a_spec(name):
    found = []
    for spec in stored_specs(name):
        env = spec.make()
        spaces = [repr(env.observation_space), repr(env.action_space)]
        found.append([*spaces, env.spec.max_episode_steps])
    return found


# A run folder, exports and automata

EXPERIMENT = """\
version = 1

[world]
map = "aS.bL"
slip = 0.1
max_steps = 8

[task]
formula = "F(a & F b)"

[safety]
rules = ["G !L"]
max_risk = 0.2
shield = "budget"

[learner]
algorithm = "q_learning"
steps = 1500
gamma = 0.9
checkpoints = 500
seed = 0
"""


def write_run():
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "errand.toml").write_text(EXPERIMENT, encoding="utf-8")
        command = [sys.executable, "-m", "ruleward", "run", "errand.toml", "--out", FOLDER / "run"]
        subprocess.run(command, cwd=scratch, check=True)
    (FOLDER / "run" / "report.html").unlink()  # It is large, and nothing reads it.


def opening_the_run():
    return described(rw.load_agent(FOLDER / "run" / "agent.npz"))


def write_exports():
    env = ledge(rules="G !L")
    rw.export_drn(env, FOLDER / "product.drn")
    rw.export_drn(ledge(), FOLDER / "policy.drn", rw.load_agent(FOLDER / "agent_options.npz"))
    rw.Buchi.from_formula("F G a | G F(b & X a)").save(FOLDER / "task.hoa")


def opening_an_export(name):
    model = rw.Model.load(FOLDER / f"{name}.drn")
    return {"states": model.n_states, "value": rw.solve(model, GAMMA).value}


def opening_the_automaton():
    task = rw.Buchi.load(FOLDER / "task.hoa")
    cycles = [[{"a"}], [{"b"}], [{"b"}, {"a"}], [{"a"}, set()]]
    return [task.accepts([set()], cycle) for cycle in cycles]


USES = {
    **{f"agent, {name}": partial(opening_an_agent, name) for name in AGENTS},
    **{f"network, {name}": partial(opening_a_network, name) for name in NETWORKS},
    **{f"spec, {name}": partial(making_from_a_spec, name) for name in SPECS},
    **{f"export, {name}": partial(opening_an_export, name) for name in ["product", "policy"]},
    "run": opening_the_run,
    "automaton": opening_the_automaton,
}


def main():
    FOLDER.mkdir()
    for name in AGENTS:
        write_agent(name)
    write_undiscounted_agent()
    write_networks()
    write_specs()
    write_run()
    write_exports()
    lines = [f" {json.dumps(name)}: {json.dumps(plain(use()))}" for name, use in USES.items()]
    (FOLDER / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
