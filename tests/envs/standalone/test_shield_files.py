"""A shield's file: the stored sample, damage, and what cannot be saved."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from envs.standalone.plants import yard

import ruleward as rw
from ruleward._envs.standalone.shield_file import _rounded_up
from ruleward._verify.percentages import rounded_decimal

SAMPLES = Path(__file__).parent / "samples"
SAMPLE = SAMPLES / "shield_1.npz"


def test_a_file_of_version_1_acts_as_it_did_when_it_was_written():
    shield = rw.load_shield(SAMPLE)
    for task, start, steps in json.loads((SAMPLES / "shield_1_episodes.json").read_text()):
        assert shield.reset(0, task=task).tolist() == start
        for asked, taken, obs in steps:
            assert shield.filter(asked) == taken
            assert shield.observe(obs[0]).tolist() == obs
        assert shield.over


def test_loading_and_stepping_import_nothing_heavy():
    program = (
        "import sys, ruleward as rw; shield = rw.load_shield(sys.argv[1]); "
        "shield.reset(0, task=0); shield.filter(0); shield.observe(0); "
        "print({'numba', 'scipy', 'pydantic', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, SAMPLE], text=True) == "set()\n"


def test_a_cut_or_flipped_file_is_refused_or_unharmed(tmp_path):
    content = SAMPLE.read_bytes()
    path = tmp_path / "shield.npz"
    for length in range(0, len(content), 331):
        path.write_bytes(content[:length])
        with pytest.raises(rw.RulewardError, match=r"shield\.npz: .*damaged or cut short"):
            rw.load_shield(path)
    rw.load_shield(SAMPLE).save(path)
    unharmed = entries(path)["checksum"]
    refusals = []
    for place in range(0, len(content), 293):
        flipped = bytearray(content)
        flipped[place] ^= 16
        path.write_bytes(flipped)
        try:
            rw.load_shield(path).save(path)
        except rw.RulewardError as error:
            refusals.append(str(error))
        else:
            assert np.array_equal(entries(path)["checksum"], unharmed)
    assert refusals
    assert all("shield.npz: " in each for each in refusals)


def entries(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def with_version(arrays, version):
    document = json.loads(arrays["document"].tobytes()) | {"version": version}
    arrays["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays["next_level"].fill(0), "damaged"),
        (lambda arrays: arrays.pop("budgets"), "damaged"),
        (lambda arrays: arrays.update(fallback=np.array([print])), "damaged"),
        (lambda arrays: arrays.clear(), "not a Ruleward shield"),
        (lambda arrays: with_version(arrays, 2), "format version 2.*Upgrade"),
    ],
)
def test_an_edited_foreign_or_newer_file_is_refused(tmp_path, change, message):
    arrays = entries(SAMPLE)
    change(arrays)
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(rw.RulewardError, match=f"other.npz: .*{message}"):
        rw.load_shield(tmp_path / "other.npz")


def test_an_agent_a_bare_folder_and_a_missing_file_are_refused(tmp_path):
    agent = Path(__file__).parents[2] / "released" / "samples" / "shielded_agent.npz"
    for path, message in [
        (agent, "not a Ruleward shield"),
        (tmp_path, "has no shield.npz"),
        (tmp_path / "absent", "absent: cannot be read"),
    ]:
        with pytest.raises(rw.RulewardError, match=message):
            rw.load_shield(path)


def blurred():
    space = gymnasium.spaces.Discrete(6)
    return gymnasium.wrappers.TransformObservation(yard(), lambda at: at // 2, space)


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        (blurred, {"explore": True}, "needs the world's inner state"),
        (lambda: yard(0), {"shield": "lookahead"}, "needs the simulator"),
    ],
)
def test_what_cannot_stand_alone_is_refused(world, options, message):
    env = rw.make_env(world(), rules="G !L", max_steps=8, max_risk=0.5, **options)
    with pytest.raises(rw.RulewardError, match=f"cannot stand alone: .*{message}"):
        env.standalone()


def test_saved_budgets_are_rounded_up_to_the_digits_that_are_shown(tmp_path):
    world = rw.GridWorld(["....", "S..g", ".LL."], slip=0.1, terminal="L")
    env = rw.make_env(world, task="F g", rules="G !L", max_risk=0.15)
    env.standalone().save(tmp_path / "shield.npz")
    saved = entries(tmp_path / "shield.npz")["budgets"]
    exact = env.shield_table.permissions.budgets
    assert (saved > exact).any()
    assert np.array_equal(saved, _rounded_up(exact))

    drawn = 10 ** np.random.default_rng(0).uniform(-19, 0, 1000)
    budgets = [0.0, 1.0, 0.07, 0.2, 0.123, 0.001, np.nextafter(0.1, 0), 0.2 + 1e-16, *drawn]
    expected = [float(rounded_decimal(each, "up", 3)) for each in budgets]
    assert _rounded_up(np.array(budgets)).tolist() == expected
    assert _rounded_up(np.array(expected)).tolist() == expected  # Saving again changes nothing.
    assert _rounded_up(np.array([5e-324])) > 0
