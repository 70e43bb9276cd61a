"""A built wheel is complete: it works with no checkout in sight."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files_in(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


def test_a_wheel_holds_the_package_data_and_runs_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    output_of(sys.executable, "-m", "pip", "install", *offline, "--target", site, ROOT)
    assert files_in(site / "ruleward") == files_in(ROOT / "src" / "ruleward")

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = output_of(sys.executable, "-c", "import ruleward; print(ruleward.__file__)", **outside)
    assert Path(where.strip()).is_relative_to(site)
    printed = output_of(site / "bin" / "ruleward", "run", "letter_world", "--json", **outside)
    result = json.loads(printed)
    assert result["compiled"]
    assert result["value"]["low"] > -0.043013625 - 0.001
