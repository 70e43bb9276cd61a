"""The cost of a whole query on a small model, with the making of its environment.

Give it the path of a clone of the Quantitative Verification Benchmark Set. Each figure is the
median of 200 calls, after 100 in which kernels compile or load.
"""

import argparse
import statistics
from pathlib import Path

from measuring import seconds

import ruleward as rw

GAMMA = 0.9


def queries(model):
    def with_task():
        return rw.make_env(model, task="F goal")

    plan = rw.solve(with_task(), GAMMA)
    return {
        "max_success": lambda: rw.max_success(with_task()),
        "min_violation": lambda: rw.min_violation(rw.make_env(model, rules="G !goal")),
        "solve": lambda: rw.solve(with_task(), GAMMA),
        "verify": lambda: rw.verify(with_task(), plan, GAMMA),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    path = parser.parse_args().clone / "benchmarks/dtmc/brp/brp.prism"
    for constants in {"N": 64, "MAX": 5}, {"N": 2, "MAX": 1}:
        model = rw.Model.load(path, constants=constants, labels={"goal": "s=5"}, stop="goal")
        for name, query in queries(model).items():
            times = [seconds(query) for _ in range(300)][100:]
            print(f"{model.n_states:,} states, {name}: {1e3 * statistics.median(times):.2f} ms")


if __name__ == "__main__":
    main()
