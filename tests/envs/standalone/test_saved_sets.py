"""Stand-alone shields whose models are sets of worlds."""

import pytest
from envs.standalone.plants import RIGHT, corridor, field, guarded, steps_by_hand
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete

import ruleward as rw


def reloaded(env, folder):
    env.standalone().save(folder / "shield.npz")
    return rw.load_shield(folder / "shield.npz")


def test_a_hull_allows_each_of_its_worlds_and_notices_one_outside(tmp_path):
    shield = reloaded(guarded(rw.Model.hull([field(0.02), field(0.1)])), tmp_path)
    for slip in (0.02, 0.1):
        assert steps_by_hand(shield, field(slip), 5000) == (5000, None)
        wrapped = shield.wrap(field(slip))
        assert rw.verify(wrapped, lambda obs, rng: 2, 0.9).violation <= shield.risk.high
    assert "drifted" in str(steps_by_hand(shield, field(0.25), 1500)[1])


WALK = [(0, 0, 0.0, 1, False), (1, 0, 0.0, 2, False), (2, 0, 1.0, 3, True)]
LABELS = {"by list": {"lava": [4]}, "by function": lambda obs: {"lava"} if obs == 4 else set()}


def logged_shield(labels, folder):
    """Nothing but the walk from 0 to 3 by action 0 has been seen. State 4 is lava."""
    model = rw.Model.from_episodes([WALK] * 2000, Discrete(5), Discrete(2), labels=labels)
    env = rw.make_env(model, rules="G !lava", max_steps=6, clock=True, max_risk=0.05)
    return reloaded(env, folder)


@pytest.mark.parametrize("name", LABELS)
def test_a_step_never_seen_is_followed_guarded_and_counted(name, tmp_path):
    shield = logged_shield(LABELS[name], tmp_path)
    assert shield.confidence == 0.99
    shield.reset(0)
    shield.filter(0)
    shield.observe(2)  # A jump that the logs never showed, so the table has no entry for this time.
    assert shield.filter(1) == 0
    shield.observe(4, terminated=True)
    assert shield.violated_rules == ("G !lava",)

    def keep_jumping():
        for _ in range(30):
            shield.reset(0)
            shield.filter(0)
            shield.observe(2)

    with pytest.raises(rw.NotExactError, match="drifted"):
        keep_jumping()


def with_a_side_room(start):
    """Return a shield whose logs never showed state 5, and a world that goes there."""
    model = rw.Model.from_episodes([WALK] * 2000, Discrete(6), Discrete(2), labels={"lava": [4]})
    shield = rw.make_env(model, rules="G !lava", max_steps=6, max_risk=0.05).standalone()
    table = {s: {a: [(1.0, 3, 0, True)] for a in (0, 1)} for s in range(6)}
    table[0][0] = [(1.0, 5, 0, False)]
    return shield, rw.Model.from_outcomes(table, start=start)


def test_a_state_that_the_table_lacks_stops_the_shield():
    shield, world = with_a_side_room(start=0)
    shield.reset(0)
    shield.filter(0)
    with pytest.raises(rw.NotExactError, match="cannot guard 5"):
        shield.observe(5)
    assert shield.over
    shield.reset(0)
    shield.filter(0)
    shield.observe(5, terminated=True)  # Nothing is left to guard.

    wrapped = shield.wrap(world)
    wrapped.reset(seed=0)
    with pytest.raises(rw.NotExactError, match="cannot guard 5"):
        wrapped.step(0)
    with pytest.raises(ResetNeeded):
        wrapped.step(0)
    found = rw.verify(shield.wrap(world), lambda obs, rng: 0, 0.9)
    assert (found.violation.low, found.violation.high) == pytest.approx((0, 1))


def test_a_start_that_the_table_lacks_stops_the_shield():
    shield, world = with_a_side_room(start=5)
    with pytest.raises(rw.NotExactError, match="cannot guard 5"):
        shield.reset(5)
    with pytest.raises(rw.NotExactError, match="cannot guard 5"):
        shield.wrap(world).reset(seed=0)


def test_in_the_true_world_steps_never_seen_have_exact_figures(tmp_path):
    shield = logged_shield(LABELS["by list"], tmp_path)
    table = {s: {a: [(1.0, 4, 0, True)] for a in (0, 1)} for s in range(5)}
    table[0][0] = [(0.5, 1, 0, False), (0.5, 2, 0, False)]
    table[1][0] = [(1.0, 2, 0, False)]
    table[2][0] = [(0.9, 3, 1, True), (0.1, 4, 0, True)]
    found = rw.verify(shield.wrap(rw.Model.from_outcomes(table)), lambda obs, rng: 1, 0.9)
    assert (found.violation.low, found.violation.high) == pytest.approx((0.1, 0.1))


def test_a_step_that_the_model_rules_out_counts_as_the_worst_and_as_the_best():
    env = rw.make_env(corridor(0), task="F g", rules="G !L", max_steps=2, max_risk=0)
    found = rw.verify(env.standalone().wrap(corridor(0.1)), lambda obs, rng: RIGHT, 0.9)
    assert (found.violation.low, found.violation.high) == pytest.approx((0, 0.19), abs=1e-6)
    assert (found.safe_success.low, found.safe_success.high) == pytest.approx((0.81, 1), abs=1e-6)
    assert any("rules out" in sentence for sentence in found.assumes)
