"""Intervals and hulls as models: what they hold, how they step, and what they refuse."""

import pickle
from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._errors import InputError
from ruleward._extract.checks.comparison import MismatchError
from ruleward._extract.checks.rates import fits_no_mixture, is_implausible
from ruleward._product.constrained import against_risk
from ruleward._spec.memories.specification import Transition

MAP = "S.L\n..G"


def grid(slip, text=MAP, **more):
    return rw.GridWorld(text, labels={"L": "lava", "G": "goal"}, terminal="L", slip=slip, **more)


def arrays(world):
    return bind(world).world.model


def one_step(*chances, **more):
    """State 0 has one action, whose outcome i ends in state i + 1."""
    first = [(chance, at, 0.0, True) for at, chance in enumerate(chances, 1)]
    rest = [[[(1.0, at, 0.0, True)]] for at in range(1, len(chances) + 1)]
    return rw.Model.from_outcomes([[first], *rest], **more)


def rows(world):
    """Return {(state, action): a set of corners}, each a set of outcomes with their odds."""
    model = arrays(world)
    found = {}
    for choice, state in enumerate(model.mdp.choice_states()):
        span = slice(*model.mdp.first_outcome[choice : choice + 2])
        events = model.event[span]
        reports = model.events.reward[events], model.events.ended[events]
        labels = map(model.events.labels, events)
        outcomes = list(zip(model.mdp.successor[span], *reports, labels, strict=True))
        corners = [model.mdp.probability[span]]
        if model.uncertainty is not None:
            corners = model.uncertainty.of_choice(choice)
        found[state, model.action[choice]] = {
            frozenset((o, round(p, 12)) for o, p in zip(outcomes, corner, strict=True) if p)
            for corner in corners
        }
    return found


def random_intervals(rng):
    size = rng.integers(2, 6)
    inside = rng.dirichlet(np.ones(size))
    low = np.maximum(inside - rng.random(size) * 0.3, 0)
    return low, np.minimum(inside + rng.random(size) * 0.3, 1)


@pytest.mark.parametrize("seed", range(20))
def test_ends_are_attained_and_the_stepped_world_is_inside(seed):
    low, high = random_intervals(np.random.default_rng(seed))
    model = arrays(one_step(*zip(low, high, strict=True)))
    size = len(low)
    for at, unit in enumerate(np.eye(size)):
        program = {"A_eq": np.ones((1, size)), "b_eq": [1], "bounds": np.transpose([low, high])}
        assert model.uncertainty.low[at] == pytest.approx(linprog(unit, **program).fun, abs=1e-9)
        assert model.uncertainty.high[at] == pytest.approx(-linprog(-unit, **program).fun, abs=1e-9)
    stepped = model.mdp.probability[:size]
    assert stepped.sum() == pytest.approx(1, abs=1e-14)
    assert ((low < stepped) & (stepped < high)).all()


def test_ends_that_sum_to_one_leave_no_crack():
    model = arrays(one_step((0.1, 0.5), (0.2, 0.5), (0.7, 0.9), (0, 0.5)))
    assert model.uncertainty is None
    assert model.mdp.successor[: model.mdp.first_outcome[1]].tolist() == [1, 2, 3]
    assert arrays(one_step((0.1, 0.3), (0.1, 0.7), (0, 0.5))).uncertainty.low[2] == 0


def test_an_outcome_that_is_listed_twice_adds_its_intervals():
    def step(state, action):
        return [((0, 0.1), "off", 0, True), ([0.1, 0.2], "off", 0, True), ((0, 1), "on", 0, False)]

    sets = arrays(rw.Model.from_function("on", 1, step)).uncertainty
    assert np.array(sets)[:, :2] == pytest.approx(np.array([[0.7, 0.1], [0.9, 0.3]]))


@pytest.mark.parametrize(
    ("chances", "message"),
    [
        ([(0.6, 0.7), (0.5, 0.6)], "hold no distribution"),
        ([(0.1, 0.2), (0.5, 0.6)], "hold no distribution"),
        ([1.0, (1e-7, 2e-7)], "hold no distribution"),
        ([(0.6, 0.4), 0.5], "low <= high"),
        ([(-0.1, 0.6), 0.5], "low <= high"),
        ([(0.1, 0.2, 0.9), 0.5], "a pair"),
        ([(0.1, float("nan")), 0.5], "an end"),
        ([(0.4, 0.4), 0.5], "sum to 0.9"),
    ],
)
def test_bad_intervals_are_refused_by_state(chances, message):
    with pytest.raises(InputError, match=f"State 0, action 0: .*{message}"):
        one_step(*chances)


def test_problems_differ_by_their_sets_alone():
    wide, narrow, again = (one_step(ends, ends) for ends in [(0, 1), (0.25, 0.75), (0, 1)])
    assert (arrays(wide).mdp.probability == arrays(narrow).mdp.probability).all()
    assert bind(wide).problem == pickle.loads(pickle.dumps(bind(again).problem))
    assert bind(wide).problem != bind(narrow).problem
    assert not bind(wide).world.same_risks(bind(narrow).world)


def test_a_hull_has_just_its_worlds_rows():
    worlds = [grid(0.0), grid(0.1), grid(0.1), grid(0.3, slip_to="any", rewards={"G": 2})]
    each = list(map(rows, worlds))
    hull = rw.Model.hull(worlds)
    assert rows(hull) == {row: set().union(*(own[row] for own in each)) for row in each[0]}
    assert arrays(hull).uncertainty.first_corner[-1] == sum(map(len, rows(hull).values()))
    assert rows(rw.Model.hull([rw.Model.hull(worlds[:2]), worlds[3]])) == rows(hull)
    assert arrays(rw.Model.hull(worlds[1:3])).uncertainty is None


@pytest.mark.parametrize("seed", range(10))
def test_a_hull_of_intervals_is_the_same_set(seed):
    rng = np.random.default_rng(seed)
    low, high = random_intervals(rng)
    corners = arrays(rw.Model.hull([one_step(*zip(low, high, strict=True))])).uncertainty
    for pay in rng.normal(size=(5, len(low))):
        best = linprog(pay, A_eq=np.ones((1, len(low))), b_eq=[1], bounds=np.transpose([low, high]))
        assert (corners.of_choice(0) @ pay).min() == pytest.approx(best.fun, abs=1e-9)


def test_a_hull_steps_as_the_mean_of_its_worlds_and_looks_like_them():
    hull = rw.Model.hull([grid(0.02, render_mode="ansi"), grid(0.1)])
    assert arrays(hull).mdp.probability == pytest.approx(arrays(grid(0.06)).mdp.probability)
    ours, theirs = (rw.make_env(w, task="F goal", rules="G !lava") for w in (hull, grid(0.06)))
    assert ours.observation_space == theirs.observation_space
    for seed in range(30):
        np.testing.assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
        np.testing.assert_equal(ours.step(1), theirs.step(1))
    assert "L" in ours.render()
    assert hull.as_env().np_random is not hull.as_env().np_random


def test_a_hull_of_tables_labels_what_only_another_world_reaches():
    def lake(**arguments):
        world = gym.make("FrozenLake-v1", desc=["SFH", "FFG"], **arguments)
        return rw.Labelled(world, lambda obs: {"hole"} if obs == 2 else set())

    hull = rw.Model.hull([lake(is_slippery=False), rw.Explored(lake())])
    assert all(len(rows(hull)[1, action]) == 2 for action in range(4))
    assert "table P" in hull.assumes[0]

    def hop(to):
        table = [[[(1.0, to, 0, False)]], [[(1.0, 2, 0, False)]], [[(1.0, 2, 0, False)]]]
        return rw.Labelled(rw.Model.from_outcomes(table), lambda obs: {f"at{obs}"})

    assert rows(rw.Model.hull([hop(0), hop(1)]))[1, 0] == {
        frozenset({((2, 0.0, False, frozenset({"at2"})), 1.0)})
    }


def test_a_hull_shows_observations_that_are_no_numbers():
    def world(slip):
        space = gym.spaces.MultiDiscrete([2, 3])
        shown = gym.wrappers.TransformObservation(
            grid(slip), lambda s: np.array(divmod(s, 3)), space
        )
        return rw.Explored(shown)

    env = rw.make_env(rw.Model.hull([world(0.0), world(1e-9)]))
    assert env.reset(seed=0)[0].tolist() == [0, 0]
    assert env.step(1)[0].tolist() == [0, 1]
    assert env.step(1)[4]["labels"] == {"lava"}


def test_a_hull_knows_only_the_labels_that_its_worlds_report():
    hull = rw.Model.hull([rw.Labelled(grid(slip), lambda obs: {"a"}) for slip in (0, 0.1)])
    with pytest.raises(InputError, match="lava"):
        rw.make_env(hull, rules="G !lava")


def test_a_hull_keeps_actions_that_count_from_elsewhere():
    space = gym.spaces.Discrete(4, start=-1)
    worlds = [gym.wrappers.TransformAction(grid(s), lambda a: a + 1, space) for s in (0, 1e-9)]
    env = rw.Model.hull(map(rw.Explored, worlds)).as_env()
    env.reset(seed=0)
    assert (env.action_space, env.step(0)[0]) == (space, 1)


def test_a_hull_holds_each_worlds_start():
    model = arrays(rw.Model.hull([one_step(0.5, 0.5, start=s) for s in ([1, 0, 0], [0.6, 0.4, 0])]))
    assert np.array(model.start_sets) == pytest.approx(np.array([[0.6, 0, 0], [1, 0.4, 0]]))
    assert model.uncertainty is not None


def walk(*order):
    return rw.Model.from_function("a", 1, lambda s, a: [(0.5, each, 0, True) for each in order])


@pytest.mark.parametrize(
    ("worlds", "message"),
    [
        (list, "at least one"),
        (lambda: grid(0), "a list of worlds"),
        (lambda: [grid(0), grid(0, "S.L.\n..G.")], "World 1: .*only one has the state 6"),
        (lambda: [grid(0), grid(0, actions=["up", "down"])], "World 1: its action space"),
        (lambda: [grid(0), grid(0, "SL.\n..G")], r"state 1 has the labels \['lava'\] in world 1"),
        (lambda: [one_step(1, labels={"a": [0]}), one_step(1)], "start in state 0"),
        (lambda: [walk("b", "c"), walk("c", "b")], "State 1 has the name 'c' in world 1"),
        (lambda: [rw.make_env(grid(0), task="F goal")], "bare worlds"),
        (lambda: [rw.Labelled(grid(0), lambda obs, action, after: {"a"})], "not its start"),
        (
            lambda: [
                rw.Model.from_outcomes([{a: [(1, 0, 0, False)] for a in own}])
                for own in ([0, 1], [1])
            ],
            "State 0 has no action 0 in world 1",
        ),
    ],
)
def test_worlds_that_differ_in_more_than_odds_are_refused(worlds, message):
    with pytest.raises(InputError, match=message):
        rw.Model.hull(worlds())


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.to_arrays(),
        lambda model: rw.make_env(model, explore=True),
        lambda model: rw.make_env(
            model, None, 9, rules="G !lava", max_risk=0.1, shield="lookahead"
        ),
    ],
)
def test_the_stepped_world_never_passes_for_the_set(use):
    with pytest.raises(rw.NotExactError, match="a set of worlds"):
        use(rw.Model.hull([grid(0.02), grid(0.1)]))


def test_counters_are_tracked_as_far_as_any_world_takes_them():
    row = [[((0, 1), 0, 0.0, False), ((0, 1), 1, 0.0, False)]]
    model = arrays(rw.Model.from_outcomes([row, row], labels={"a": [1], "b": [1]}))
    never_a = replace(model, mdp=model.mdp._replace(probability=np.array([1.0, 0, 1, 0])))
    counting = rw.RewardMachine({0: {"a / (-)": rw.To(0, 1.0, (1,))}}, counters=(0,))
    env = rw.make_env(rw.Model(never_a), task=counting, rules="G !b", max_steps=12)
    product = against_risk(bind(env).problem, 1.0).product
    assert max(product.spec.counters(config)[0] for _, config in product.pairs()) >= 12


def test_an_environments_own_table_takes_no_intervals():
    lake = gym.make("FrozenLake-v1").unwrapped
    lake.P[0][0] = [((0.2, 0.5), *rest) for _, *rest in lake.P[0][0]]
    with pytest.raises(rw.NotExactError, match="holds intervals"):
        rw.solve(lake, 0.9)


def watch(model, counts):
    comparison = bind(model).source.comparison(rewards=False)
    for state, count in Counter(counts).items():
        for _ in range(count):
            comparison.step(Transition(0, 0, state, 0.0, True, frozenset()))
    comparison.check_frequencies()


def test_real_steps_are_compared_with_the_whole_set():
    intervals = one_step((0.7, 0.9), (0.1, 0.3), (0, 0))
    watch(intervals, {1: 1400, 2: 600})
    watch(intervals, {1: 1800, 2: 200})
    with pytest.raises(MismatchError, match=r"from 0\.7 to 0\.9"):
        watch(intervals, {1: 1200, 2: 800})
    with pytest.raises(MismatchError, match="really gave"):
        watch(intervals, {3: 1})
    hull = rw.Model.hull([one_step(0.9, 0.05, 0.05), one_step(0.4, 0.3, 0.3)])
    watch(hull, {1: 1300, 2: 350, 3: 350})
    with pytest.raises(MismatchError, match="fits no mixture"):  # Each rate is within its range.
        watch(hull, {1: 1300, 2: 100, 3: 600})


def test_a_nature_that_keeps_to_the_set_raises_no_alarm():
    rng = np.random.default_rng(0)
    for _ in range(200):
        corners = rng.dirichlet(np.full(4, 0.5), 3)
        counts = sum(map(rng.multinomial, rng.integers(0, 2, 3) * 10**5 + 1, corners))
        assert not fits_no_mixture(counts.astype(float), corners)
        assert not is_implausible(counts[0], counts.sum(), corners[:, 0].min(), corners[:, 0].max())
