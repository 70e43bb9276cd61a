"""Solve models of the Quantitative Verification Benchmark Set, beside Storm's sound mode.

Give it the path of a clone of github.com/ahartmanns/qcomp. Ruleward is timed from a loaded model to
the bounds, with the environment and the product; Storm from its built model. Both use one thread,
a precision of 1e-6, and processor time. For rewards ours is absolute, and Storm's is relative.
The tables of rewards also have the timed protocols in `protocols/`.
"""

import argparse
import json
import math
import os
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import stormpy
from loading import QUESTIONS, ROUNDING, cpu_seconds, instances
from measuring import require, rounds

import ruleward as rw

INSTANCES = [
    ("dtmc/brp/brp.jani", {"N": 64, "MAX": 5}),
    ("dtmc/crowds/crowds.jani", {"TotalRuns": 5, "CrowdSize": 15}),
    ("dtmc/nand/nand.jani", {"N": 20, "K": 4}),
    ("mdp/consensus/consensus.4.jani", {"K": 4}),
    ("mdp/consensus/consensus.6.jani", {"K": 2}),
    ("mdp/csma/csma.4-2.jani", {}),
    ("mdp/firewire_dl/firewire_dl.jani", {"delay": 3, "deadline": 800}),
    ("mdp/tireworld/tireworld.17.jani", {}),
    ("mdp/zeroconf/zeroconf.jani", {"N": 1000, "K": 4, "reset": False}),
]
LARGE = 40_000
PROTOCOLS = Path(__file__).resolve().parent / "protocols"


class Total(NamedTuple):
    """The expected sum of a `reward` in a PRISM file, until the label `goal` holds."""

    file: str | Path
    constants: dict[str, Any]
    reward: str = "time"
    goal: str = "done"


TOTALS = {
    "rewards": [
        Total("mdp/consensus/consensus.4.prism", {"K": 4}, "steps", "finished"),
        Total("mdp/csma/csma.3-2.prism", {}, goal="all_delivered"),
        Total("mdp/csma/csma.4-2.prism", {}, goal="all_delivered"),
        Total("mdp/firewire/firewire.false.prism", {"delay": 36, "deadline": 200}),
        Total(PROTOCOLS / "backoff.prism", {"SEND": 60, "SLOT": 25, "FRAMES": 8}),
        Total(PROTOCOLS / "election.prism", {"WAIT": 80, "DELAY": 30}),
        Total(PROTOCOLS / "retransmission.prism", {"CHUNKS": 40, "DELAY": 24, "TRIES": 3}),
    ],
    # No solver is to be tuned on these.
    "untuned": [
        Total(PROTOCOLS / "gossip.prism", {"PERIOD": 6, "DEADLINE": 100}),
        Total(PROTOCOLS / "lease.prism", {"WORK": 600, "LEASE": 40, "DELAY": 12, "CHECKPOINT": 50}),
        Total(PROTOCOLS / "polling.prism", {"JOBS": 40, "ROOM": 12, "DEADLINE": 8}),
    ],
}


class Race(NamedTuple):
    """One question, ready for both sides to answer."""

    title: str
    states: int
    ours: Callable[[], rw.Bounds]
    theirs: Callable[[], float]


def storm_problem(path: Path, constants: dict[str, Any], name: str) -> tuple[Any, Any]:
    program, properties = stormpy.parse_jani_model(path)
    wanted = [each for each in properties if each.get_name() == name]
    if constants:
        program, wanted = stormpy.instantiate_constants(program, constants, wanted)
    return stormpy.build_model(program, wanted), wanted[0]


def storm_answer(model: Any, question: Any) -> float:
    settings = stormpy.Environment()
    settings.solver().force_soundness = True
    found = stormpy.model_checking(model, question, only_initial_states=True, environment=settings)
    return float(found.get_value(model.initial_states[0]))


def our_model(path: Path, constants: dict[str, Any], question: Any) -> Any:
    original = path.with_suffix(".prism")
    given = original if original.exists() else path
    return rw.Model.load(given, constants=constants, labels={"goal": question.goal}, stop="goal")


def our_answer(model: Any, question: Any) -> rw.Bounds:
    if question.largest:
        return rw.max_success(rw.make_env(model, task=question.task))
    return rw.min_violation(rw.make_env(model, rules=["G !goal"]))


def title_of(path: Path, constants: dict[str, Any]) -> str:
    return " ".join([path.stem, *(f"{key}={json.dumps(x)}" for key, x in constants.items())])


def probability_races(root: Path, only: str) -> Iterator[Race]:
    """Yield each race, once our bounds have been seen to hold the set's reference."""
    for name, constants in INSTANCES:
        if only not in name:
            continue
        path = root / name
        question = QUESTIONS[name.rpartition("/")[0]]
        model = our_model(path, constants, question)
        ours = partial(our_answer, model, question)
        theirs = partial(storm_answer, *storm_problem(path, constants, question.name))
        reference = next(
            value
            for file, given, _, value in instances(path.parent, question.name)
            if (file, given) == (path, constants)
        )
        bounds = ours()  # This also compiles.
        inside = bounds.low * (1 - ROUNDING) <= reference <= bounds.high * (1 + ROUNDING)
        require(inside, f"{name}: {reference} is not in {bounds}")
        yield Race(title_of(path, constants), model.n_states, ours, theirs)


def our_total(model: Any, direction: str) -> rw.Bounds:
    if direction == "max":
        return rw.solve(model, 1).value
    return -rw.solve(model.negated(), 1).value


def reward_races(root: Path, only: str, totals: list[Total]) -> Iterator[Race]:
    """Yield the races for the greatest and the least total, once both sides have agreed."""
    for file, constants, reward, goal in totals:
        path = root / file
        if only not in path.name:
            continue
        model = rw.Model.load(path, constants=constants, reward=reward, stop=goal)
        program = stormpy.parse_prism_program(path)
        formulas = [f'R{{"{reward}"}}{way}=? [F "{goal}"]' for way in ("max", "min")]
        questions = stormpy.parse_properties(";".join(formulas), program)
        if constants:
            program, questions = stormpy.instantiate_constants(program, constants, questions)
        built = stormpy.build_model(program, questions[:1])  # With one, it too stops at the goal.
        for direction, question in zip(("max", "min"), questions, strict=True):
            ours = partial(our_total, model, direction)
            theirs = partial(storm_answer, built, question)
            bounds = ours()  # This also compiles.
            reference = theirs()
            agreed = math.isclose(float(bounds), reference, rel_tol=2e-6)
            require(agreed, f"{path.name}: Storm's {reference} is not near {bounds}")
            yield Race(f"{title_of(path, constants)}, {direction}", model.n_states, ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--table", choices=["probabilities", *TOTALS], default="probabilities")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run the instances whose files have this text")
    arguments = parser.parse_args()
    os.environ["NUMBA_NUM_THREADS"] = "1"
    root = arguments.clone / "benchmarks"
    if arguments.table in TOTALS:
        races = reward_races(root, arguments.only, TOTALS[arguments.table])
    else:
        races = probability_races(root, arguments.only)
    print("| Instance | States | Ruleward, s | Storm, s | Ratio |\n" + "|---" * 5 + "|")
    ratios = []
    for title, states, ours, theirs in races:
        work = {"ours": partial(cpu_seconds, ours), "theirs": partial(cpu_seconds, theirs)}
        mine, storms = map(statistics.median, rounds(work, arguments.repeats).values())
        if states > LARGE:
            ratios.append(mine / storms)
        print(
            f"| {title} | {states:,} | {mine:.3g} | {storms:.3g} | {mine / storms:.2f} |",
            flush=True,
        )
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nAbove {LARGE:,} states: geometric mean {mean:.2f}, largest {max(ratios):.2f}.")


if __name__ == "__main__":
    main()
