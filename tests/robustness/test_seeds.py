"""A seed repeats, and gives the same on the compiled path as by stepping."""

from functools import cache, partial

import numpy as np
import pytest
from released import settings as s
from released.pins import differences, digest, plain

import ruleward as rw

Q, SARSA, EXPECTED, PLANNER = rw.q_learning, rw.sarsa, rw.expected_sarsa, rw.model_based
SCHEDULES = {"alpha": rw.Exponential(0.5, 0.05, 1500), "epsilon": rw.Linear(1, 0.1, 1000)}
TWO_RULES = ["G !lava", "G(key -> X !key)"]

shielded = partial(s.key_door, max_risk=0.3, shield="mask")
guarded_bridge = partial(s.ruled_bridge, max_risk=0)
penalised = partial(s.key_door, rules=TWO_RULES, penalty=0.05)
terminated = partial(s.key_door, penalty=1, terminate=True)

LEARNERS = {
    "q_learning, defaults": (Q, s.bridge, {}),
    "q_learning, by episodes": (Q, partial(s.bridge, None), {"steps": None, "episodes": 60}),
    "q_learning, schedules": (Q, s.key_door, SCHEDULES),
    "q_learning, counterfactual": (Q, s.office, {"counterfactual": True, "initial_q": 1}),
    "q_learning, shaping": (Q, s.key_door, {"shaping": True, "gamma": 0.95}),
    "q_learning, both": (Q, penalised, {"counterfactual": True, "shaping": True}),
    "q_learning, counters": (Q, s.letters, {"epsilon": 0.3, "gamma": 0.99}),
    "q_learning, counters met": (Q, s.letters, {"counterfactual": True, "epsilon": 0.5}),
    "q_learning, counters listed": (Q, s.letters, {"counterfactual": [(0,), (2,), (1,)]}),
    "q_learning, several starts": (Q, partial(s.several_starts, world_reward=0.5), {}),
    "q_learning, uneven starts": (Q, s.uneven_model, {}),
    "q_learning, discrete": (Q, partial(s.key_door, obs_type="discrete"), {}),
    "q_learning, penalty": (Q, penalised, {}),
    "q_learning, terminate": (Q, terminated, {"counterfactual": True}),
    "q_learning, shield": (Q, shielded, {"counterfactual": True, "epsilon": 0.4}),
    "q_learning, shield, counters": (
        Q,
        partial(s.mail, max_risk=0.9, shield="mask"),
        {"counterfactual": True},
    ),
    "q_learning, FrozenLake": (Q, s.lake, {"initial_q": 0.5}),
    "q_learning, Taxi": (Q, partial(s.taxi, max_risk=0), {"alpha": 1, "initial_q": 1}),
    "sarsa, defaults": (SARSA, s.bridge, {}),
    "sarsa, schedules, shaping": (SARSA, s.several_starts, {"shaping": True, **SCHEDULES}),
    "sarsa, counters": (SARSA, s.letters, {}),
    "sarsa, shield": (SARSA, shielded, {"epsilon": 0.3, "initial_q": 0.5}),
    "expected_sarsa, defaults": (EXPECTED, s.bridge, {}),
    "expected_sarsa, schedules, shaping": (EXPECTED, terminated, {"shaping": True, **SCHEDULES}),
    "expected_sarsa, counters": (EXPECTED, s.letters, {}),
    "expected_sarsa, shield": (EXPECTED, shielded, {"epsilon": 0.3}),
    "model_based, defaults": (PLANNER, s.bridge, {"steps": 600}),
    "model_based, several starts": (PLANNER, s.several_starts, {"steps": 600}),
    "model_based, counters": (PLANNER, s.letters, {"steps": 400}),
    "model_based, terminate": (PLANNER, terminated, {"steps": 600, "gamma": 0.95}),
    "model_based, shield": (PLANNER, guarded_bridge, {"steps": 600}),
    "model_based, FrozenLake": (PLANNER, s.lake, {"steps": 600}),
    "q_learning, checkpoints": (Q, s.key_door, {"checkpoints": 700, "initial_q": 1}),
    "model_based, checkpoints": (
        PLANNER,
        s.ruled_bridge,
        {"steps": 600, "checkpoints": [100, 450]},
    ),
}
# Gymnasium's worlds draw in their own way, so on them each path has an agent of its own.
OWN_DRAWS = ["model_based, FrozenLake", "q_learning, FrozenLake", "q_learning, Taxi"]
CONTINUED = [
    "q_learning, schedules",
    "q_learning, counters met",
    "sarsa, shield",
    "expected_sarsa, schedules, shaping",
    "model_based, several starts",
]


def train(name, stepping=False):
    learner, make, options = LEARNERS[name]
    env = s.stepping(make()) if stepping else make()
    return learner(env, **{"steps": 2000, "seed": 7, **options}), env


def an_agent(env):
    return rw.q_learning(env, steps=20_000, alpha=0.3, epsilon=0.3, initial_q=0.5, seed=1)


def a_drawing_function(env):
    return lambda obs, rng: int(rng.integers(4)) if rng.random() < 0.5 else 1


POLICIES = {
    "agent": (s.key_door, an_agent),
    "agent, counters": (s.letters, an_agent),
    "agent, several starts": (s.several_starts, an_agent),
    "agent, shield": (partial(s.colour_bomb, max_risk=0.01, shield="mask"), an_agent),
    "array": (s.bridge, s.an_array),
    "array, shield": (partial(shielded, obs_type="discrete"), s.an_array),
    "array, uneven starts": (s.uneven_model, s.an_array),
    "function": (s.bridge, lambda env: rw.worlds.bridge.bridge_policy),
    "function, penalty": (penalised, s.a_function),
    "random_policy": (s.ruled_bridge, lambda env: rw.worlds.bridge.random_policy),
    "drawing function": (s.ruled_bridge, a_drawing_function),
}


@cache
def built(make, make_policy):
    env = make()
    return env, make_policy(env)


def sampling(name, stepping=False):
    env, policy = built(*POLICIES[name])
    env = s.stepping(env) if stepping else env
    total, rewards = rw.run_episode(env, policy, 0.9, 30, 3)
    check = rw.sampled_check(env, policy, 0.95, 60, seed=5, confidence=0.9)
    figures = [check.value, check.success, check.violation]
    return {
        "run_episode": [float(total), len(rewards), digest(np.array(rewards, float))],
        "estimate_return": rw.estimate_return(env, policy, 0.9, 60, 25, seed=4),
        "sampled_check": [each and [each.mean, each.low, each.high] for each in figures],
    }


TRACED = {
    "Bridge": partial(rw.worlds.Bridge, 0.3, -0.01),
    "Office": partial(rw.worlds.Office, 0.2),
    "ColourBomb 1": rw.worlds.ColourBomb,
    "ColourBomb 2": partial(rw.worlds.ColourBomb, 2),
    "uneven starts": lambda: s.uneven_model().as_env(),
    "several starts": partial(s.several_starts, world_reward=0.5),
    "counters": s.letters,
    "penalty": penalised,
    "terminate": terminated,
    "shield": shielded,
    "FrozenLake, shield": partial(s.lake, max_risk=0.5, shield="mask"),
}
INFO = ["labels", "is_success", "automaton_state", "violated_rules", "constraint", "shield"]


def tracing(name, seed):
    env, steps, seen = TRACED[name](), [], []
    obs, info = env.reset(seed=seed)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=400).tolist():
        seen.append([obs, [info.get(key) for key in INFO]])
        obs, reward, ended, cut, info = env.step(action)
        steps.append([obs, float(reward), bool(ended), bool(cut)])
        if ended or cut:
            seen.append([obs, [info.get(key) for key in INFO]])
            obs, info = env.reset()
    return {
        "first observations": plain([obs for obs, _ in seen[:8]]),
        "reward, ends, cuts": [sum(step[at] for step in steps) for at in (1, 2, 3)],
        "digests": {"steps": digest(steps), "info": digest(seen)},
    }


def learning(name, stepping=False):
    agent, env = train(name, stepping)
    assert agent.compiled == (not stepping)
    return learnt(name, agent, env)


def learnt(name, agent, env):
    return s.learnt(agent, env, shaped="shaping" in LEARNERS[name][2])


def assert_same(first, second):
    assert not list(differences(plain(first), plain(second), "result"))


@pytest.mark.parametrize("name", LEARNERS)
def test_a_seed_gives_one_agent(name):
    compiled = learning(name)
    stepped = learning(name, stepping=True)
    assert_same(compiled, learning(name))
    if name in OWN_DRAWS:
        assert_same(stepped, learning(name, stepping=True))
    else:
        assert_same(compiled, stepped)


@pytest.mark.parametrize("stepping", [False, True], ids=["compiled", "stepping"])
@pytest.mark.parametrize("name", CONTINUED)
def test_a_saved_agent_goes_on_as_it_would_have(tmp_path, name, stepping):
    agent, env = train(name)
    agent.save(tmp_path / "agent.npz")
    loaded = rw.load_agent(tmp_path / "agent.npz")
    agent.learn(env, steps=333).learn(env, 5)
    if stepping:
        env = s.stepping(env)
    loaded.learn(env, steps=333).learn(env, 5)
    assert_same(learnt(name, agent, env), learnt(name, loaded, env))


@pytest.mark.parametrize("name", POLICIES)
def test_a_seed_gives_one_sample(name):
    first = sampling(name)
    assert_same(first, sampling(name))
    assert_same(first, sampling(name, stepping=True))


@pytest.mark.parametrize("name", TRACED)
def test_a_seed_gives_one_trace_and_another_seed_another(name):
    first = tracing(name, seed=11)
    assert_same(first, tracing(name, seed=11))
    assert first != tracing(name, seed=12)
