"""The figures of a fixed shield in another world, and what `wrap` refuses."""

from collections import defaultdict
from copy import copy

import gymnasium
import pytest
from envs.standalone.plants import DOWN, RIGHT, Ledge, corridor, field, guarded, ledge_labels

import ruleward as rw


def heading_on(obs, rng):
    return RIGHT if obs[0] % 6 < 4 or obs[0] == 28 else DOWN


@pytest.mark.parametrize("endless", [False, True])
def test_in_its_own_world_it_has_the_environments_figures(endless):
    env = guarded(field())
    if endless:
        task = rw.Buchi.from_formula("F G !lava & G F goal")
        env = rw.make_env(field(), task=task, rules="G !lava", max_risk=1, shield="mask")
    agent = rw.solve(env, 0.9)
    own = rw.verify(env, agent, 0.9)
    found = rw.verify(env.standalone().wrap(field()), agent, 0.9)
    for name in ("value", "optimum", "violation", "safe_success"):
        assert float(getattr(found, name)) == pytest.approx(float(getattr(own, name)), abs=1e-6)


def moves(cell, action, slip):
    """Yield where an action may lead on the field, with its probability."""
    for turn, share in (0, 1 - slip), (1, slip / 2), (3, slip / 2):
        down, across = [(-1, 0), (0, 1), (1, 0), (0, -1)][(action + turn) % 4]
        yield 6 * min(max(cell // 6 + down, 0), 4) + min(max(cell % 6 + across, 0), 5), share


def forward_figures(shield, slip):
    """Push the distribution through copies of the shield. Return success and violation."""
    vars(shield)["_watch"].counting = False
    situations = {tuple(shield.reset(0)): [shield, 1.0]}
    ends = defaultdict(float)
    while situations:
        following = {}
        for obs, (before, chance) in situations.items():
            for cell, share in moves(int(obs[0]), before.filter(heading_on(obs, None)), slip):
                after = copy(before)
                shown = tuple(after.observe(cell))
                if after.over:
                    ends["success"] += chance * share * after.succeeded
                    ends["violation"] += chance * share * bool(after.violated_rules)
                else:
                    following.setdefault(shown, [after, 0.0])[1] += chance * share
        situations = following
    return ends


def test_with_another_slip_the_figures_are_those_of_stepping_every_branch_by_hand():
    shield = guarded(field()).standalone()
    found = rw.verify(shield.wrap(field(0.3)), heading_on, 0.9)
    renumbered = rw.make_env(field(0.3), explore=True)
    again = rw.verify(shield.wrap(renumbered), heading_on, 0.9)
    assert float(again.violation) == pytest.approx(float(found.violation))
    expected = forward_figures(shield, 0.3)
    assert found.violation.low > 0.2
    assert float(found.violation) == pytest.approx(expected["violation"], abs=1e-9)
    assert float(found.success) == pytest.approx(expected["success"], abs=1e-9)


def test_a_world_with_other_states_and_no_labels_is_matched_by_its_observations():
    options = {"task": "F goal", "rules": "G !edge", "label_fn": ledge_labels, "max_steps": 9}
    options |= {"explore": True, "obs_type": "dict"}
    shield = rw.make_env(Ledge(), max_risk=1, shield="mask", **options).standalone()
    expected = rw.verify(rw.make_env(Ledge(0.6), **options), lambda obs, rng: 0, 0.9)
    other = rw.make_env(Ledge(0.6), explore=True)
    found = rw.verify(shield.wrap(other), lambda obs, rng: 0, 0.9)
    assert 0.5 < float(found.violation) == pytest.approx(float(expected.violation))


def test_a_start_that_the_model_rules_out_is_refused():
    shield = rw.make_env(corridor(0), rules="G !L", max_risk=0).standalone()
    with pytest.raises(rw.NotExactError, match="it can start at 6"):
        rw.verify(shield.wrap(rw.GridWorld(["LLL", "..g", "S.."])), lambda obs, rng: RIGHT, 0.9)


def test_learners_take_real_steps_so_that_the_watch_sees_them():
    with pytest.raises(rw.NotExactError, match="drifted"):
        rw.q_learning(guarded(field()).standalone().wrap(field(0.3)), steps=5000, seed=0)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (lambda: corridor(0), r"observations Discrete\(30\), and this world has Discrete\(9\)"),
        (lambda: field(actions=["up", "down"], slip=0), r"actions Discrete\(4\)"),
        (lambda: rw.make_env(field(), task="F goal"), "already has a task"),
        (lambda: gymnasium.vector.SyncVectorEnv([field]), "not a vector"),
    ],
)
def test_wrap_refuses_what_does_not_fit(world, message):
    with pytest.raises(rw.RulewardError, match=message):
        guarded(field(), 1, shield="mask").standalone().wrap(world())


def test_a_task_that_pays_by_a_function_is_stepped_by_hand_but_not_wrapped():
    task = rw.RewardMachine({0: {"g": rw.To(rw.DONE, lambda obs, action, after: 2.0)}})
    shield = rw.make_env(corridor(0), task=task, rules="G !L", max_risk=0).standalone()
    shield.reset(3)
    for cell in (4, 5):
        shield.filter(RIGHT)
        shield.observe(cell)
    assert shield.succeeded
    with pytest.raises(rw.RulewardError, match="none of your functions"):
        shield.wrap(corridor(0))
