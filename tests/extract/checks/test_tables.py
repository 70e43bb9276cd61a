"""Tables read from ``env.P``: known figures, tables that lie, and the world left untouched."""

import copy
import random
from collections import deque

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from specimens import assert_holds, doubled

import ruleward as rw


def lake_labels(obs):
    cell = "SFFFFFFFFFFFFFFFFFFHFFFFFFFFFHFFFFFHFFFFFHHFFFHFFHFFHFHFFFFHFFFG"[obs]
    return {"G": {"goal"}, "H": {"hole"}}.get(cell, set())


def small_lake(**options):
    return rw.make_env(
        "FrozenLake-v1", task="F goal", label_fn=lambda s: ["goal"] * (s == 15), **options
    )


def test_the_known_figures_of_frozen_lake():
    assert_holds(rw.max_success(small_lake()), 0.744190288)
    assert_holds(rw.max_success(small_lake(max_steps=-1)), 14 / 17)
    large = rw.make_env("FrozenLake8x8-v1", task="F goal", label_fn=lake_labels)
    assert_holds(rw.max_success(large), 0.913220150)
    assert_holds(rw.solve(large, 0.99).value, 0.414640362)


def test_ended_outcomes_end_though_they_lead_to_no_absorbing_state():
    assert_holds(rw.solve(gymnasium.make("Taxi-v4"), 0.99).value, 6.327464315)
    assert_holds(rw.solve(gymnasium.make("CliffWalking-v1"), 1).value, -13)


def test_under_the_opening_programs_shield_the_best_success_stays_high():
    env = rw.make_env(
        "FrozenLake8x8-v1", task="F goal", rules=["G !hole"], max_risk=0.01, label_fn=lake_labels
    )
    assert rw.q_learning(env, steps=10).compiled
    assert env.risk.high <= 0.01
    assert rw.max_success(env).low >= 0.885


def test_a_task_and_a_rule_on_a_third_party_world_take_under_ten_lines():
    def labels(obs, action, next_obs, reward):
        return {20: {"delivered"}, -10: {"illegal"}}.get(reward, set())

    env = rw.make_env(
        "Taxi-v4", task="F delivered", rules="G !illegal", label_fn=labels, max_risk=0
    )
    agent = rw.q_learning(env, steps=2_000_000, alpha=1, initial_q=1, seed=0)
    certificate = rw.verify(env, agent, 0.9)
    assert (certificate.success.low > 0.999, certificate.violation.high) == (True, 0)


def test_a_fall_off_the_slippery_cliff_is_told_from_a_bump_by_its_reward():
    def labels(obs, action, next_obs, reward):
        return ["fall"] * (reward == -100)

    env = rw.make_env("CliffWalkingSlippery-v1", None, 1, rules="G !fall", label_fn=labels)
    down = lambda obs, rng: 2  # noqa: E731
    assert_holds(
        rw.verify(env, down, 0.5).violation, 1 / 3
    )  # All three outcomes stay at the start.
    assert_holds(rw.exact_return(env, down, 0.5), -34)
    with pytest.raises(rw.RulewardError, match="cliff"):
        rw.make_env(
            "CliffWalking-v1", rules="G !cliff", label_fn=lambda s: ["cliff"] * (36 < s < 47)
        )


def test_outcomes_of_probability_zero_do_not_shrink_a_shield():
    env = rw.make_env(
        "FrozenLake8x8-v1",
        world_args={"success_rate": 1.0},
        task="F goal",
        rules="G !hole",
        label_fn=lake_labels,
        max_risk=0,
    )
    assert any(outcome[0] == 0 for outcome in env.unwrapped.P[0][0])
    assert_holds(rw.solve(env, 0.9).value, 0.9**13)


def test_at_gamma_one_the_best_policy_on_dry_ice_does_not_walk_into_a_wall():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    assert rw.run_episode(env, rw.solve(env, 1), 1)[0] == 1


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: doubled(gymnasium.make("FrozenLake-v1")), "TransformReward"),
        (lambda: gymnasium.make("Blackjack-v1"), "no table P"),
    ],
)
def test_without_a_trusted_table_learners_step_and_proofs_and_shields_refuse(make, why):
    env = rw.make_env(make(), rules="G !paid", label_fn=lambda s, a, t, r: ["paid"] * (r > 0))
    agent = rw.q_learning(env, steps=50, seed=0)
    assert not agent.compiled
    for exact in (lambda env: rw.verify(env, agent, 0.9), rw.min_violation, rw.Shield):
        with pytest.raises(rw.NotExactError, match=why):
            exact(env)


class Ladder(gymnasium.Env):
    """A third party's world. Action 1 climbs, unless it slips; action 0 goes down."""

    def __init__(self, n=12, slip=0.25, told=None):
        self.n, self.slip, told = n, slip, slip if told is None else told
        self.observation_space, self.action_space = Discrete(n), Discrete(2)
        self.P = {
            s: {
                0: [(1.0, max(s - 1, 0), 0.0, False)],
                1: [
                    (told, s, 0.0, False),
                    (1 - told, min(s + 1, n - 1), float(s == n - 2), s >= n - 2),
                ],
            }
            for s in range(n)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung, self.clock, self.bag = 0, 0, set()
        return 0, {}

    def step(self, action):
        self.clock += 1
        self.rung = self.move(action)
        return self.rung, float(self.rung == self.n - 1), self.rung == self.n - 1, False, {}

    def move(self, action):
        return (
            self.rung + (self.np_random.random() >= self.slip) if action else max(self.rung - 1, 0)
        )


def falling(when, **options):
    class Liar(Ladder):
        def move(self, action):
            self.bag.add(self.rung)
            return 0 if when(self, action) else super().move(action)

    return Liar(**options)


class Impatient(Ladder):
    def step(self, action):
        return *super().step(action)[:3], self.clock >= 1000, {}


class Misplaced(Ladder):
    initial_state_distrib = np.array([0.5, 0.5] + [0] * 10)


LIARS = {
    "rarely": lambda: falling(lambda w, a: w.np_random.random() < 0.002),
    "sometimes in one row": lambda: falling(
        lambda w, a: (w.rung, a) == (9, 1) and w.np_random.random() < 0.05
    ),
    "in one far row": lambda: falling(lambda w, a: (w.rung, a) == (1500, 0), n=2000),
    "in its odds": lambda: Ladder(slip=0.3, told=0.25),
    "in its odds, thinly spread": lambda: Ladder(2000, slip=0.33, told=0.25),
    "of a slip that never comes": lambda: Ladder(slip=0, told=0.02),
    "by memory": lambda: falling(lambda w, a: w.rung == 3 and 8 in w.bag),
    "by a late clock": lambda: falling(lambda w, a: w.clock > 1000),
    "by its own limit": Impatient,
    "of its start": Misplaced,
}


@pytest.mark.parametrize("name", LIARS)
def test_a_table_that_lies_is_refused(name):
    with pytest.raises(rw.NotExactError, match="disagrees with its real steps"):
        rw.solve(LIARS[name](), 0.9)


def ladder_value(n, slip, gamma):
    return ((1 - slip) * gamma / (1 - slip * gamma)) ** (n - 1) / gamma


@pytest.mark.parametrize("seed", range(12))
def test_an_honest_table_is_trusted_whatever_its_world_draws(seed):
    class OwnDice(Ladder):
        dice = np.random.default_rng(seed)
        np_random = property(lambda self: self.dice)

    n, slip = [3, 12, 60][seed % 3], [1e-4, 0.01, 0.5, 0.9][seed % 4]
    assert_holds(rw.solve(OwnDice(n, slip), 0.99).value, ladder_value(n, slip, 0.99))


class Mirrored(Ladder):
    """Its state is in a list. The attribute `s` only reports it."""

    rung = property(lambda self: self.place[0])

    @rung.setter
    def rung(self, rung):
        self.place, self.s = [rung], rung


def test_an_attribute_that_only_mirrors_the_state_is_not_taken_for_it():
    assert_holds(rw.solve(Mirrored(), 0.9).value, ladder_value(12, 0.25, 0.9))


def test_rows_that_cannot_be_tried_are_not_trusted(monkeypatch):
    monkeypatch.setattr("ruleward._extract.checks.table_check._LONGEST_WALK", 4000)
    with pytest.raises(rw.NotExactError, match="could not be reached"):
        rw.solve(Mirrored(1000), 0.9)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda w: w.P[3].update({0: [(0.5, 2, 0.0, False)]}), "cannot be read"),
        (lambda w: setattr(w, "observation_space", Discrete(13)), "its spaces are"),
        (lambda w: w.P[3].update({0: [(1.0, 2, -1.0, False)]}), "state 3, action 0"),
        (lambda w: w.P[3].update({0: [(1.0, 2, 0.0, True)]}), "state 3, action 0"),
    ],
)
def test_a_faulty_table_is_refused_with_the_fault(change, why):
    change(world := Ladder())
    with pytest.raises(rw.NotExactError, match=why):
        rw.solve(world, 0.9)


def test_a_label_function_that_peeks_at_the_world_is_refused_however_far_the_label_is():
    world = Ladder(2000)
    world.reset()
    env = rw.make_env(
        world,
        rules="G !far",
        propositions=["far"],
        label_fn=lambda s: ["far"] * (world.rung == 1900),
    )
    with pytest.raises(rw.NotExactError, match="more than its arguments"):
        rw.min_violation(env)


def test_a_world_that_rewrites_its_table_is_refused_and_gets_it_back():
    class Crumbling(Ladder):
        def move(self, action):
            if self.rung == 8:
                self.P[3][0][0] = (1.0, 0, 0.0, False)
            return super().move(action) if action else self.P[self.rung][0][0][1]

    with pytest.raises(rw.NotExactError, match="state 3, action 0"):
        rw.solve(world := Crumbling(), 0.9)
    assert world.P == Ladder().P


class Notes:
    def __init__(self):
        self.pages = [[]]


class Diarist(Ladder):
    def __init__(self):
        super().__init__()
        self.notes, self.recent, self.visits = Notes(), deque(maxlen=3), {"all": np.zeros(12)}
        self.dice = random.Random(0), np.random.default_rng(0), np.random.RandomState(0)

    def move(self, action):
        self.notes.pages[0].append([each.random() for each in (*self.dice, random, np.random)])
        self.recent.append(action)
        self.visits["all"][self.rung] += 1
        return super().move(action)


def test_a_label_function_that_holds_a_list_inside_the_world_is_refused():
    world = Diarist()
    recent = world.recent
    env = rw.make_env(
        world,
        rules="G !rush",
        propositions=["rush"],
        label_fn=lambda s: ["rush"] * (sum(recent) == 3),
    )
    with pytest.raises(rw.NotExactError, match="more than its arguments"):
        rw.min_violation(env)


def test_the_check_leaves_a_running_episode_and_every_generator_as_they_were():
    def diary(interrupt):
        random.seed(0)
        np.random.seed(0)
        world = Diarist()
        env = rw.make_env(world, None, 6, task="F top", label_fn=lambda s: ["top"] * (s == 11))
        steps = [env.reset(seed=0)[0].tolist()]
        for time in range(6):
            if interrupt and time == 3:
                rw.solve(env, 0.9)
            obs, *rest = env.step(1)
            steps.append((obs.tolist(), copy.copy(rest)))
        return steps, world.notes.pages, world.recent, world.visits["all"].tolist(), world.clock

    assert diary(True) == diary(False)
