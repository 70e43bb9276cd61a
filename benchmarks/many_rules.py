"""Time thirty rules `G !x` beside their conjunction, on a slippery 10 by 10 map."""

import statistics
import warnings
from functools import partial
from typing import Any

from loading import cpu_seconds
from measuring import rounds

import ruleward as rw

NAMES = [*"abcdefghijklmnopqrstuvwxyz0123"]
FORMS = {
    "thirty": [f"G !x{name}" for name in NAMES],
    "one": ["G !(" + " | ".join(f"x{name}" for name in NAMES) + ")"],
}


def environment(rules: list[str], **settings: Any) -> Any:
    cells = ["S", *"." * 98, "G"]
    for at, name in enumerate(NAMES):
        cells[12 + at * 37 % 85] = name
    rows = ["".join(cells[row : row + 10]) for row in range(0, 100, 10)]
    labels = {name: f"x{name}" for name in NAMES} | {"G": "goal"}
    world = rw.GridWorld(rows, slip=0.1, labels=labels)
    return rw.make_env(world, task="F goal", rules=rules, max_steps=100, penalty=0.1, **settings)


def certify(rules: list[str]) -> None:
    rw.verify(env := environment(rules), rw.solve(env, 0.9), 0.9)


WORK = {
    "`min_violation`": lambda rules: rw.min_violation(environment(rules)),
    "best safe success": lambda rules: rw.max_success(environment(rules), safe=True),
    "mask": partial(environment, max_risk=0.5, shield="mask"),
    "budget shield": partial(environment, max_risk=0.5, shield="budget"),
    "`solve` and a whole certificate": certify,
}


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Work | Thirty rules, s | Conjunction, s | Ratio |\n" + "|---" * 4 + "|")
    for name, work in WORK.items():
        work(FORMS["one"])  # This compiles.
        timed = {form: partial(cpu_seconds, partial(work, rules)) for form, rules in FORMS.items()}
        many, one = map(statistics.median, rounds(timed, 3).values())
        print(f"| {name} | {many:.2g} | {one:.2g} | {many / one:.1f} |", flush=True)


if __name__ == "__main__":
    main()
