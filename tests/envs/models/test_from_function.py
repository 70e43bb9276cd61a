"""Models written as functions on the user's own states."""

import pickle
import random

import numpy as np
import pytest
from specimens import assert_holds

import ruleward as rw

WIN = 0.4


def bet(purse, stake):
    money = purse[1]
    results = (WIN, money + stake), (1 - WIN, money - stake)
    return [(p, ("coins", left), float(left == 8), left in (0, 8)) for p, left in results]


def gambler(start=("coins", 2)):
    """Bold play is optimal against such odds (Dubins and Savage), so 2 coins are worth WIN ** 2."""
    return rw.Model.from_function(
        start,
        lambda purse: range(1, min(purse[1], 8 - purse[1]) + 1),
        bet,
        labels=lambda purse: {0: {"broke"}, 8: {"rich"}}.get(purse[1], ()),
    )


def test_the_gambler_has_the_known_value_and_needs_no_label_function():
    assert_holds(rw.solve(gambler(), 1).value, WIN**2)
    env = rw.make_env(gambler({("coins", 2): 0.5, ("coins", 4): 0.5}), task="F rich")
    certificate = rw.verify(env, rw.solve(env, 1), 1)
    assert_holds(certificate.success, (WIN**2 + WIN) / 2)
    assert certificate.assumes == ()


def test_states_and_numbers_lead_to_each_other_also_after_pickling():
    model = pickle.loads(pickle.dumps(gambler()))
    assert sorted(model.states) == [("coins", money) for money in range(9)]
    assert [model.number(state) for state in model.states] == list(range(9))
    assert model.states[model.reset()] == ("coins", 2)
    for stranger in ("coins", 9), []:
        with pytest.raises(rw.RulewardError, match="is no state"):
            model.number(stranger)


def test_a_violating_run_shows_the_users_states():
    env = rw.make_env(gambler(), rules="G !broke")
    run = rw.verify(env, lambda obs, rng: 1, 0.9).violating_run
    assert [(step.state, step.next_state) for step in run] == [
        (("coins", 2), ("coins", 1)),
        (("coins", 1), ("coins", 0)),
    ]


def test_errors_about_a_missing_action_show_the_users_state():
    env = rw.make_env(gambler(), task="F rich")
    with pytest.raises(rw.RulewardError, match=r"action 4 .* state \('coins', 2\)"):
        rw.verify(env, lambda obs, rng: 4, 0.9)
    env.reset(seed=0)
    with pytest.raises(rw.RulewardError, match=r"\('coins', 2\) has no action 0.*\[1, 2\]"):
        env.step(0)


@pytest.mark.parametrize("learn", [rw.q_learning, rw.sarsa, rw.model_based])
@pytest.mark.parametrize("shield", [None, "mask", "budget"])
def test_learners_and_shields_keep_to_each_states_actions(learn, shield):
    bound = {"max_risk": 0.9, "shield": shield} if shield else {}
    env = rw.make_env(gambler(), task="F rich", rules="G !broke", max_steps=30, **bound)
    agent = learn(env, steps=3000, gamma=0.99, seed=0)
    certificate = rw.verify(env, agent, 0.99)
    assert certificate.success.low <= WIN**2
    assert not shield or certificate.violation <= 0.9
    mean, _ = rw.estimate_return(env, agent, 0.99, 4000, 30, seed=0)
    assert mean == pytest.approx(float(rw.exact_return(env, agent, 0.99)), abs=0.03)


def test_nothing_is_asked_of_a_final_or_an_impossible_state():
    table = {"a": [(1, "end", 3, True), (0, "nowhere", 0, False)]}
    model = rw.Model.from_function({"a": 1, "never": 0}, 2, lambda state, action: table[state])
    assert model.states == ("a", "end")
    assert not hasattr(model.as_env(), "action_masks")
    assert_holds(rw.solve(model, 1).value, 3)


def test_a_state_met_first_as_an_ending_is_still_explored_when_an_episode_goes_on_from_it():
    def step(state, action):
        yield (1, "b", 0, action == 0) if state == "a" else (1, "b", 7, True)

    assert_holds(rw.solve(rw.Model.from_function("a", 2, step), 1).value, 7)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"step": lambda s, a: [(0.5, s, 0, False)]}, "State 'home', action 0.*sum to 0.5"),
        ({"step": lambda s, a: [(2, s, 0, 0), (-1, "x", 0, 0)]}, "'home'.*no probability"),
        ({"step": lambda s, a: [(1, [1, 2], 0, False)]}, r"'home'.*\[1, 2\] is not hashable"),
        ({"step": lambda s, a: (1, s, 0, False)}, "'home', action 0: an outcome is"),
        ({"step": lambda s, a: None}, "'home', action 0: step must return"),
        ({"step": lambda s, a: 1 / 0}, r"step\('home', 0\) raised ZeroDivisionError"),
        ({"step": lambda s, a: [(1, s, random.random(), False)]}, "draws random numbers"),
        ({"start": np.zeros(2)}, r"array\(\[0., 0.\]\) is not hashable"),
        ({"start": {"home": 0.5}}, "start probabilities sum to 0.5"),
        ({"start": {"home": -1}}, r"start\['home'\]"),
        ({"actions": lambda s: []}, "State 'home' has no action"),
        ({"actions": lambda s: 2}, "State 'home'.*indices"),
        ({"actions": lambda s: [True, False]}, "State 'home': an action"),
        ({"actions": lambda s: [1, 0, 1]}, "State 'home'.*no mask"),
        ({"actions": lambda s: [2 * 10**9]}, "Number the actions from 0"),
        ({"actions": 0}, "actions"),
        ({"labels": lambda s: "goal"}, r"labels\('home'\) must be a set"),
        ({"labels": {"goal": [0]}}, "labels must be a function"),
    ],
)
def test_a_mistake_is_refused_with_its_state(changed, message):
    sound = {"start": "home", "actions": 1, "step": lambda s, a: [(1, s, 0, False)]}
    with pytest.raises(rw.RulewardError, match=message):
        rw.Model.from_function(**sound | changed)


def test_a_state_that_grows_for_ever_meets_the_limit(monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_states", 50)
    with pytest.raises(rw.LimitError, match=r"\(50,\).*explored_states"):
        rw.Model.from_function((0,), 1, lambda s, a: [(1, (s[0] + 1,), 0, False)])
