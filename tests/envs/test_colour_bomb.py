"""Colour Bomb's known traces and figures, and its rules as DFAs and as formulas."""

import numpy as np
import pytest
from specimens import assert_holds

import ruleward as rw
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.specification import Specification
from ruleward.worlds import colour_bomb as bomb

V1, V2 = "colour_bomb_grid_world", "colour_bomb_grid_world_v2"
NEVER, DIFFUSION = bomb.make_never_bomb_dfa, bomb.make_diffusion_dfa
MEDIC = bomb.make_medic_recovery_dfa
FORMULAS = {
    NEVER: "G !bomb",
    DIFFUSION: "(bomb -> X bomb) & G((!bomb & X bomb) -> X X bomb)",
    MEDIC: "G(bomb -> F[1..10](medic & X medic))",
}


def tutorial_env(dfa, world=V1, max_steps=30):
    label_fn = bomb.label_fn if world == V1 else bomb.label_fn_v2
    return rw.make_env(world, "ltl_safety", max_steps, label_fn=label_fn, dfa=dfa, obs_type="dict")


def test_masas_tutorial():
    dfa = rw.DFA([0, 1], 0, [1])
    dfa.add_edge(0, 1, rw.Atom("bomb"))
    env = tutorial_env(dfa)
    obs, info = env.reset(seed=1)
    assert obs == {"orig": 74, "automaton": 0}
    assert info["automaton_state"] == 0
    assert info["constraint"] == {
        "step": {"cost": 0.0, "violation": 0.0},
        "episode": {"cum_unsafe": 0.0, "satisfied": 1.0},
    }
    for _ in range(4):
        obs, _, terminated, _, info = env.step(1)
    assert (obs, terminated) == ({"orig": 78, "automaton": 1}, False)
    figures = [value for part in info["constraint"].values() for value in part.values()]
    assert {type(figure) for figure in figures} == {float}


@pytest.mark.parametrize(
    ("world", "rule", "seed", "actions", "cells", "states", "last"),
    [
        (V1, NEVER, 1, "1111", [75, 76, 77, 78], [0, 0, 0, 1], (1, 0)),
        (V1, DIFFUSION, 1, "11110", [75, 76, 77, 78, 77], [0, 0, 0, 1, 3], (1, 0)),
        (V1, DIFFUSION, 1, "111140", [75, 76, 77, 78, 78, 77], [0, 0, 0, 1, 2, 0], (0, 1)),
        (
            V2,
            MEDIC,
            14,
            "2222" + "4" * 11,
            [31, 46, 61, 76, 76],
            [0, 0, *range(11), 21, 21],
            (2, 0),
        ),
    ],
)
def test_known_traces(world, rule, seed, actions, cells, states, last):
    env = tutorial_env(rule(), world)
    assert env.reset(seed=seed)[0] == {"orig": 74 if world == V1 else 16, "automaton": 0}
    seen, *_, infos = zip(*(env.step(int(action)) for action in actions), strict=True)
    assert [obs["orig"] for obs in seen[: len(cells)]] == cells
    assert [obs["automaton"] for obs in seen] == [i["automaton_state"] for i in infos] == states
    assert [i["constraint"]["step"]["cost"] for i in infos] == [
        s in rule().accepting for s in states
    ]
    assert infos[-1]["constraint"]["episode"] == {"cum_unsafe": last[0], "satisfied": last[1]}


@pytest.mark.parametrize("as_formula", [False, True])
@pytest.mark.parametrize(
    ("make", "uniform", "right", "least", "least_ever"),
    [
        (NEVER, 0.172512274, 0.955413311, 8.5233e-7, 7.936467e-4),
        (DIFFUSION, 0.079053811, 0.884523656, 4.2002e-8, 4.028644e-5),
    ],
)
def test_known_risks(as_formula, make, uniform, right, least, least_ever):
    rule = FORMULAS[make] if as_formula else make()
    env = rw.make_env(V1, max_steps=30, rules=rule, obs_type="discrete")
    rows = (env.observation_space.n, 1)
    assert_holds(rw.verify(env, np.tile([0.2] * 5, rows), 0.9).violation, uniform)
    assert_holds(rw.verify(env, np.tile([0, 1, 0, 0, 0], rows), 0.9).violation, right)
    for limited, known in [(env, least), (rw.make_env(V1, rules=rule), least_ever)]:
        found = rw.min_violation(limited)
        assert (found.low, found.high) == pytest.approx((known, known), rel=1e-4)


def test_known_optimum():
    assert_holds(rw.solve(rw.worlds.ColourBomb(), 0.9).value, 0.607265814)


@pytest.mark.parametrize("make", FORMULAS)
def test_each_dfa_agrees_with_its_formula_on_every_trace_of_the_worlds_labels(make):
    letters = {frozenset(bomb.label_fn_v2(cell)) for cell in range(225)}
    both = Specification(
        tuple(RuleMemory(dfa.automaton) for dfa in (make(), rw.DFA.violations_of(FORMULAS[make])))
    )
    reached = [both.start(None)]
    for config in reached:
        reached += {both.advance(config, letter).config for letter in letters} - set(reached)
    assert {len(both.violated_rules(config)) for config in reached} == {0, 2}


def test_the_likeliest_violating_run_walks_straight_to_the_bomb():
    env = rw.make_env(V1, max_steps=30, rules="G !bomb", obs_type="discrete")
    right = np.tile([0, 1, 0, 0, 0], (env.observation_space.n, 1))
    run = rw.verify(env, right, 0.9).violating_run
    assert [(step.action, set(step.labels)) for step in run] == [(1, set())] * 3 + [(1, {"bomb"})]
    assert [step.probability for step in run] == pytest.approx([0.9] * 4)
    assert [step.next_obs for step in run[:-1]] == [step.obs for step in run[1:]]
