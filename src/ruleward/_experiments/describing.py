"""An experiment in a few lines, for the top of a page."""

from typing import Any

from ruleward._experiments.experiment import Experiment
from ruleward._experiments.sections import TaskSection, WorldSection
from ruleward._experiments.world_module import split_id
from ruleward._text import printable, setting_text

_LONGEST = 300
_OF_THE_MAP = ("map", "labels")


def description(experiment: Experiment) -> dict[str, list[str]]:
    """Return lines under those of World, Task, Rules, Cost, Bound and Shield that apply."""
    safety, bound = experiment.safety, experiment.bound
    tasks = [f"{name}: {_task(each)}" for name, each in (experiment.tasks or {}).items()]
    lines = {
        "World": [_world(experiment.world)],
        "Task": [_task(experiment.task)]
        if experiment.task
        else tasks or ["the world's own reward"],
        "Rules": [_rule(rule) for rule in (safety and safety.rules) or ()],
        "Cost": [setting_text(safety.cost)] if safety and safety.cost else [],
        "Bound": [bound_text(*bound)] if bound else [],
        "Shield": [safety.shield_kind] if safety and safety.shield_kind else [],
    }
    return {key: [printable(x, _LONGEST) for x in found] for key, found in lines.items() if found}


def bound_text(against: str, bound: float) -> str:
    """Write a bound on "risk" or on "cost"."""
    if against == "risk":
        return f"a risk of at most {100 * bound:.12g}%"
    return f"an expected cost of at most {bound:.12g}"


def _world(world: WorldSection) -> str:
    name = world.file or (world.id and split_id(world.id)[1]) or "a grid from a map"
    given = {key: value for key, value in world.arguments().items() if key not in _OF_THE_MAP}
    parts = [name, *(f"{key} = {setting_text(value)}" for key, value in given.items())]
    if world.max_steps not in (None, -1):
        parts.append(f"at most {world.max_steps} steps an episode")
    return ", ".join(parts + ["with a clock"] * bool(world.clock))


def _task(task: TaskSection) -> str:
    if task.machine is not None:
        return "a reward machine"
    return task.formula or f"for ever: {task.forever or 'an automaton'}"


def _rule(rule: Any) -> str:
    if isinstance(rule, str):
        return rule
    return f"at most {rule['at_most']} step{'s' * (rule['at_most'] != 1)} with {rule['when']}"
