"""Rewriting an experiment of an earlier format version, so that it keeps its meaning."""

from typing import TYPE_CHECKING

from ruleward._errors import RulewardError
from ruleward._experiments.sections import SafetySection, TaskSection, WorldSection
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import Labels, unglued
from ruleward._spec.logic.misreading import mixes_next, respelt
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.logic.recurrence import LAST_STEP, never_ends
from ruleward._spec.logic.start_only import start_only_parts, with_explicit_start

if TYPE_CHECKING:
    from ruleward._experiments.experiment import Experiment


def migrated(experiment: "Experiment") -> "Experiment":
    """Return the experiment in today's format."""
    if experiment.version == 1:
        return from_version_1(experiment)
    return experiment


def from_version_1(experiment: "Experiment") -> "Experiment":
    """Return the experiment of version 2 that means what this one meant in version 1."""
    safety = experiment.safety
    if safety is not None:
        safety = _with_mask(safety)
    task, tasks = experiment.task, experiment.tasks
    with experiment.limits.applied():
        if safety is not None and safety.rules:
            safety = safety.model_copy(update={"rules": list(map(_rule, safety.rules))})
        if task is not None:
            task = _task(task)
        if tasks is not None:
            tasks = {name: _task(each) for name, each in tasks.items()}
    world = _with_whole_legend(experiment.world)
    changes = {"version": 2, "world": world, "safety": safety, "task": task, "tasks": tasks}
    return experiment.model_copy(update=changes)


def _with_mask(safety: SafetySection) -> SafetySection:
    """In version 1, the default shield was the mask at every bound."""
    if safety.max_risk is None or safety.shield is not None:
        return safety
    return safety.model_copy(update={"shield": "mask"})


def _with_whole_legend(world: WorldSection) -> WorldSection:
    """In version 1, a formula could always name the label of a character that the map lacks."""
    if not world.renames or not isinstance(world.map, str | list):
        return world
    drawn = "".join(map(str, world.map))
    absent = []
    for mark, names in world.labels.items():
        if mark not in drawn:
            absent += names if isinstance(names, list) else [names]
    if not absent:
        return world
    return world.model_copy(update={"propositions": [*(world.propositions or ()), *absent]})


def _rule(rule: object) -> object:
    """In version 1, a part of a rule with no temporal operator spoke of the start."""
    formula = _parsed(rule)
    if formula is None or not start_only_parts(formula):
        return rule
    return with_explicit_start(formula)


def _task(task: TaskSection) -> TaskSection:
    """In version 1, every `formula` was read on finite traces, and X[!] could stand beside X."""
    formula = _parsed(task.formula)
    if task.formula is None or formula is None:
        return task
    # With no world to ask, any name like GFa may stand for operators.
    if never_ends(parse_formula(respelt(task.formula, _without_operators))):
        formula &= Formula("F", (LAST_STEP,))  # Every finite trace has one, so nothing changes.
    elif not mixes_next(task.formula):
        return task
    return task.model_copy(update={"formula": str(formula)})


def _without_operators(names: Labels) -> Labels:
    return frozenset(unglued(name)[-1][1] for name in names)


def _parsed(text: object) -> Formula | None:
    """Return None for what is no formula. Building it will refuse it, and name its key."""
    if not isinstance(text, str):
        return None
    try:
        return parse_formula(text)
    except RulewardError:
        return None
