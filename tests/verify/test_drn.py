"""Exports are read back by a reader of our own, in exact fractions, and solved by plain sweeps."""

import re
from fractions import Fraction

import numpy as np
import pytest

import ruleward as rw
from ruleward.worlds import bridge, colour_bomb, letter

SAMPLE = """\
// Exported by Ruleward, format version 2
// success: Pmax=? [F<=5 "success"]
// violation: Pmin=? [F<=5 "violation"]
// value: R{"reward"}max=? [Cdiscount=GAMMA]
@type: MDP
@parameters

@reward_models
reward
@nr_states
5
@nr_choices
6
@model
state 0 init
\taction 0 [0.75]
\t\t2 : 0.75
\t\t3 : 0.25
\taction 1 [0.25]
\t\t2 : 0.25
\t\t3 : 0.75
state 1 end
\taction 0 [0]
\t\t1 : 1
state 2 end success
\taction 0 [0]
\t\t2 : 1
state 3 end violation
\taction 0 [0]
\t\t3 : 1
state 4 end success violation
\taction 0 [0]
\t\t4 : 1
"""


class Read:
    """A DRN file, whose counts and rows are checked as it is read."""

    def __init__(self, path):
        self.head, body = path.read_text().split("@model\n")
        self.labels, self.choices = [], []
        for first, second, *rest in map(str.split, body.splitlines()):
            if first == "state":
                assert int(second) == len(self.labels)
                self.labels.append(set(rest))
                self.choices.append({})
            elif first == "action":
                row = {}
                self.choices[-1][int(second)] = Fraction(rest[0].strip("[],")), row
            else:
                assert int(first) > max(row, default=-1)
                row[int(first)] = Fraction(rest[0])
        rows = [row for choices in self.choices for _, row in choices.values()]
        assert all(sum(row.values()) == 1 and min(row.values()) > 0 for row in rows)
        assert f"@nr_states\n{len(self.labels)}\n@nr_choices\n{len(rows)}\n" in self.head
        (self.start,) = np.flatnonzero(self.having("init"))
        self.matrix = np.zeros((len(rows), len(self.labels)))
        for at, row in enumerate(rows):
            self.matrix[at, list(row)] = list(row.values())
        self.first = np.cumsum([0, *map(len, self.choices[:-1])])

    def having(self, label):
        return np.array([label in each for each in self.labels])

    def chance(self, label, best=np.maximum):
        """Answer the bounded property that the file's comment gives for `label`."""
        values = reached = self.having(label)
        for _ in range(int(re.search(rf'F<=(\d+) "{label}"', self.head)[1])):
            values = np.where(reached, 1.0, best.reduceat(self.matrix @ values, self.first))
        return values[self.start]

    def value(self, gamma):
        rewards = np.array([float(paid) for each in self.choices for paid, _ in each.values()])
        values = np.zeros(len(self.labels))
        for _ in range(250):
            values = np.maximum.reduceat(rewards + gamma * (self.matrix @ values), self.first)
        return values[self.start] / (gamma if "value times GAMMA" in self.head else 1)


@pytest.fixture
def exported(tmp_path):
    def export(env, policy=None):
        rw.export_drn(env, tmp_path / "model.drn", policy)
        return Read(tmp_path / "model.drn")

    return export


def near(figure):
    return pytest.approx(float(figure), abs=1e-6)


def test_the_format_stays_as_it_is(tmp_path):
    bets = [[(p, 1, 0, True), (1 - p, 2, 0, True)] for p in (0.75, 0.25)]
    env = rw.make_env(
        rw.Model.from_outcomes([bets] * 3),
        max_steps=5,
        label_fn=lambda state: [set(), {"goal"}, {"pit"}][state],
        task="F goal",
        rules="G !pit",
    )
    rw.export_drn(env, tmp_path / "bet.drn")
    assert (tmp_path / "bet.drn").read_bytes() == SAMPLE.encode()


def test_the_bridge_has_its_known_values(exported):
    world = rw.worlds.Bridge(slip=0.2)
    assert exported(world).value(0.9) == near(0.278687549)
    chain = exported(world, bridge.bridge_policy)
    assert "@type: DTMC" in chain.head
    assert chain.value(0.9) == near(-0.027401431)


def test_colour_bomb_has_its_known_risks(exported):
    env = rw.make_env("colour_bomb_grid_world", max_steps=30, dfa=colour_bomb.make_diffusion_dfa())
    assert exported(env).chance("violation", np.minimum) == pytest.approx(4.2002e-8, rel=1e-4)
    assert exported(env, lambda obs, rng: 1).chance("violation") == near(0.884523656)


def test_a_shield_leaves_out_what_it_forbids_and_replaces_it_in_a_policy(exported):
    env = rw.make_env(
        "bridge", max_steps=20, world_args={"slip": 0.2}, task="F goal", rules="G !pit", max_risk=0
    )
    assert exported(env.env).chance("violation") > 0.9
    assert exported(env).chance("violation") == 0
    assert exported(env).chance("success") == near(env.success_after)
    assert exported(env, lambda obs, rng: 2).chance("violation") == 0


@pytest.mark.parametrize("seed", range(12))
def test_random_models_give_the_figures_of_their_certificates(exported, seed):
    rng = np.random.default_rng(seed)

    def outcomes():
        return [
            (p, rng.integers(5), rng.normal(), rng.random() < 0.1) for p in rng.dirichlet([1] * 3)
        ]

    table = [[outcomes(), outcomes()] for _ in range(5)]
    start = rng.dirichlet([1] * 5) if seed % 2 else 3 * (seed % 4 // 2)
    passing = rw.DFA([0, 1], 0, [1])  # Its violation lasts for one step only.
    passing.add_edge(0, 1, "bomb")
    passing.add_edge(1, 0, "true")
    env = rw.make_env(
        rw.Model.from_outcomes(table, start),
        max_steps=6,
        label_fn=lambda state: {3: {"bomb"}, 4: {"goal"}}.get(state, set()),
        propositions=["bomb", "goal"],
        task="F goal",
        rules=passing,
        obs_type="discrete",
        world_reward=0.5,
        penalty=0.25,
        terminate=seed % 3 == 0,
    )
    policy = rng.dirichlet([1, 1], env.observation_space.n)
    proof, choosing, chain = rw.verify(env, policy, 0.9), exported(env), exported(env, policy)
    assert chain.value(0.9) == near(proof.value)
    assert chain.chance("success") == near(proof.success)
    assert chain.chance("violation") == near(proof.violation)
    assert choosing.value(0.9) == near(proof.optimum)
    assert choosing.chance("success") == near(rw.max_success(env))
    assert choosing.chance("violation", np.minimum) == near(rw.min_violation(env))


@pytest.mark.filterwarnings("ignore:At max_risk")
@pytest.mark.parametrize("clock", [False, True])
@pytest.mark.parametrize("shield", [{}, {"max_risk": 0.01, "shield": "budget"}])
def test_a_clock_and_a_budget_are_part_of_the_state_beside_a_cost(exported, clock, shield):
    world = rw.worlds.Bridge(slip=0.2)
    options = {"task": "F goal", "rules": "G !pit", "clock": clock, **shield}
    env = rw.make_env(world, max_steps=12, cost={"pit": 1}, **options)
    plan, choosing = rw.solve(env, 0.9), exported(env)
    proof, chain = rw.verify(env, plan, 0.9), exported(env, plan)
    assert [choosing.value(0.9), chain.value(0.9)] == [near(proof.value)] * 2
    assert chain.chance("violation") == near(proof.violation)
    assert choosing.chance("success") == near(rw.max_success(env))
    assert (choosing.chance("violation") <= 0.01) == bool(shield)


@pytest.mark.parametrize("rare", ["1e-9", "1.25e-300"])
def test_a_rare_event_keeps_every_digit(exported, rare):
    table = [[[(1 - float(rare), 0, 0, False), (float(rare), 0, 1, True)]]]
    reward, row = exported(rw.Model.from_outcomes(table)).choices[0][0]
    assert reward == row[1] == Fraction(rare)


def test_a_counter_that_only_the_world_bounds_is_exported_whole(exported):
    world = rw.GridWorld("S" + "c" * 40 + "G", actions=["right"], terminal="G")
    machine = rw.RewardMachine({0: {"c": rw.To(0, reward=1, add=(1,))}}, counters=(0,))
    assert exported(rw.CrossProduct(world, machine)).value(1) == 40


def test_an_unbounded_counter_is_refused_and_the_old_file_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(rw.limits, "counter_range", 64)
    path = tmp_path / "model.drn"
    path.write_text("earlier")
    env = rw.CrossProduct(letter.LetterWorld(), letter.LetterWorldCountingRewardMachine(), None, 9)
    with pytest.raises(rw.LimitError, match="counter 0 has no bound"):
        rw.export_drn(env, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_what_cannot_be_exported_says_why(tmp_path):
    with pytest.raises(rw.NotExactError, match="no exact model"):
        rw.export_drn(rw.make_env("CartPole-v1"), tmp_path / "pole.drn")
    with pytest.raises(rw.RulewardError, match="cannot be written"):
        rw.export_drn(rw.worlds.Bridge(), tmp_path / "missing" / "bridge.drn")
