"""Time and peak memory of translating hard formulas, each time in a fresh process.

Run: python benchmarks/formulas.py
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from measuring import peak_megabytes, spread

import ruleward as rw

REPEATS = 3


def any_order(goals: int) -> str:
    return " & ".join(f"F p{i}" for i in range(goals))


def sequence(goals: int) -> str:
    return " & ".join(f"F(p{i}" for i in range(goals)) + ")" * goals


def stages(count: int) -> str:
    """Reach a place, act on the very next step, then go on: four places and four acts."""
    parts = [f"F(place{i % 4} & X(act{(i + i // 4) % 4}" for i in range(count)]
    return " & ".join(parts) + "))" * count


def pairs(count: int) -> str:
    return "G(" + " & ".join(f"!(a{i} & b{i})" for i in range(count)) + ")"


def responses(count: int) -> str:
    ring = [f"(p{i} -> !p{(i + 1) % count})" for i in range(count)]
    return f"G({' & '.join(ring)}) & G(p0 -> X({' | '.join(f'p{i}' for i in range(1, count))}))"


CASES = {
    "12 goals in any order": ("traces", any_order(12)),
    "12 goals in any order, as a task": ("task", any_order(12)),
    "40 goals in sequence": ("traces", sequence(40)),
    "40 goals in sequence, as a task": ("task", sequence(40)),
    "a deadline of 50 steps, as a rule": ("rule", "G(a -> F[0..50] b)"),
    "10 stages over 8 propositions, as a task": ("task", stages(10)),
    "an invariant over 40 propositions": ("rule", pairs(20)),
    "a rule with X over 40 propositions": ("rule", responses(40)),
    "too large: 20 goals in any order": ("task", any_order(20)),
    "too large: G(a -> F[30..30] b)": ("rule", "G(a -> F[30..30] b)"),
}


def translate(kind: str, text: str) -> tuple[str, float, float]:
    """Return the number of states, the seconds without imports, and the process's peak in MB."""
    build = {
        "traces": rw.DFA.from_formula,
        "task": rw.RewardMachine.from_formula,
        "rule": rw.DFA.violations_of,
    }[kind]
    began = time.perf_counter()
    try:
        states = f"{len(build(text).states):,}"
    except rw.LimitError:
        states = "refused"
    taken = time.perf_counter() - began
    return states, taken, peak_megabytes()


def main() -> None:
    print("| Formula | States | Seconds | Peak MB |\n|---|---|---|---|")
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        for name, case in CASES.items():
            runs = [pool.submit(translate, *case).result() for _ in range(REPEATS)]
            states, times, peaks = zip(*runs, strict=True)
            print(
                f"| {name} | {states[0]} | {spread(list(times))} | {max(peaks):.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
