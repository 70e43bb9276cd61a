"""Labels that the user adds to a file's own, as Boolean expressions over those."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import reduce

import numpy as np

from ruleward._arrays import Mask
from ruleward._errors import InputError, suggestion
from ruleward._files import located
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.parser import parse_guard

QUOTED = re.compile(r'"([^"]*)"')
_BOOLEAN = re.compile(r'(?:"[^"]*+"|[\s!&|()]|true\b|false\b)*+')


def is_boolean(expression: str) -> bool:
    """Return whether an expression only combines quoted labels, and so needs no variables."""
    return _BOOLEAN.fullmatch(expression) is not None


def unknown_label(name: str, known: Iterable[str]) -> InputError:
    """Return the error for a label that is not among `known`."""
    names = sorted(known)
    return InputError(
        f"there is no label {name!r}.{suggestion(name, names)} The labels are: "
        f"{', '.join(names):.500}."
    )


def check_new(name: str, own: Container[str]) -> None:
    """Refuse to add a label under the name of one of a file's `own`."""
    if name in own:
        raise InputError("the file has a label of that name. Choose another.")


def with_labels(own: Mapping[str, Mask], added: Mapping[str, str]) -> dict[str, Mask]:
    """Return a file's `own` labels and the `added` ones, each of which may quote earlier ones."""
    labels = dict(own)
    n_states = len(own["init"])
    for name, expression in added.items():
        with located(f"the label {name!r}"):
            check_new(name, own)
            if not is_boolean(expression):
                raise InputError(
                    "UMB and DRN files are read without variables, so it can only combine labels "
                    f"""in double quotes by !, & and |, like '"a" & !"b"', """
                    f"not {expression!r:.200}."
                )
            formula = parse_guard(expression).formula
            for missing in sorted(formula.propositions - labels.keys()):
                raise unknown_label(missing, labels)
            labels[name] = _where(formula, labels, n_states)
    return labels


def _where(formula: Formula, labels: Mapping[str, Mask], n_states: int) -> Mask:
    """Return the states in which `formula` holds."""
    parts = (_where(part, labels, n_states) for part in formula.args)
    match formula.op:
        case "atom":
            return labels[formula.name]
        case "&" | "true":
            return reduce(np.logical_and, parts, np.ones(n_states, np.bool_))
        case "|" | "false":
            return reduce(np.logical_or, parts, np.zeros(n_states, np.bool_))
        case _:
            return ~next(parts)
