"""How long a stand-alone shield takes to load and to step, and how soon it notices a drift.

python benchmarks/standalone_shield.py speed
python benchmarks/standalone_shield.py drift
"""

import copy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ruleward as rw

FIELD = ["S..L..", ".L....", "...L.L", "L.....", "..L..G"]
LOADING = """
import sys, time
began = time.perf_counter()
import ruleward as rw
rw.load_shield(sys.argv[1])
print(f"import and load: {time.perf_counter() - began:.2f} s")
"""


def field(slip, rows=FIELD):
    return rw.GridWorld(rows, labels={"L": "lava", "G": "goal"}, terminal="L", slip=slip)


def shield_for(world, **options):
    options = {"max_steps": 40, "max_risk": 0.2} | options
    return rw.make_env(world, task="F goal", rules="G !lava", **options).standalone()


def play(shield, plant, steps, seed):
    """Take random steps. Return their number before any alarm, and the shield's time on each."""
    rng = np.random.default_rng(seed)
    times = []
    shield.reset(plant.reset(seed=seed)[0])
    for asked in rng.integers(4, size=steps).tolist():
        began = time.perf_counter()
        action = shield.filter(asked)
        filtered = time.perf_counter()
        obs = plant.step(action)[0]
        stepped = time.perf_counter()
        try:
            shield.observe(obs)
        except rw.NotExactError:
            break
        times.append(filtered - began + time.perf_counter() - stepped)
        if shield.over:
            shield.reset(plant.reset()[0])
    return len(times), 1e6 * np.array(times)


def speed():
    large = [row.replace("S", ".").replace("G", ".") * 5 for row in FIELD] * 5
    large[0] = "S" + large[0][1:]
    large[-1] = large[-1][:-1] + "G"
    cases = {
        "mask": (FIELD, {"shield": "mask"}),
        "budget": (FIELD, {}),
        "budget, clock, box": (FIELD, {"clock": True, "obs_type": "box"}),
        "budget, clock, 750 cells": (large, {"clock": True, "max_steps": 200}),
    }
    for name, (rows, options) in cases.items():
        shield = shield_for(field(0.06, rows), **options)
        _, times = play(shield, field(0.06, rows), 50_000, seed=0)
        first = times[:2000].mean()
        slow = np.quantile(times, 0.99)
        print(f"{name}: mean {times.mean():.1f} us, first 2,000 {first:.1f}, 99% within {slow:.0f}")
    with tempfile.TemporaryDirectory() as folder:
        shield.save(Path(folder, "shield.npz"))
        subprocess.run([sys.executable, "-c", LOADING, Path(folder, "shield.npz")], check=True)


def drift():
    for good_steps in (1000, 1_000_000):
        shield = shield_for(field(0.06))
        assert play(shield, field(0.06), good_steps, seed=0)[0] == good_steps
        for slip in (0.2, 0.12, 0.02):
            delays = [play(copy.deepcopy(shield), field(slip), 20_000, s)[0] for s in range(20)]
            median = np.median(delays)
            print(f"after {good_steps:,} steps, slip {slip}: median {median}, most {max(delays)}")


if __name__ == "__main__":
    {"speed": speed, "drift": drift}[sys.argv[1]]()
