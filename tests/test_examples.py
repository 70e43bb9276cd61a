"""The programs under examples/ run, and print the known figures."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

LAB = Path(__file__).parents[1] / "examples" / "bridge_lab.py"


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    def run(*options):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [LAB.name, "--episodes", "300", *options])
        runpy.run_path(str(LAB), run_name="__main__")
        return capsys.readouterr().out

    return run


def table(output):
    rows = re.findall(r"^([\d.]+) +(\w+) +(\S+) ± (\S+) +(\S+)$", output, re.MULTILINE)
    return {(float(slip), name): tuple(map(float, figures)) for slip, name, *figures in rows}


def test_the_lab_prints_samples_beside_the_known_values_and_saves_its_plot(lab, tmp_path):
    output = lab()
    rows = table(output)
    assert {key: row[2] for key, row in rows.items()} == {
        (0, "random"): -0.4416,
        (0, "bridge"): 0.5905,
        (0, "safe"): 0.3874,
        (0.2, "random"): -0.4416,
        (0.2, "bridge"): -0.0274,
        (0.2, "safe"): 0.2637,
    }
    assert all(abs(mean - exact) <= 4 * error + 1e-4 for mean, error, exact in rows.values())
    assert "Moves: > > > > > >\n" in output
    assert "Moves: ^ ^ > > > > > > v v\n" in output
    assert "cross at slip 0.0675: above it, the safe route is better" in output
    with Image.open(tmp_path / "returns_vs_slip.png") as picture:
        assert picture.format == "PNG"


def test_without_discount_there_is_no_crossing(lab):
    output = lab("--gamma", "1")
    assert "no crossing: up to slip 0.4, the safe route is never behind" in output
    assert table(output)[0.2, "safe"][2] == 0.9011


def test_the_step_reward_reaches_the_world(lab):
    assert table(lab("--step-reward", "-0.04"))[0.2, "bridge"][2] == -0.1829


def test_a_bad_option_is_a_plain_error(lab, capsys):
    with pytest.raises(SystemExit, match="2"):
        lab("--gamma", "1.5")
    assert "gamma must be between 0 and 1" in capsys.readouterr().err
