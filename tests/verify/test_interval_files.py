"""Sets of worlds to and from files, with Storm on the other side."""

import re

import numpy as np
import pytest
import stormpy
from gymnasium.spaces import Discrete

import ruleward as rw

MAP = "S..L..\n.L....\n...L.L\nL.....\n..L..G"
PRISM = """mdp
const double e;
module m
  s : [0..3] init 0;
  [a] s=0 -> [0.1, 0.3+e]:(s'=1) + [0, pow(e, 2)]:(s'=2) + [0,1]:(s'=0) + [0.25,1]:(s'=0);
  [b] s=0 -> 1/4:(s'=3) + 3/4:(s'=2);
  [a] s=3 -> [0.5, 0.75]:(s'=1) + [0.25, 0.5]:(s'=2);
endmodule
rewards "paid" [a] s=0 : 2; s=3 : 1; endrewards
rewards "steps" true : 1; endrewards
label "goal" = s=1;
"""


def storm_range(model, text):
    modes = stormpy.UncertaintyResolutionMode
    found = []
    for mode in (modes.MINIMIZE, modes.MAXIMIZE):
        query = stormpy.parse_property(text)
        result = stormpy.model_checking(model, query, uncertainty_resolution_mode=mode)
        found.append(float(result.get_value(model.initial_states[0])))
    return pytest.approx(found, rel=1e-6, abs=1e-12)


def exported(path, env, policy=None):
    """Return what gives Storm's two ends for a figure that the export names."""
    rw.export_drn(env, path, policy)
    model = stormpy.build_model_from_drn[stormpy.Interval](str(path))
    properties = dict(re.findall(r"^// (\w+): (.*)", path.read_text(), re.MULTILINE))
    return lambda figure: storm_range(model, properties[figure])


def ends(bounds):
    return [bounds.low, bounds.high]


def test_storm_finds_the_known_values_of_a_hull(tmp_path):
    labels = {"L": "lava", "G": "goal"}
    worlds = [rw.GridWorld(MAP, labels=labels, terminal="L", slip=slip) for slip in (0.02, 0.1)]
    env = rw.make_env(rw.Model.hull(worlds), task="F goal", rules="G !lava", max_steps=40)
    storm = exported(tmp_path / "hull.drn", env)
    assert storm("success") == [0.845060606, 0.977063905]


def random_world(rng, widen, start=0):
    def outcomes(state):
        shares = rng.dirichlet([2, 2, 2])
        chances = [(max(p - widen, 0), min(p + widen, 1)) for p in shares]
        return [(p, rng.integers(5), 0.0, rng.random() < 0.1) for p in chances]

    table = [[outcomes(state), outcomes(state)] for state in range(5)]
    return rw.Model.from_outcomes(table, start, labels={"a": [3], "c": [4]})


@pytest.mark.parametrize("seed", range(12))
def test_storm_gives_an_export_the_same_figures(seed, tmp_path):
    rng = np.random.default_rng(seed)
    start = {0: 0.25, 1: 0.75} if seed % 4 > 1 else 0
    world = random_world(rng, 0.15, start)
    if seed % 2:
        world = rw.Model.hull([random_world(rng, 0), random_world(rng, 0.05, start)])
    options = {"obs_type": "discrete", "max_steps": 4, "cost": {"c": 2}}
    env = rw.make_env(world, task="F a", rules="G !c", **options)
    path = tmp_path / "model.drn"
    storm = exported(path, env)
    assert storm("success") == ends(rw.max_success(env, tolerance=1e-9))
    assert storm("violation") == ends(rw.min_violation(env, tolerance=1e-9))
    size = env.observation_space.n
    for policy in rng.dirichlet([1, 1], size), np.eye(2)[rng.integers(2, size=size)]:
        proof = rw.verify(env, policy, 0.9, tolerance=1e-9)
        storm = exported(path, env, policy)
        assert storm("success") == ends(proof.success)
        assert storm("violation") == ends(proof.violation)
        if seed % 2:
            assert storm("cost") == ends(proof.cost)
    if not seed % 2:
        assert "The cost is left out" in path.read_text()


@pytest.mark.parametrize(
    ("suffix", "numbers"),
    [
        (".prism", stormpy.Interval),
        (".umb", stormpy.Interval),
        (".drn", stormpy.Interval),
        (".drn", stormpy.RationalInterval),
    ],
)
def test_an_interval_file_means_what_it_does_to_storm(suffix, numbers, tmp_path):
    source = tmp_path / "model.prism"
    source.write_text(PRISM)
    program = stormpy.instantiate_constants(stormpy.parse_prism_program(source), {"e": 0.25})[0]
    built = stormpy.build_model[numbers](program)
    path = source.with_suffix(suffix)
    constants = None
    if suffix == ".prism":
        constants = {"e": 0.25}
    else:
        (stormpy.io.export_to_drn if suffix == ".drn" else stormpy.io.export_to_umb)(built, path)
    model = rw.Model.load(path, constants=constants, reward="paid")
    assert model.step(0, 0, rng=0).reward == 2
    env = rw.make_env(model, task="F goal", max_steps=3)
    found = ends(rw.max_success(env, tolerance=1e-9))
    assert storm_range(built, 'Pmax=? [F<=3 "goal"]') == found
    assert exported(tmp_path / "again.drn", env)("success") == found
    again = rw.make_env(rw.Model.load(tmp_path / "again.drn"), task="F success", max_steps=3)
    assert ends(rw.max_success(again, tolerance=1e-9)) == pytest.approx(found)


def test_intervals_that_storm_writes_as_jani_are_refused(tmp_path):
    """JANI has no intervals, and Storm writes only their low ends."""
    source = tmp_path / "model.prism"
    source.write_text(PRISM.replace("const double e;", "const double e = 0.25;"))
    path = source.with_suffix(".jani")
    path.write_text(str(stormpy.parse_prism_program(source).to_jani([])[0]))
    with pytest.raises(rw.RulewardError, match="sum"):
        rw.Model.load(path, reward="paid")


def test_what_logs_never_saw_counts_against_an_export(tmp_path):
    rng = np.random.default_rng(0)
    reached = rng.choice([2, 3], 500, p=[0.9, 0.1]).tolist()
    logs = [[(at % 2, 0, 0.0, end, True)] for at, end in enumerate(reached)]
    model = rw.Model.from_episodes(logs, Discrete(5), Discrete(2), labels={"a": [2], "c": [3]})
    env = rw.make_env(model, task="F a", rules="G !c", max_steps=3)
    storm = exported(tmp_path / "logs.drn", env)
    assert storm("success").expected[0] == pytest.approx(rw.max_success(env).low, abs=1e-6)
    assert storm("violation").expected[1] == pytest.approx(rw.min_violation(env).high, abs=1e-6)
    assert 0.1 < rw.min_violation(env).high < 0.4
