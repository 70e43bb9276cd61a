"""Each check on which a shield's promise rests, in a world so small that its risk is evident."""

import re

import gymnasium
import pytest
from gymnasium.error import ResetNeeded

import ruleward as rw
from ruleward._solvers import reachability

pytestmark = pytest.mark.filterwarnings("ignore:At max_risk")

BAD, GOAL, HOME = 2, 3, 4  # States 0 and 1 are the only ones with a choice to make.


def gamble(risk, to=HOME):
    """Return an action that breaks the rule with this chance, and otherwise leads to `to`."""
    return [(risk, BAD, 0, True), (1 - risk, to, 0, to >= BAD)]


def monitored(first, second=None, start=0, **options):
    """Return the world whose states 0 and 1 offer these actions."""
    rest = [[gamble(0)] * len(first)] * 3
    model = rw.Model.from_outcomes([first, second or first, *rest], start)
    labels = {BAD: ["bad"], GOAL: ["goal"]}
    return rw.make_env(model, label_fn=lambda s: labels.get(s, []), rules="G !bad", **options)


def allowed_at_start(env):
    env.reset(seed=0)
    return env.action_masks().tolist()


@pytest.fixture
def loose_proofs(monkeypatch):
    """Make the lower bound on every risk with no time limit 0, which is true but no use."""
    solve = reachability.best_transient

    def loosely(*args, **options):
        found = solve(*args, **options)
        return found._replace(bounds=rw.Bounds(0.0, found.bounds.high))

    monkeypatch.setattr(reachability, "best_transient", loosely)


@pytest.mark.parametrize("max_steps", [None, 5])
def test_a_risk_a_hair_above_the_bound_is_forbidden(max_steps):
    env = monitored([gamble(0.125), gamble(0.25), gamble(0.5)], max_steps=max_steps)
    assert allowed_at_start(rw.Shield(env, 0.25 + 1e-9, kind="mask")) == [True, True, False]
    assert allowed_at_start(rw.Shield(env, 0.25 - 1e-15, kind="mask")) == [True, False, False]
    with pytest.raises(rw.RulewardError, match="promise"):
        rw.Shield(env, 0.125 - 1e-15, kind="mask")


def test_a_refusal_names_a_bound_that_can_be_promised():
    env = monitored([gamble(0.123411)], max_steps=5)
    with pytest.raises(rw.RulewardError) as refusal:
        rw.Shield(env, 0.1, kind="mask")
    named = float(re.search(r"0\.123\d*", str(refusal.value))[0])
    assert rw.Shield(env, named, kind="mask").risk <= named


def test_a_risk_on_the_last_step_counts():
    actions = [gamble(0, to=1)], [gamble(0.5)]
    assert rw.Shield(monitored(*actions, max_steps=1), 0).risk <= 0
    with pytest.raises(rw.RulewardError, match="promise"):
        rw.Shield(monitored(*actions, max_steps=2), 0.4, kind="mask")


@pytest.mark.usefixtures("loose_proofs")
def test_only_an_upper_bound_admits_a_mask():
    env = monitored([gamble(0.1), gamble(0.2), gamble(0.4)])
    assert allowed_at_start(rw.Shield(env, 0.3, kind="mask")) == [True, True, False]
    with pytest.raises(rw.RulewardError, match="promise"):
        rw.Shield(env, 0.05, kind="mask")


@pytest.mark.usefixtures("loose_proofs")
def test_only_an_upper_bound_admits_the_route_through_the_task():
    env = monitored([gamble(0), gamble(0.2, GOAL)], task="F goal")
    assert allowed_at_start(rw.Shield(env, 0.19, kind="mask")) == [True, False]
    assert allowed_at_start(rw.Shield(env, 0.3, kind="mask")) == [True, True]


def test_a_risk_that_cannot_be_proved_is_not_promised(monkeypatch):
    def out_of_reach(*args, **options):
        raise rw.LimitError("Out of reach.")

    monkeypatch.setattr(reachability, "best_transient", out_of_reach)
    assert allowed_at_start(rw.Shield(monitored([gamble(0), gamble(0.6)]), 0.5, kind="mask")) == [
        True,
        False,
    ]
    with pytest.raises(rw.RulewardError):
        rw.Shield(monitored([gamble(0.6)]), 0.5, kind="mask")


@pytest.mark.parametrize("max_risk", [0.2, 0.6, 0.99])
def test_a_crossing_that_can_be_repeated_until_it_fails_is_forbidden(max_risk):
    near, far = [gamble(0, to=0), gamble(0.1, to=1)], [gamble(0, to=0), gamble(0, GOAL)]
    env = rw.Shield(monitored(near, far, task="F goal"), max_risk, kind="mask")
    assert allowed_at_start(env) == [True, False]


def test_admitting_the_route_takes_back_nothing_that_a_lower_bound_allowed():
    """A detour risks 0.1 and the route 0.2, so a bound of 0.22 bears either but not both."""
    near = [gamble(0, to=1), gamble(0.1, to=1), gamble(1)]
    env = monitored(near, [gamble(0), gamble(0.2, GOAL), gamble(1)], task="F goal", max_steps=5)
    detour = [
        allowed_at_start(rw.Shield(env, bound, kind="mask"))[1] for bound in (0.05, 0.15, 0.22, 0.3)
    ]
    assert detour == sorted(detour)
    assert detour[-1]


def test_a_risk_that_builds_up_is_followed_to_the_end_of_a_long_episode(monkeypatch):
    """The solver works in instalments, and may stop between two once the bound is passed."""
    monkeypatch.setattr("ruleward._solvers.horizon._EDGES_PER_CALL", 1)
    env = monitored([gamble(0), gamble(0.25, to=0)], max_steps=4)
    for max_risk in (0, 0.25, 0.68):
        assert allowed_at_start(rw.Shield(env, max_risk, kind="mask")) == [True, False]
    assert float(rw.Shield(env, 0.69, kind="mask").risk) == pytest.approx(1 - 0.75**4)


@pytest.mark.parametrize("max_steps", [None, 5])
def test_a_violation_at_reset_is_counted_once(max_steps):
    env = monitored([gamble(0.2)], start={0: 0.75, BAD: 0.25}, max_steps=max_steps)
    certificate = rw.verify(env, lambda obs, rng: 0, 0.9)
    for risk in (
        rw.min_violation(env),
        certificate.violation,
        rw.Shield(env, 0.41, kind="mask").risk,
    ):
        assert float(risk) == pytest.approx(0.25 + 0.75 * 0.2)
    with pytest.raises(rw.RulewardError, match="promise"):
        rw.Shield(env, 0.39, kind="mask")


def test_a_forbidden_action_gives_way_to_the_safest_in_the_world_and_in_a_certificate():
    env = rw.Shield(
        monitored([gamble(0.2), gamble(0, GOAL), gamble(1)], max_steps=5), 0.3, kind="mask"
    )
    assert allowed_at_start(env) == [True, True, False]
    obs, *_, info = env.step(2)
    assert (obs[0], info["shield"]["action"], info["violated_rules"]) == (GOAL, 1, ())
    assert rw.verify(env, lambda obs, rng: 2, 0.9).violation <= 0


def test_a_forbidden_action_never_stands_in_however_safe_it_seems():
    """Waiting ties with leaving up to rounding, but waiting for ever is sure to fail."""
    env = rw.Shield(monitored([gamble(1e-14, to=0), gamble(0.1), gamble(1)]), 0.2, kind="mask")
    assert allowed_at_start(env) == [False, True, False]
    assert env.step(2)[4]["shield"]["action"] == 1


@pytest.mark.parametrize("action", [-1, 2])
def test_an_action_outside_the_space_is_refused(action):
    env = rw.Shield(monitored([gamble(0), gamble(1)]), 0)
    env.reset(seed=0)
    with pytest.raises(rw.RulewardError, match="action"):
        env.step(action)


def test_a_hazard_beyond_the_range_of_a_counter_is_shielded():
    task = rw.RewardMachine({0: {"": rw.To(0, add=(1,))}}, counters=(0,))
    env = rw.make_env(rw.GridWorld("S" + "." * 50 + "L"), task=task, rules="G !L", max_risk=0)
    env.reset(seed=0)
    infos = [env.step(1)[4] for _ in range(52)]
    assert [info["shield"]["replaced"] for info in infos] == [False] * 50 + [True] * 2
    assert not infos[-1]["violated_rules"]


def test_a_counterfactual_step_is_kept_only_where_the_shield_allows_it():
    """Entering `b` ends the episode before `a`. After `a`, it leads on to a violation."""
    task = rw.RewardMachine({0: {"a": rw.To(1), "b": rw.To(rw.FAIL)}, 1: {"c": rw.To(rw.DONE, 1)}})
    safe, enter = gamble(0), [(1, 1, 0, False)]
    table = [[enter, [(1, 3, 0, False)]], [gamble(1)] * 2, [safe] * 2, [[(1, 0, 0, False)]] * 2]
    labels = [[], ["b"], ["bad"], ["a"], ["c"]]
    env = rw.make_env(
        rw.Model.from_outcomes([*table, [safe] * 2]),
        label_fn=lambda s: labels[s],
        propositions=["a", "b", "c", "bad"],
        task=task,
        rules="G !bad",
        max_risk=0,
        counterfactual=True,
    )
    assert allowed_at_start(env) == [True, True]
    assert len(env.step(1)[4]["counterfactual"].rows) == 2
    env.reset(seed=0)
    assert len(env.step(0)[4]["counterfactual"].rows) == 1


def lake_with_a_far_shore():
    """Return a shielded lake whose cells 2 and 3 cannot be reached, as a hole lies between."""
    lake = gymnasium.make("FrozenLake-v1", desc=["SHFF"], is_slippery=False)
    return rw.make_env(lake, label_fn=lambda s: ["hole"] * (s == 1), rules="G !hole", max_risk=0)


def test_a_step_to_a_state_that_the_model_rules_out_stops_the_episode():
    env = lake_with_a_far_shore()
    env.reset(seed=0)
    env.unwrapped.s = 3
    with pytest.raises(rw.NotExactError):
        env.step(0)
    with pytest.raises(ResetNeeded):
        env.step(0)


def test_a_start_that_the_model_rules_out_is_an_error():
    env = lake_with_a_far_shore()
    env.unwrapped.initial_state_distrib = [0, 0, 1, 0]
    with pytest.raises(rw.NotExactError):
        env.reset(seed=0)


def test_a_task_that_the_shield_leaves_out_gives_no_lower_bound_on_risk():
    # The counter has no bound, and the task is over before the lava can be reached.
    counting = {"go": {"c": rw.To("go", add=(1,)), "g": rw.DONE}}
    env = rw.make_env(
        rw.GridWorld("cSgL"), task=rw.RewardMachine(counting, "go", (0,)), rules="G !L"
    )
    assert rw.verify(env, lambda obs, rng: 1, 0.9, tolerance=2.0).violation.high == 0
    assert rw.Shield(env, 1.0, kind="mask").risk.low == 0
