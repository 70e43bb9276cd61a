"""An environment's product as a model, and a model as matrices."""

import numpy as np
import pytest

import ruleward as rw

CELLS = "SFFFFHFHFFFHHFFG"
COUNTING = rw.RewardMachine(
    {0: {"hole": rw.FAIL, "goal / (Z)": rw.To(rw.DONE, 1), "/ (NZ)": rw.To(0, 0.1, (-1,))}},
    counters=(3,),
)
SETTINGS = {
    "plain": {"task": "F goal", "obs_type": "dict"},
    "penalty": {"task": "F goal", "rules": "G !hole", "penalty": 2, "terminate": True},
    "counter": {"task": COUNTING, "rules": "G !hole"},
    "clock": {"task": "F goal", "rules": "G !hole", "clock": True, "max_steps": 12},
    "mask": {"task": "F goal", "rules": "G !hole", "max_risk": 0.5, "shield": "mask"},
    "budget": {"task": "F goal", "rules": "G !hole", "max_risk": 0.1, "shield": "budget"},
    "no task": {},
}


def lake(**settings):
    def labels(obs):
        return {"G": {"goal"}, "H": {"hole"}}.get(CELLS[obs], set())

    return rw.make_env("FrozenLake-v1", label_fn=labels, **settings)


def best_actions(model, gamma):
    moves, rewards, start = model.to_arrays()
    values = np.zeros(len(start))
    for _ in range(300):
        q = rewards + gamma * np.column_stack([matrix @ values for matrix in moves])
        values = q.max(axis=1)
    assert all(np.allclose(matrix.sum(axis=1), 1) for matrix in moves)
    return q.argmax(axis=1), start @ values


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_value_iteration_on_the_arrays_gives_a_policy_that_is_certified_optimal(settings):
    model = rw.Model.from_env(env := lake(**settings))
    actions, value = best_actions(model, 0.9)
    policy = dict(zip(map(str, model.observations), actions, strict=True))
    assert len(policy) == model.n_states
    certificate = rw.verify(env, lambda obs, rng: policy[str(obs)], 0.9)
    again = rw.solve(rw.Model.from_arrays(*model.to_arrays()), 0.9).value
    for figure in certificate.value, certificate.optimum, again:
        assert float(figure) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_every_real_step_is_one_of_the_models(settings):
    model = rw.Model.from_env(env := lake(**settings))
    number = {str(obs): state for state, obs in enumerate(model.observations)}
    (moves, rewards, start), rng = model.to_arrays(), np.random.default_rng(0)
    for seed in range(30):
        state, over = number[str(env.reset(seed=seed)[0])], False
        assert start[state] > 0
        while not over:
            offered = np.isfinite(rewards[state])
            assert "max_risk" not in settings or (offered == env.action_masks()).all()
            action = int(rng.choice(np.flatnonzero(offered)))
            obs, _, ended, cut, _ = env.step(action)
            assert moves[action][state, number[str(obs)]] > 0
            state, over = number[str(obs)], ended or cut


def test_the_models_labels_give_the_environments_probabilities():
    model = rw.Model.from_env(env := lake(**SETTINGS["clock"]))
    again = rw.make_env(model, task="F success", rules="G !violation")
    ours = rw.verify(again, lambda obs, rng: 1, 0.9)
    theirs = rw.verify(env, lambda obs, rng: 1, 0.9)
    assert 0 < float(ours.success) == pytest.approx(float(theirs.success), abs=1e-6)
    assert 0 < float(ours.violation) == pytest.approx(float(theirs.violation), abs=1e-6)


def test_an_ending_in_a_state_that_also_goes_on_gets_one_more_state():
    model = rw.Model.from_env(rw.Model.from_outcomes([[[(0.5, 0, 1, False), (0.5, 0, 3, True)]]]))
    moves, rewards, start = model.to_arrays()
    assert list(model.observations) == [0]
    assert moves[0].toarray().tolist() == [[0.5, 0.5], [0, 1]]
    assert (rewards.tolist(), start.tolist()) == ([[2], [0]], [1, 0])


def test_a_counter_without_a_bound_and_a_world_without_a_model_are_refused(monkeypatch):
    monkeypatch.setattr(rw.limits, "counter_range", 16)
    rising = rw.RewardMachine({0: {"!goal": rw.To(0, add=(1,))}}, counters=(0,))
    with pytest.raises(rw.LimitError, match="A model lists every state"):
        rw.Model.from_env(lake(task=rising))
    with pytest.raises(rw.NotExactError):
        rw.Model.from_env(rw.make_env("CartPole-v1"))
