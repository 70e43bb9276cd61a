"""What Storm loses of a JANI file: the order of its edges, and which outcome pays a reward."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NoReturn

from ruleward._arrays import Floats
from ruleward._errors import InputError
from ruleward._mdp.formats.explicit import Explicit
from ruleward._mdp.formats.expressions import respelt_jani

PLACE = "ruleward_place"


def prepared(text: str) -> str:
    """Return a model that Storm can parse, respelt, and with each edge's place in the file.

    Storm sorts the edges. So each assigns its place to `PLACE`, which is no part of the state.
    """
    try:
        jani = json.loads(text, object_hook=respelt_jani)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}.") from None
    for automaton in jani["automata"]:
        variable = {"name": PLACE, "type": "int", "transient": True, "initial-value": 0}
        automaton.setdefault("variables", []).append(variable)
        for place, edge in enumerate(automaton["edges"]):
            edge.setdefault("assignments", []).append({"ref": PLACE, "value": place})
    return json.dumps(jani, ensure_ascii=False)


def without_guesses(model: Explicit, text: str, own: Sequence[str]) -> Explicit:
    """Return the `model` of `text`, without the rewards and `own` labels that Storm gets wrong.

    It averages a reward over an edge's outcomes, and takes no notice of a label that an edge sets.
    """
    labels = dict(model.labels)
    rewards: dict[str, Callable[[], Floats]] = dict(model.rewards)
    for automaton in json.loads(text)["automata"]:
        for edge in automaton["edges"]:
            for name in _set_by_outcome(edge) & rewards.keys():
                rewards[name] = partial(_refuse_average, name)
            for part in (edge, *edge["destinations"]):
                for assignment in part.get("assignments", []):
                    if assignment["ref"] in own:
                        labels.pop(assignment["ref"], None)
    return model._replace(labels=labels, rewards=rewards)


def _set_by_outcome(edge: dict[str, Any]) -> set[str]:
    """Return the variables whose value may depend on which destination of `edge` is taken."""
    groups = [each.get("assignments", []) for each in edge["destinations"]]
    values = [{str(each["ref"]): each["value"] for each in group} for group in groups]
    first_index = min((each.get("index", 0) for each in chain(*groups)), default=0)
    found = set()
    for assignment in chain(*groups):
        name = str(assignment["ref"])
        value = assignment["value"]
        differs = any(each.get(name, 0) != value for each in values)
        # An assignment reads what those of a lower index have set.
        reads_outcome = assignment.get("index", 0) > first_index and isinstance(value, str | dict)
        if differs or (reads_outcome and len(groups) > 1):
            found.add(name)
    return found


def _refuse_average(name: str) -> NoReturn:
    raise InputError(
        f"the reward {name!r} differs between the destinations of an edge, and Storm would pay "
        "their mean whichever occurs. Assign that mean on the edge itself, or let a location or "
        "the next edge pay it."
    )
