"""A file's variables in states and runs, and files with several rewards of which none is named."""

import pickle

import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._report.episode import played, retraced

pytest.importorskip("stormpy")

BRIDGE = """mdp
module robot
  x : [0..2] init 0;
  fallen : bool init false;
  [walk] !fallen & x < 2 -> (x'=x+1);
  [run]  !fallen & x = 0 -> 0.9:(x'=2) + 0.1:(fallen'=true);
endmodule
label "river" = fallen;
label "across" = x=2;
rewards "time" true : 1; endrewards
rewards "fuel" [run] true : 5; endrewards
"""


def runs(obs, rng):
    return int(obs[0] == 0)


@pytest.fixture
def model(load):
    return load(".prism", BRIDGE)


def test_states_show_their_variables(model):
    assert repr(model.states[model.reset()]) == "{'fallen': False, 'x': 0}"
    assert model.states[-2:] == list(model.states)[2:]
    assert [model.number(state) for state in model.states] == [0, 1, 2, 3]
    assert list(pickle.loads(pickle.dumps(model)).states) == list(model.states)
    with pytest.raises(rw.RulewardError, match="is no state"):
        model.number({"fallen": True, "x": 2})
    with pytest.raises(rw.RulewardError, match="each of fallen, x"):
        model.number({"x": 2})


def test_a_violating_run_shows_the_variables(model):
    env = rw.make_env(model, task="F across", rules="G !river", max_steps=3)
    (step,) = rw.verify(env, runs, 0.9).violating_run
    assert (step.state, step.next_state) == ({"fallen": False, "x": 0}, {"fallen": True, "x": 0})


def test_a_page_shows_every_variable_of_a_large_model(load):
    spares = "".join(f"a_spare_flag_{number:02} : bool;\n" for number in range(20))
    model = load(".prism", BRIDGE.replace("module robot\n", f"module robot\n{spares}"))
    env = rw.make_env(model, task="F across", rules="G !river", max_steps=3)
    frames = retraced(rw.verify(env, runs, 0.9).violating_run, bind(env), None)
    assert frames[-1].seen.endswith("a_spare_flag_19=False, fallen=True, x=0")
    assert played(bind(env), None, runs, 3, 0)[0].seen == frames[0].seen


def test_what_needs_no_reward_needs_no_name(model):
    assert float(rw.max_success(rw.make_env(model, task="F across", max_steps=1))) == 0.9
    labelled = rw.make_env(model, rules="G !far", label_fn=lambda s: {"far"} if s == 1 else set())
    assert float(rw.min_violation(labelled)) == 0
    env = rw.make_env(model, task="F(x > 1)", rules="G !river", max_steps=3)
    env.reset(seed=0)
    assert [env.step(0)[1] for _ in range(2)] == [0, 1]


def stepped(env):
    env.reset()
    env.step(0)


@pytest.mark.parametrize(
    "use",
    [
        stepped,
        lambda env: rw.solve(env, 0.9),
        lambda env: rw.verify(env, runs, 0.9),
        lambda env: rw.estimate_return(env, runs, 0.9),
        lambda env: rw.q_learning(env, steps=10),
        rw.Model.from_env,
    ],
)
@pytest.mark.parametrize("task", [{}, {"task": "F across", "world_reward": 1}])
def test_what_needs_the_reward_is_refused(model, use, task):
    env = rw.make_env(model, rules="G !river", max_steps=3, **task)
    with pytest.raises(rw.RulewardError, match=r"several rewards: (time, fuel|fuel, time)"):
        use(env)


def test_no_other_form_of_the_model_pays_zero(model, tmp_path):
    for use in [
        model.to_arrays,
        lambda: model.step(0, 0),
        lambda: rw.solve(model.negated(), 0.9),
        lambda: rw.solve(rw.Model.hull([model, model]), 0.9),
        lambda: rw.make_vec(model, 2, max_steps=3),
        lambda: rw.export_drn(rw.make_env(model, rules="G !river"), tmp_path / "out.drn"),
    ]:
        with pytest.raises(rw.RulewardError, match="several rewards"):
            use()
