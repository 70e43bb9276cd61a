"""The task's machine and the rules' DFAs, as pictures show them beside an episode."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ruleward._spec.machines.description import Outline, outline
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.specification import Config, Specification
from ruleward._spec.memories.task import TaskMemory


class Shown(NamedTuple):
    """A machine's title and outline, and the way from a configuration to its current node."""

    title: str
    shape: Outline
    node: Callable[[Config], int]


def machines_of(spec: Specification) -> list[Shown]:
    """Return the task, if any, and then each rule."""

    def node(memory: TaskMemory | RuleMemory, config: Config) -> int:
        return memory.index(spec.state_of(memory, config))

    found = []
    task = spec.task
    if task is not None:
        title = f"Task: {task.machine.name}" if task.machine.name else "Task"
        title = "Tasks" if task.machine.entries else title
        found.append(Shown(title, outline(task.machine), partial(node, task)))
    for rule in spec.rules:
        found.append(
            Shown(f"Rule: {rule.dfa.name}", outline(rule.dfa, rule=True), partial(node, rule))
        )
    return found
