"""Run the side-by-side benchmarks, and print the results as a Markdown table.

It exits with 1 if two sides give different answers. A missed target is only marked.
"""

import argparse
import importlib
import sys
import time

from measuring import DisagreementError, Row

MODULES = {
    "pycrm": "against_pycrm",
    "gymnasium": "against_gymnasium",
    "quantecon": "against_quantecon",
    "cores": "cores",
    "storm": "against_storm",
    "sets": "against_storm_sets",
    "soundness": "soundness",
    "scaling": "scaling",
    "exploring": "exploring",
}


def show(row: Row) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODULES))
    parser.add_argument(
        "--small", action="store_true", help="try them out; the figures mean little"
    )
    arguments, status = parser.parse_args(), 0
    for name in set(arguments.names) - set(MODULES):
        parser.error(f"there is no benchmark {name!r}. Choose from {', '.join(MODULES)}.")
    show(Row("Work", "Ruleward", "Against", "Ratio", "Target", "Notes"))
    print("|---" * len(Row._fields) + "|")
    spent = []
    for name in arguments.names or MODULES:
        began = time.perf_counter()
        try:
            for row in importlib.import_module(MODULES[name]).rows(arguments.small):
                show(row)
        except DisagreementError as error:
            print(f"{name}: the two sides disagree: {error}", file=sys.stderr)
            status = 1
        spent.append(f"{name} {time.perf_counter() - began:.0f} s")
    print(f"\nTime taken: {', '.join(spent)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
