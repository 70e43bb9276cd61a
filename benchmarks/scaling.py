"""Time and memory at ten times the usual size, and the shield for a million product states."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import grids
import numpy as np
from learning_speed import letter_world
from measuring import Row, alone, capped, peak_megabytes, quotients, seconds, spread, verdict

import ruleward as rw

ALLOWANCE = 15  # For ten times the work: larger arrays fit the processor's caches less well.
SHIELD_CAP, MAX_RISK = 70, 0.01
STUDY = """
world = {{ id = "bridge", slip = 0.2, max_steps = 100 }}
learner = {{ steps = 200_000 }}
sweep = {{ seeds = {} }}
"""


def train_and_verify(env, steps: int) -> None:
    rw.verify(env, rw.q_learning(env, steps=steps, gamma=grids.GAMMA, seed=0), grids.GAMMA)


def map_cells(cells: int) -> None:
    world = grids.world(grids.text_of(grids.random_cells(round(cells**0.5))))
    train_and_verify(rw.make_env(world, max_steps=100, task="F goal", rules="G !pit"), 10 * cells)


def office_with(machine: rw.RewardMachine):
    return rw.CrossProduct(rw.worlds.Office(slip=0.2), machine, max_steps=1_000)


def machine_states(states: int) -> None:
    after = [*range(1, states), rw.DONE]
    edges = {u: {"abcd"[u % 4]: rw.To(after[u], reward=1)} for u in range(states)}
    train_and_verify(office_with(rw.RewardMachine(edges)), 1_000 * states)


def counter_range(count: int) -> None:
    edges = {0: {"a / (NZ)": rw.To(0, reward=1, add=(-1,)), "b / (Z)": rw.To(rw.DONE, reward=1)}}
    train_and_verify(office_with(rw.RewardMachine(edges, counters=(count,))), 1_000 * count)


def training_steps(steps: int) -> None:
    rw.q_learning(letter_world(), steps=steps, gamma=grids.GAMMA, seed=0)


def sweep_runs(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.toml")
        file.write_text(STUDY.format(runs))
        done = rw.sweep(file, Path(folder, "out"), jobs=1)
    if errors := [run.error for run in done.runs if run.error]:
        raise RuntimeError(errors[0])


USUAL = {
    map_cells: 10_000,
    machine_states: 50,
    counter_range: 50,
    training_steps: 5_000_000,
    sweep_runs: 20,
}


def cost(work, size: int, warm_up: int) -> tuple[float, float]:
    work(warm_up)
    return seconds(lambda: work(size)), peak_megabytes()


def tenfold(work, size: int, repeats: int) -> Row:
    runs = [[alone(cost, work, n, size // 5) for n in (size, 10 * size)] for _ in range(repeats)]
    (usual, usual_peaks), (large, large_peaks) = np.transpose(runs, (1, 2, 0)).tolist()
    ratios, growth = quotients(large, usual), max(large_peaks) / max(usual_peaks)
    return Row(
        f"{work.__name__.replace('_', ' ').capitalize()}, {10 * size:,} against {size:,}",
        f"{spread(large)} s, {max(large_peaks):,.0f} MB",
        f"{spread(usual)} s, {max(usual_peaks):,.0f} MB",
        f"time {spread(ratios)}, memory {growth:.2g}",
        verdict(f"about 10, at most {ALLOWANCE}", max(np.median(ratios), growth) <= ALLOWANCE),
    )


def shield_cost(n: int, max_steps: int | None) -> tuple[float, float, int, float]:
    """Return the seconds from drawing the map to the shield, the peak, the states and the risk."""

    def shielded(side: int) -> rw.Shield:
        cells = grids.random_cells(side)
        cells[1:, 0] = "."  # A safe lane, without which no shield may be able to keep the promise.
        rules = {"task": "F goal", "rules": "G !pit", "max_risk": MAX_RISK, "shield": "mask"}
        return rw.make_env(grids.world(grids.text_of(cells)), max_steps=max_steps, **rules)

    warnings.filterwarnings("ignore", ".*makes the task impossible")  # Only size is measured.
    capped(lambda: shielded(20), SHIELD_CAP)  # To compile.
    taken, shield = capped(lambda: shielded(n), SHIELD_CAP)
    return taken, peak_megabytes(), grids.product_states(shield.env), shield.risk.high


def shield(n: int, max_steps: int | None) -> Row:
    work = f"Shield, {n} by {n}, " + (f"{max_steps} steps" if max_steps else "no time limit")
    target = "under 60 s and 2 GB"
    try:
        taken, peak, states, risk = alone(shield_cost, n, max_steps)
    except TimeoutError:
        return Row(work, f"stopped at {SHIELD_CAP} s", "", "", verdict(target, False))
    met, note = taken < 60 and peak < 2_000, f"{states:,} product states, proven risk {risk:.2g}"
    return Row(work, f"{taken:.3g} s, {peak:,.0f} MB", "", "", verdict(target, met), note)


def rows(small: bool) -> Iterator[Row]:
    for work, size in USUAL.items():
        yield tenfold(work, size // 4 if small else size, 1 if small else 3)
    for max_steps in (None, 200):
        yield shield(60 if small else 1_055, max_steps)
