"""Shields for sets of worlds, against a brute force over every policy and every corner."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

import ruleward as rw
from ruleward._mdp.uncertainty import Intervals

pytestmark = [
    pytest.mark.filterwarnings("ignore:At max_risk"),
    pytest.mark.usefixtures("short_replays"),
]

PLAIN, BOMB, GOAL, UNSEEN = range(4), 4, 5, 6
N_STATES, N_ACTIONS = 7, 3


def vertices(low, high):
    """Return the corners of some intervals: all but one outcome are at an end."""
    found = []
    for ends in itertools.product(*zip(low, high, strict=True)):
        for free in range(len(ends)):
            chances = list(ends)
            chances[free] += 1 - sum(ends)
            if low[free] - 1e-15 <= chances[free] <= high[free] + 1e-15:
                found.append(chances)
    return np.array(found)


class RiskySet:
    """Two random worlds, as a hull, as the intervals between them, or as if from logs."""

    def __init__(self, seed, form):
        rng = np.random.default_rng(seed)
        self.form = form
        self.rows = {}
        for state, action in itertools.product(PLAIN, range(N_ACTIONS)):
            # The first action keeps away from the goal, and is much the safest.
            onward = [*PLAIN, GOAL][: 5 if action else 4]
            successors = [*rng.permutation(onward)[:2].tolist(), BOMB]
            scale = 0.25 if action else rng.choice([0, 0.01, 0.01])
            rare = [rng.choice([0, 0.1, 0.4], 2), scale * rng.choice([0, 0.3, 1], 2)]
            if form == "logs":
                successors.append(UNSEEN)
                rare.append([0, 0.004])
            self.rows[state, action] = successors, np.vstack([1 - np.sum(rare, axis=0), *rare]).T
        self.start_sets = None
        if form == "logs" and seed % 2:
            self.start_sets = np.array([[0.4, 0.4, 0.0], [0.6, 0.6, 0.01]])

    def corners(self, state, action):
        pair = self.rows[state, action][1]
        if self.form == "hull":
            return pair
        return vertices(pair.min(axis=0), pair.max(axis=0))

    def world(self, chances_of):
        table = [[[(1.0, state, 0.0, True)]] * N_ACTIONS for state in range(N_STATES)]
        for (state, action), (successors, pair) in self.rows.items():
            outcomes = zip(chances_of(pair), successors, strict=True)
            table[state][action] = [(p, to, 0.0, to == UNSEEN) for p, to in outcomes]
        labels = {"bomb": [BOMB], "goal": [GOAL], "unseen": [UNSEEN]}
        return rw.Model.from_outcomes(table, {0: 0.5, 1: 0.5}, labels=labels)

    def env(self, max_steps):
        if self.form == "hull":
            model = rw.Model.hull([self.world(lambda p: p[0]), self.world(lambda p: p[1])])
        else:
            model = self.world(lambda p: zip(p.min(axis=0), p.max(axis=0), strict=True))
        if self.form == "logs":
            events = model._arrays.events
            unknown = np.array(["unseen" in events.labels(k) for k in range(len(events.label))])
            model._arrays = replace(model._arrays, events=events._replace(unknown=unknown))
        if self.start_sets is not None:
            model._arrays = replace(model._arrays, start_sets=Intervals(*self.start_sets))
        return rw.make_env(model, task="F goal", rules="G !bomb", max_steps=max_steps)

    def worst_risk(self, shield, steps):
        """Return the largest risk in `steps`. Before a violation, only the level has a history."""
        table = shield.shield_table
        shield.reset(seed=0)
        config = table.spec.start(frozenset())
        budget = table.spec.shield_memory
        levels = range(table.n_levels)
        rows, owners, nexts = [], [], []
        for state, level in itertools.product(PLAIN, levels):
            here = table.spec.replacing(config, budget, (level,)) if budget else config
            for action in set(table.row(state, here)):
                after = table.spec.shield_state(table.spend(state, here, action))
                for corner in self.corners(state, action):
                    rows.append(np.bincount(self.rows[state, action][0], corner, N_STATES))
                    owners.append(level * N_STATES + state)
                    nexts.append(after)
        rows = np.array(rows)
        stopped = np.zeros((len(levels), N_STATES))
        stopped[:, [BOMB, UNSEEN]] = 1
        risk = stopped
        for _ in range(steps):
            needs = (rows * risk[nexts]).sum(axis=1)
            risk = stopped.copy()
            np.maximum.at(risk.ravel(), owners, needs)
        first = risk[table.spec.shield_state(config), [0, 1, UNSEEN]]
        if self.start_sets is None:
            return first[:2].mean()
        return (vertices(*self.start_sets) @ first).max()


def least_bound(env, kind):
    try:
        return rw.Shield(env, 0, kind=kind).risk.high
    except rw.RulewardError as error:
        return float(re.search(r"can promise is (\S+?)\.(?:\s|$)", str(error))[1])


@pytest.mark.parametrize("max_steps", [8, None])
@pytest.mark.parametrize("kind", ["mask", "budget"])
@pytest.mark.parametrize("form", ["intervals", "hull", "logs"])
def test_no_policy_and_no_nature_beats_the_promise(form, kind, max_steps):
    spent = 0
    for seed in range(8 if max_steps else 4):
        worlds = RiskySet(seed, form)
        env = worlds.env(max_steps)
        least = least_bound(env, kind)
        for bound in (least, least + (1 - least) * [0.02, 0.05, 0.2][seed % 3]):
            shield = rw.Shield(env, bound, kind=kind)
            worst = worlds.worst_risk(shield, max_steps or 300)
            assert worst <= shield.risk.high * (1 + 1e-12) <= bound * (1 + 1e-12), seed
            spent += bound > least and worst > (least + bound) / 2
    # A timid shield must not pass. But in an endless run, what a mask allows once it allows always.
    assert spent >= {("budget", 8): 5, ("budget", None): 2, ("mask", 8): 1}.get(
        (kind, max_steps), 0
    )


def lava(rows=("S..L..", ".L....", "...L.L", "L.....", "..L..G"), slip=0.06, slip_to="sideways"):
    labels = {"L": "lava", "G": "goal"}
    return rw.GridWorld(list(rows), labels=labels, terminal="L", slip=slip, slip_to=slip_to)


TASK = {"task": "F goal", "rules": "G !lava", "max_steps": 40}


def logs_of(steps):
    """Return the model of one-step episodes of `lava()`, from any safe cell with any action."""
    rng = np.random.default_rng(0)
    labels = {"lava": [3, 7, 15, 17, 18, 26], "goal": [29]}
    state = rng.choice(np.setdiff1d(range(30), labels["lava"]), steps)
    action = rng.integers(4, size=steps)
    way = (action + rng.choice([0, 1, 3], steps, p=[0.94, 0.03, 0.03])) % 4
    row = np.clip(state // 6 + np.array([-1, 0, 1, 0])[way], 0, 4)
    after = 6 * row + np.clip(state % 6 + np.array([0, 1, 0, -1])[way], 0, 5)
    columns = state, action, np.zeros(steps), after, np.isin(after, labels["lava"])
    episodes = [[step] for step in zip(*(each.tolist() for each in columns), strict=True)]
    spaces = lava().observation_space, lava().action_space
    return rw.Model.from_episodes(episodes, *spaces, start=0, labels=labels)


def test_a_shield_from_logs_leaves_the_true_world_its_success():
    shield = rw.make_env(logs_of(500_000), max_risk=0.2, **TASK)
    real = shield.standalone().wrap(lava())
    assert rw.max_success(real, safe=True).low > 0.9
    agent = rw.q_learning(shield, steps=300_000, gamma=0.95, initial_q=1.0, seed=0)
    certificate = rw.verify(real, agent, 0.95)
    assert certificate.safe_success.low > 0.85
    assert certificate.violation.high <= 0.2


def test_a_hull_keeps_the_best_guarantee_and_a_timid_mask_warns():
    free = rw.make_env(rw.Model.hull([lava(slip=0.02), lava(slip=0.1)]), **TASK)
    shield = rw.Shield(free, 0.17)
    assert rw.max_success(shield, safe=True).low == pytest.approx(0.845060606, abs=1e-3)
    assert shield.risk.low < 0.1  # The range holds in the gentlest world too.
    with pytest.warns(UserWarning, match='Pass shield="budget"'):
        rw.Shield(free, 0.17, kind="mask")


@pytest.mark.parametrize("kind", ["mask", "budget"])
def test_the_least_bound_that_logs_support_is_near_their_least_risk_and_works(kind):
    free = rw.make_env(logs_of(50_000), **TASK)
    with pytest.raises(rw.RulewardError, match=r"More data would help most .* action \d in"):
        rw.Shield(free, 0.01, kind=kind)
    least = least_bound(free, kind)
    assert 1 <= least / rw.min_violation(free).high < 1.05
    assert rw.Shield(free, least, kind=kind).risk.high <= least


def test_the_least_bound_for_several_tasks_is_that_of_the_hardest():
    labels = {"L": "lava", "G": "goal", "N": "near", "M": "middle"}
    world = rw.GridWorld(["SNM.L.G"], labels=labels, terminal="L", slip=0.1, slip_to="any")
    tasks = {"middle": "F middle", "far": "F goal", "near": "F near"}
    free = rw.make_env(world, task=tasks, rules=["G !lava", "G(near -> X !near)"], max_steps=30)
    with pytest.raises(rw.RulewardError, match="Task 'far'"):
        rw.Shield(free, 1e-9)
    least = least_bound(free, "budget")
    assert rw.Shield(free, least).risk.high <= least
