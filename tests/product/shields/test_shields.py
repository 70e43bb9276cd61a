"""Shields against a worst-case solver that sees only a real environment's steps and masks."""

import itertools
import re
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

import ruleward as rw

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
RULES = [
    ["G !a"],
    ["G(a -> X !a)"],
    ["G(a -> F[1..2] b)"],
    ["!a W b"],
    ["G(a -> G !b)", "G(b -> X !b)"],
]
PAYING = "F(yellow | blue | pink)"


class Dice:
    """Stands in for the world's generator, so that a test picks each outcome."""

    draw = 0.0

    def random(self):
        return self.draw


def outcomes(rows, slip, cell, action):
    """Return the chance of each next cell of a sideways-slipping map, in ascending order."""
    found, (row, column) = defaultdict(float), divmod(cell, len(rows[0]))
    for turn, chance in [(0, 1 - slip), (1, slip / 2), (3, slip / 2)]:
        down, right = MOVES[(action + turn) % 4]
        r, c = row + down, column + right
        free = 0 <= r < len(rows) and 0 <= c < len(rows[0]) and rows[r][c] != "#"
        found[r * len(rows[0]) + c if free else cell] += chance
    return sorted(found.items())


def explore(env, rows, slip):
    """Try every allowed action and outcome, by replaying a way to each state from reset.

    Return, for each observation and allowed action, the chances of "violated", "ended" or another
    observation.
    """
    dice = Dice()

    def replay(way):
        obs, info = env.reset()
        env.unwrapped.np_random, ended = dice, False
        for action, dice.draw in way:
            obs, _, ended, _, info = env.step(action)
            assert not info["shield"]["replaced"]
        return "violated" if info["violated_rules"] else "ended" if ended else tuple(obs.tolist())

    graph, queue = {}, [(replay([]), [])]
    for state, way in queue:
        if state in graph or state in ("violated", "ended"):
            continue
        replay(way)
        graph[state] = {}
        for action in np.flatnonzero(env.action_masks()).tolist():
            graph[state][action], below = [], 0.0
            for cell, chance in outcomes(rows, slip, state[0], action):
                further = [*way, (action, below + chance / 2)]
                reached, below = replay(further), below + chance
                assert isinstance(reached, str) or reached[0] == cell
                graph[state][action].append((chance, reached))
                queue.append((reached, further))
    return graph


def worst_case(graph, steps):
    risk = dict.fromkeys(graph, 0.0)
    for _ in range(steps):
        after = risk | {"violated": 1.0, "ended": 0.0}
        risk = {
            state: max(sum(p * after[to] for p, to in row) for row in actions.values())
            for state, actions in graph.items()
        }
    return next(iter(risk.values()))


def random_case(seed):
    rng = np.random.default_rng(seed)
    cells = rng.permutation([*"SabgT", *rng.choice(list("....a#"), 7)])
    rows, slip = ["".join(row) for row in cells.reshape(3, 4)], float(rng.choice([0.05, 0.2]))
    world = rw.GridWorld(rows, terminal="T", slip=slip)
    task, steps = "F(b & F g)" if seed % 2 else None, None if seed % 3 == 0 else 25
    return rw.make_env(world, None, steps, task=task, rules=RULES[seed % 5]), rows, slip, steps


@pytest.mark.filterwarnings("ignore:At max_risk")
@pytest.mark.parametrize("seed", range(30))
def test_no_policy_beats_the_bound_and_more_risk_never_forbids_more(seed):
    monitored, rows, slip, steps = random_case(seed)
    try:
        least = rw.Shield(monitored, 0.0).risk.high
    except rw.RulewardError as error:
        least = float(re.search(r"can promise is (\S+?)\.(?:\s|$)", str(error))[1])
    assert least >= rw.min_violation(monitored).low
    graphs = []
    for bound in (least, least + (1 - least) * 0.05, least + (1 - least) * 0.5):
        env = rw.Shield(monitored, bound, kind="mask")
        graphs.append(explore(env, rows, slip))
        worst = worst_case(graphs[-1], steps or 300)
        assert worst <= env.risk.high + 1e-12
        assert env.risk.high <= bound
        assert steps is None or worst >= env.risk.low - 1e-12
    for tight, loose in itertools.pairwise(graphs):
        assert all(tight[state].keys() <= loose[state].keys() for state in tight)


@cache
def colour_bomb(task, max_risk):
    return rw.make_env(
        "colour_bomb_grid_world",
        None,
        30,
        task=task,
        rules="G !bomb",
        max_risk=max_risk,
        shield="mask",
    )


def test_a_shield_costs_the_task_little():
    world = rw.worlds.Bridge(slip=0.2)
    bridge = rw.make_env(
        world, None, 100, task="F goal", rules="G !pit", max_risk=0.01, shield="mask"
    )
    for env, wanted in [(bridge, 0.995), (colour_bomb(PAYING, 0.01), 0.999)]:
        assert wanted <= env.success_after.low <= env.success_before.high
        assert float(rw.max_success(env)) == pytest.approx(float(env.success_after), abs=1e-6)


def test_most_actions_stay_allowed():
    env, dice = colour_bomb(PAYING, 0.05), Dice()
    masks, queue = {}, [[]]
    for way in queue:
        obs, ended = env.reset()[0], False
        env.unwrapped.np_random = dice
        for action, dice.draw in way:
            obs, _, ended, _, info = env.step(action)
        if not (ended or (way and info["violated_rules"]) or tuple(obs) in masks):
            masks[tuple(obs)] = env.action_masks()
            # Any action can slip every way, and no outcome is rarer than 0.025.
            queue += [[*way, (0, draw)] for draw in np.arange(0.01, 1, 0.02)]
    assert len(masks) == 44  # Every cell that can be reached and is no bomb and no ending.
    assert np.mean(list(masks.values())) >= 0.8


def test_a_forbidden_action_is_replaced_and_reported():
    env = rw.make_env(rw.GridWorld("LS."), rules="G !L", max_risk=0)
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, True, True, False]
    assert env.step(3)[4]["shield"] == {"replaced": True, "action": 0}
    assert env.step(1)[4]["shield"] == {"replaced": False, "action": 1}
    assert (env.risk.high, env.success_before, env.success_after) == (0, None, None)


def test_a_shield_that_makes_the_task_impossible_warns():
    lake = rw.GridWorld(["S...", ".H.H", "...H", "H..g"], terminal="Hg", slip=2 / 3)
    with pytest.warns(UserWarning, match="impossible"):
        env = rw.make_env(lake, None, 100, task="F g", rules="G !H", max_risk=0)
    assert float(env.success_before) == pytest.approx(0.744190288, abs=1e-6)
    assert env.success_after.high == 0


def pitted(size, seed):
    """Return a slippery map with so many pits that nowhere is safe for ever."""
    cells = np.where(np.random.default_rng(seed).random((size, size)) < 0.15, "P", ".")
    cells[0, 0], cells[-1, -1] = "S", "g"
    world = rw.GridWorld(["".join(row) for row in cells], terminal="gP", slip=0.2)
    return rw.make_env(world, task="F g", rules="G !P")


@pytest.mark.parametrize("size", [40, 60])
def test_with_no_time_limit_a_shield_can_promise_the_least_risk_of_any_policy(size):
    env = pitted(size, seed=2)
    least = rw.min_violation(env)
    assert 0 < least.low < least.high < 0.5
    assert float(rw.Shield(env, least.high + 1e-5, kind="mask").risk) == pytest.approx(
        float(least), abs=2e-5
    )


def test_with_no_time_limit_too_many_undecided_states_are_refused(monkeypatch):
    monkeypatch.setattr(rw.limits, "elimination_entries", 100_000)
    with pytest.raises(rw.LimitError, match=r"neither safe nor lost.*Set max_steps"):
        rw.Shield(pitted(40, seed=2), 0.5, kind="mask")


def test_undecided_states_in_no_cycle_are_not_refused(monkeypatch):
    monkeypatch.setattr(rw.limits, "elimination_entries", 100_000)
    step = [[(1 - 1e-6, s + 1, 0, s == 999), (1e-6, 1001, 0, True)] for s in range(1000)]
    model = rw.Model.from_outcomes([[each] for each in [*step, step[-1], step[-1]]])
    env = rw.make_env(model, label_fn=lambda s: {"bad"} if s == 1001 else (), rules="G !bad")
    assert float(rw.Shield(env, 0.01, kind="mask").risk) == pytest.approx(1 - (1 - 1e-6) ** 1000)


def test_a_shield_that_leaves_next_to_no_chance_warns():
    rows = ["S..L...L..", *["." * 10] * 3, ".........L", "." * 10, "....L.L...", "." * 10]
    world = rw.GridWorld([*rows, "L...L.L..L", "...L...L.g"], slip=0.1, slip_to="any", terminal="L")
    with pytest.warns(UserWarning, match=r"cuts the best chance of success from 0\.9\d to"):
        env = rw.make_env(world, None, 60, task="F g", rules="G !L", max_risk=0.1, shield="mask")
    assert 0 < env.success_after.high < 0.009


def test_a_mask_that_is_too_large_to_judge_is_not_promised_and_says_so(monkeypatch):
    # The start may wait for ever, or enter a ring from which one way out in ten is a pit.
    size = 30_000
    goal, pit = size + 1, size + 2
    rows = [[[(1.0, 0, 0, False)], [(1.0, 1, 0, False)]]]
    for state in range(1, size + 1):
        onwards = (0.9, state % size + 1, 0, False)
        rows.append([[onwards, (0.09, goal, 0, True), (0.01, pit, 0, True)]])
    rows += [[[(1.0, state, 0, True)]] for state in (goal, pit)]
    model = rw.Model.from_outcomes(rows, labels={"goal": [goal], "pit": [pit]})

    def masked(bound):
        return rw.Shield(rw.make_env(model, task="F goal", rules="G !pit"), bound, kind="mask")

    assert float(masked(0.15).risk) == pytest.approx(0.1, abs=1e-6)
    monkeypatch.setattr(rw.limits, "elimination_entries", 1_000_000)
    with pytest.warns(UserWarning, match="impossible.*set max_steps.*too large to judge"):
        assert masked(0.2).risk == 0
    assert float(masked(1).success_after) == pytest.approx(0.9, abs=1e-6)


def test_a_large_mask_with_no_time_limit_spends_its_bound():
    # One gamble of 0.1 leads into a binary tree, whose leaves are goals.
    inner = 110_000
    pit = 2 * inner
    rows = [[[(1.0, 0, 0, False)], [(0.9, 1, 0, False), (0.1, pit, 0, True)]]]
    for state in range(1, inner):
        rows.append([[(1.0, 2 * state + side, 0, False)] for side in (0, 1)])
    rows += [[[(1.0, state, 0, True)]] * 2 for state in range(inner, pit + 1)]

    def labels(state):
        return {"pit"} if state == pit else {"goal"} if state >= inner else set()

    env = rw.make_env(rw.Model.from_outcomes(rows), label_fn=labels, task="F goal", rules="G !pit")
    masked = rw.Shield(env, 0.15, kind="mask")
    assert float(masked.risk) == pytest.approx(0.1)
    assert float(masked.success_after) == pytest.approx(0.9)


@pytest.mark.parametrize(("seed", "bound"), [(5, 0.05), (61, 0.2), (89, 0.05)])
def test_a_mask_narrowed_to_leave_room_for_the_route_reports_its_own_risk(seed, bound):
    monitored, rows, slip, steps = random_case(seed)
    with warnings.catch_warnings(action="ignore"):
        env = rw.Shield(monitored, bound, kind="mask")
    worst = worst_case(explore(env, rows, slip), steps)
    assert (env.risk.low, env.risk.high) == (pytest.approx(worst), pytest.approx(worst))


def test_a_rule_broken_at_the_start_cannot_be_shielded():
    with pytest.raises(rw.RulewardError, match="can promise is 1"):
        rw.make_env(
            rw.GridWorld("S."), label_fn=lambda _: {"a"}, rules="G !a", max_risk=0.5, shield="mask"
        )


@pytest.mark.filterwarnings("ignore:At max_risk")
def test_a_mask_is_found_beyond_narrower_ones_whose_risk_cannot_be_proved():
    # From the safe first column, the narrow masks leak so slowly that runs last 1e20 steps.
    cells = np.where(np.random.default_rng(0).random((20, 20)) < 0.1, "P", ".")
    cells[:, 0] = cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "g"
    world = rw.GridWorld(["".join(row) for row in cells], terminal="gP", slip=0.2)
    env = rw.make_env(world, task="F g", rules="G !P", max_risk=0.01, shield="mask")
    assert 0 < env.risk.high <= 0.01
    assert env.success_after.low > 0.99
