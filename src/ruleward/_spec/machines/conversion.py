"""Taking a task or a rule in any of the forms in which users give one."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ruleward._errors import InputError
from ruleward._files import located
from ruleward._spec.logic.boolean import with_space
from ruleward._spec.logic.dependence import families_of
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.logic.recurrence import never_ends
from ruleward._spec.logic.start_only import check_binds_beyond_start
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.buchi import Buchi
from ruleward._spec.machines.building import DONE, FAIL, Draft, DraftEdge, To
from ruleward._spec.machines.dfa import DFA
from ruleward._spec.machines.edges import DiagramEdges
from ruleward._spec.machines.joining import joined
from ruleward._spec.machines.reward_machine import RewardMachine, machine_of, task_automaton

Task = RewardMachine | DFA | Buchi | str
Tasks = Task | Sequence[Task] | Mapping[str, Task]
Rules = DFA | str | Iterable[DFA | str]


def as_task(task: object) -> RewardMachine | Buchi:
    """Return a task as a reward machine, or as a Büchi automaton if it never ends."""
    if isinstance(task, RewardMachine | Buchi):
        return task
    if isinstance(task, str):
        if never_ends(parse_formula(task)):
            return Buchi.from_formula(task)
        return RewardMachine.from_formula(task)
    if not isinstance(task, DFA):
        raise InputError(f"A task is a formula, a RewardMachine, a DFA or a Buchi, not {task!r}.")
    automaton = task.automaton
    if automaton.kind == "violating":
        raise InputError(
            f"This DFA accepts the violations of {automaton.name!r}, so as a task it would pay for "
            "breaking the rule. Pass it in rules=."
        )
    if not automaton.kind:
        return _dfa_as_machine(automaton)
    machine = RewardMachine.__new__(RewardMachine)  # from_formula would repeat the DFA's warnings.
    machine.automaton = task_automaton(parse_formula(automaton.name), automaton.name)
    return machine


def as_tasks(
    tasks: Mapping[Any, object] | Sequence[object],
    spelt: Callable[[Any], object] = lambda task: task,
) -> Automaton:
    """Return several tasks as one machine. In a list, each is named by its formula or place.

    `spelt` gives a task as the world's labels spell it.
    """
    if not tasks:
        raise InputError("task= lists no task. Give at least one, or leave it out.")
    named: dict[str, Automaton] = {}
    given = tasks.items() if isinstance(tasks, Mapping) else ((None, task) for task in tasks)
    for place, (name, task) in enumerate(given, 1):
        if isinstance(tasks, Mapping) and not (isinstance(name, str) and name):
            raise InputError(f"The name of a task is a non-empty string, not {name!r}.")
        with located(f"Task {name!r}" if name else f"Task {place}"):
            built = as_task(spelt(task))
            if isinstance(built, Buchi):
                raise InputError("A never-ending task cannot be one of several tasks.")
        machine = built.automaton
        name = str(name or machine.name or f"task {place}")
        if name in named:
            name = f"{name} (task {place})"
        named[name] = machine
    return joined(named)


def _dfa_as_machine(automaton: Automaton) -> RewardMachine:
    """Return the machine that pays 1 on first acceptance, and fails once there can be none."""
    if automaton.start in automaton.accepting:
        raise InputError("This DFA accepts before any step, so as a task it asks for nothing.")
    edges = automaton.all_edges()
    edges = with_space(lambda space: [e for e in edges if space.can_hold(e[1].formula)])
    live = set(automaton.accepting)  # The states from which acceptance can be reached.
    while True:
        more = {source for source, edge in edges if edge.effect.target in live} - live
        if not more:
            break
        live |= more
    if automaton.start not in live:
        raise InputError("No trace takes this DFA to an accepting state, so it is no task.")
    targets = {s: To(automaton.states[s]) for s in sorted(live - automaton.accepting)}
    states = [to.state for to in targets.values()]
    written = []
    for source, edge in edges:
        if source not in targets:
            continue
        if edge.effect.target in automaton.accepting:
            to = To(DONE, 1.0)
        else:
            to = targets.get(edge.effect.target, To(FAIL))
        written.append(DraftEdge(targets[source].state, edge.formula, to))
    return machine_of(Draft(states, written, automaton.states[automaton.start], ()))


def listed_rules(rules: object) -> list[object]:
    """Return one rule or several as a list."""
    several = isinstance(rules, Iterable) and not isinstance(rules, str)
    if isinstance(rules, set | frozenset) and len(rules) > 1:
        raise InputError("Give the rules as a list: their order is part of the observation.")
    return list(rules) if several else [rules]  # type: ignore[call-overload]


def as_rule(rule: object, position: int) -> Automaton:
    """Return a formula or a DFA as an automaton whose accepting states mean "violated"."""
    if isinstance(rule, Buchi):
        raise InputError(
            "A Buchi is a never-ending task, and a rule must be violated at some step. Pass it as "
            "task=, or give the rule as the text of a safety formula."
        )
    if not isinstance(rule, DFA | str):
        raise InputError(f"A rule is the text of a formula, or a DFA, not {rule!r}.")
    automaton = DFA.violations_of(rule).automaton if isinstance(rule, str) else rule.automaton
    if automaton.kind == "satisfying":
        raise InputError(
            f"This DFA accepts the good traces of {automaton.name!r}, and a rule must accept the "
            "bad ones. Pass the formula itself, or use DFA.violations_of."
        )
    named = automaton
    if not automaton.name:
        named = replace(automaton, name=f"rule {position + 1}")
    check_rule(named)
    return named


def _targets(rule: Automaton, state: int) -> set[int]:
    """Return the states to which a step can lead from `state`."""
    if isinstance(rule.edges, DiagramEdges) or not families_of(rule.propositions):
        return {effect.target for effect in rule.edges.effects(state)}
    edges = rule.edges.leaving(state)
    return with_space(lambda space: {e.effect.target for e in edges if space.can_hold(e.formula)})


def check_rule(rule: Automaton) -> None:
    """Refuse a rule with a part that binds only the start, and warn of one that asks little."""
    formula = None
    if isinstance(rule.edges, DiagramEdges):  # It was translated, so its name is a formula.
        formula = parse_formula(rule.name)
        check_binds_beyond_start(formula)
    seen = {rule.start}
    stack = [rule.start]
    while stack and seen.isdisjoint(rule.accepting):
        fresh = _targets(rule, stack.pop()) - seen
        seen |= fresh
        stack += fresh
    if seen.isdisjoint(rule.accepting):
        warnings.warn(f"Nothing can violate the rule {rule.name!r}.", stacklevel=5)
    elif formula is not None and {part.op for part in formula.walk()}.isdisjoint("FGUWR"):
        warnings.warn(
            f"The rule {rule.name!r} speaks of an episode's first steps only. To make it hold at "
            f"every step, write 'G({rule.name})'.",
            stacklevel=5,
        )
