"""Replay refuses code that behaves otherwise in real episodes than when it was tabulated."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import ruleward as rw
from ruleward._extract.sources.published_table import PublishedTable
from ruleward._mdp.model_env import ModelEnv

UP, RIGHT, DOWN, LEFT = range(4)
LAVA = 3


def corridor(world=None, max_steps=40, **options):
    """Three steps to the right is lava. Nothing ends an episode but the time limit."""
    world = world or rw.GridWorld("S..L")
    return rw.make_env(world, max_steps=max_steps, rules="G !L", **options)


def lava(obs):
    return {"L"} if obs == LAVA else set()


def stay(obs, rng):
    return LEFT


def counting(monkeypatch, owner, name):
    """Return a list that grows with each call of a function."""
    calls, original = [], getattr(owner, name)

    def counted(*args, **options):
        calls.append(args)
        return original(*args, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


def bored(env):
    """It goes right once it has seen one cell 30 times running, which no tabulation shows it."""
    seen = []

    def act(obs):
        seen.append(tuple(obs))
        return RIGHT if seen[-30:] == [seen[-1]] * 30 else LEFT

    return act


def late(env):
    clock = env.env
    while not isinstance(clock, TimeLimit):
        clock = clock.env
    return lambda obs: RIGHT if (clock._elapsed_steps or 0) >= 36 else LEFT


def peeking(env):
    return lambda obs: LEFT if env.unwrapped.s else RIGHT


def tiring(env):
    calls = iter(range(4000))  # More than tabulating takes.
    return lambda obs: RIGHT if next(calls, None) is None else LEFT


def alternating(env):
    calls = iter(range(10**9))
    return lambda obs: (LEFT, RIGHT)[next(calls) % 2]


def as_function(act):
    return lambda obs, rng: act(obs)


def as_object(act):
    return type("Policy", (), {"predict": lambda self, obs: act(obs)})()


def as_probabilities(act):
    reused = np.zeros(4)

    def action_probabilities(self, obs):
        reused[:] = np.eye(4)[act(obs)]
        return reused

    return type("Policy", (), {"action_probabilities": action_probabilities})()


FORMS = [as_function, as_object, as_probabilities]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("memory", [bored, late, peeking, tiring, alternating])
def test_a_policy_with_a_memory_gets_no_certificate(memory, form):
    env = corridor()
    with pytest.raises(rw.NotExactError, match=r"two different actions.*rw\.sampled_check"):
        rw.verify(env, form(memory(env)), 0.9)


@pytest.mark.parametrize("form", FORMS)
def test_the_same_forms_without_a_memory_are_certified(form):
    certificate = rw.verify(corridor(), form(lambda obs: LEFT if obs[0] else RIGHT), 0.9)
    assert certificate.violation.high == 0


def test_a_memory_that_shows_only_where_no_replay_goes_is_refused():
    visits = iter(range(10**9))
    with pytest.raises(rw.NotExactError, match="two different actions"):
        rw.verify(corridor(), lambda obs, rng: next(visits) // 9 % 4 if obs[0] else LEFT, 0.9)


@pytest.mark.parametrize("figure", [rw.verify, rw.exact_return])
def test_a_refusal_names_the_step_and_what_to_do(figure):
    env = corridor()
    with pytest.raises(rw.NotExactError) as refusal:
        figure(env, as_function(late(env)), 0.9)
    assert "at step 37 of replayed episode 1," in str(refusal.value)
    assert "3 and then 1" in str(refusal.value)
    assert "Let it depend on the observation alone" in str(refusal.value)


def test_an_episode_is_replayed_to_a_time_limit_beyond_the_usual_number_of_steps():
    env = corridor(limit := TimeLimit(rw.GridWorld("S..L"), 7000), max_steps=None)
    with pytest.raises(rw.NotExactError, match="at step 6,991 of"):
        rw.verify(env, lambda obs, rng: RIGHT if limit._elapsed_steps == 6990 else LEFT, 0.9)


def test_a_policy_that_draws_only_in_real_episodes_is_refused():
    env = corridor()
    is_late = late(env)

    def policy(obs, rng):
        return RIGHT if is_late(obs) == RIGHT and rng.random() < 1e-9 else LEFT

    with pytest.raises(rw.NotExactError, match="draws random numbers in real episodes"):
        rw.verify(env, policy, 0.9)


def by_clock(limit):
    return lambda: (limit._elapsed_steps or 0) > 35


def by_calls(limit):
    calls = iter(range(500))
    return lambda: next(calls, None) is None


def by_state(limit):
    return lambda: limit.unwrapped.s == 2


def by_own_generator(limit):
    rng = random.Random(0)
    return lambda: rng.random() < 1e-9


def by_worlds_generator(limit):
    return lambda: limit.unwrapped.np_random.random() < 1e-9


SOURCES = [by_clock, by_calls, by_state, by_own_generator, by_worlds_generator]
IMPURE = r"depends on more than its arguments.*Put whatever else it reads into the observation"


@pytest.mark.parametrize("source", SOURCES)
def test_labels_that_read_more_than_their_arguments_get_no_figure_and_no_shield(source):
    def make(**options):
        extra = source(limit := TimeLimit(rw.GridWorld("S..L"), 40))
        return corridor(
            limit,
            None,
            label_fn=lambda obs: {"L"} if extra() else lava(obs),
            propositions=["L"],
            **options,
        )

    with pytest.raises(rw.NotExactError, match=IMPURE):
        rw.min_violation(make())
    with pytest.raises(rw.NotExactError, match=IMPURE):
        make(max_risk=0.5)


@pytest.mark.parametrize("source", SOURCES)
def test_a_reward_function_that_reads_more_than_its_arguments_gets_no_figure(source):
    extra = source(limit := TimeLimit(rw.GridWorld("S..L"), 40))
    task = rw.RewardMachine({0: {"!L": rw.To(0, lambda obs, action, after: float(extra()))}})
    with pytest.raises(rw.NotExactError, match=IMPURE):
        rw.solve(rw.make_env(limit, task=task), 0.9)


def test_a_clock_is_found_though_most_episodes_end_long_before_it_strikes():
    limit = TimeLimit(rw.GridWorld("S.L", terminal="L"), 600)

    def labels(obs):
        return {"L"} if obs == 2 or (limit._elapsed_steps or 0) == 590 else set()

    with pytest.raises(rw.NotExactError, match="at step 590 of"):
        rw.min_violation(corridor(limit, None, label_fn=labels))


def test_our_own_plan_is_replayed_where_the_labels_are_the_users():
    """Only this plan stays at the start for long, and only then do the labels change."""
    world, trail = rw.GridWorld("S..L"), []

    def labels(obs):
        trail.append(obs)
        return {"L"} if trail[-35:] == [0] * 35 else lava(obs)

    plan = rw.solve(corridor(), 0.9)  # Nothing pays, so it takes the first action, into the wall.
    with pytest.raises(rw.NotExactError, match="differs from its model under this policy: at step"):
        rw.verify(corridor(world, label_fn=labels), plan, 0.9)


def test_a_reward_function_is_compared_under_the_plan_too():
    trail = []

    def pay(obs, action, next_obs):
        trail.append((obs, action))
        return float(trail[-60:] == [(0, UP)] * 60)

    def make(reward):
        task = rw.RewardMachine({0: {"!L": rw.To(0, reward)}})
        return rw.make_env(rw.GridWorld("S..L"), task=task, max_steps=80)

    with pytest.raises(rw.NotExactError, match="differs from its model under this policy"):
        rw.verify(make(pay), rw.solve(make(0.0), 0.9), 0.9)


@pytest.mark.parametrize(
    ("is_odd", "where"),
    [
        (lambda obs, clock: clock == 0, "reset really gave"),
        (lambda obs, clock: obs == 2 and clock, "action 1 really gave"),
    ],
    ids=["start", "end"],
)
def test_the_labels_at_both_ends_of_an_episode_are_compared(is_odd, where):
    limit = TimeLimit(rw.GridWorld("S.T", terminal="T"), 40)

    def labels(obs):
        return {"L"} if is_odd(obs, limit._elapsed_steps) else set()

    with pytest.raises(rw.NotExactError, match=where):
        rw.min_violation(corridor(limit, None, label_fn=labels, propositions=["L"]))


def test_a_limit_set_on_the_wrong_wrapper_does_not_shorten_the_certificate():
    env = corridor()
    env._max_episode_steps = 2
    certificate = rw.verify(env, lambda obs, rng: RIGHT, 0.9)
    assert (certificate.max_steps, certificate.violation.low) == (40, 1)


def test_a_time_limit_that_does_not_keep_time_is_refused():
    limit = TimeLimit(rw.GridWorld("S..L"), 40)

    def dawdle(obs, rng):
        limit._elapsed_steps = 0
        return LEFT

    with pytest.raises(rw.NotExactError, match="the time limit did not end the episode"):
        rw.verify(corridor(limit, None), dawdle, 0.9)


def test_where_all_the_code_is_ours_nothing_is_stepped_or_assumed(monkeypatch):
    steps = counting(monkeypatch, ModelEnv, "step")
    env = rw.make_env("bridge", max_steps=20, task="F goal", rules="G !pit", max_risk=0.0)
    for policy in rw.q_learning(env, steps=500, seed=0, checkpoints=2), rw.solve(env, 0.9):
        certificate = rw.verify(env, policy, 0.9)
        assert certificate.assumes == ()
        assert "assum" not in str(certificate).lower()
    assert not steps
    rw.verify(env, stay, 0.9)
    assert len(steps) >= 5000


def lake(**options):
    def labels(obs):
        return {"goal"} if obs == 15 else {"hole"} if obs in (5, 7, 11, 12) else set()

    world = gymnasium.make("FrozenLake-v1")
    return rw.make_env(world, task="F goal", rules="G !hole", label_fn=labels, **options)


def test_each_piece_of_users_code_has_its_sentence_which_is_printed():
    certificate = rw.verify(lake(), stay, 0.9)
    table, labels, policy = certificate.assumes
    assert table.startswith("The table P describes FrozenLakeEnv")
    assert labels.startswith("The label function depends on its arguments alone")
    assert policy.endswith("5,000 real steps of whole episodes.")
    for shown in " ".join(str(certificate).split()), certificate._repr_html_():
        assert all(sentence in shown for sentence in certificate.assumes)


def test_a_reward_function_is_assumed_pure():
    task = rw.RewardMachine({0: {"L": rw.To(rw.DONE, lambda obs, action, after: 2.0)}})
    env = rw.make_env(rw.GridWorld("SL"), task=task)
    certificate = rw.verify(env, rw.solve(env, 0.9), 0.9)
    assert float(certificate.value) == pytest.approx(2)
    assert [each[:20] for each in certificate.assumes] == ["Each reward function"]


def test_episodes_that_were_cut_are_not_called_whole():
    (sentence,) = rw.verify(corridor(max_steps=None), stay, 0.9).assumes
    assert sentence.endswith("5,000 real steps.")


def test_checkpoints_check_a_table_once(monkeypatch):
    env, checks = lake(), counting(monkeypatch, PublishedTable, "tested")
    agent = rw.q_learning(env, steps=2000, seed=0, checkpoints=4)
    assert len(agent.curve) >= 4
    assert len(checks) == 1


RUN = """
[world]
id = "FrozenLake-v1"
labels = { goal = [15], hole = [5, 7, 11, 12] }
[task]
formula = "F goal"
[safety]
rules = "G !hole"
%s
[learner]
steps = 2000
seed = 0
"""


@pytest.mark.parametrize("shield", ["", "max_risk = 0.3"])
def test_a_whole_run_checks_a_table_once_and_says_what_it_assumes(shield, monkeypatch, tmp_path):
    from typer.testing import CliRunner

    from ruleward._experiments.cli.commands import app

    monkeypatch.chdir(tmp_path)
    (tmp_path / "lake.toml").write_text(RUN % shield)
    checks = counting(monkeypatch, PublishedTable, "tested")
    done = CliRunner().invoke(app, ["run", "lake.toml", "--out", "out"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert "The table P describes FrozenLakeEnv" in " ".join(done.output.split())
    assert len(checks) == 1
