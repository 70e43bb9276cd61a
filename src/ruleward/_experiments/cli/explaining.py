"""What ``ruleward explain`` prints: a formula's automaton, and a trace stepped through it."""

from collections.abc import Iterator, Sequence

from ruleward._errors import InputError, LimitError
from ruleward._experiments.cli.columns import columns
from ruleward._report.machines import machines_of
from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.machines.conversion import check_rule
from ruleward._spec.machines.description import Outline, outline
from ruleward._spec.machines.dfa import DFA
from ruleward._spec.machines.reward_machine import RewardMachine
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.specification import Specification
from ruleward._spec.memories.task import TaskMemory

# Writing guards is the slow part, so a large automaton is cut off before they are written.
_EDGES_SHOWN = 200
_EDGES_OF_A_SUMMARY = 20
_PROPOSITIONS_OF_A_SUMMARY = 8  # One state can have an edge for every label set.

_AS_TASK = (
    "It pays 1 on reaching DONE, at the first step where the trace so far satisfies the formula.\n"
    "It reaches FAIL if no continuation could."
)
_AS_RULE = "It is violated at the first step after which no continuation could satisfy the formula."


def machine_of(text: str, *, rule: bool) -> RewardMachine | DFA:
    """Return a formula as a task, unless it is none or `rule` is asked for."""
    if rule:
        return _rule(text)
    return _task_or_else_rule(text)


def _rule(text: str) -> DFA:
    rule = DFA.violations_of(text)
    check_rule(rule.automaton)
    return rule


def explanation(
    text: str, machine: RewardMachine | DFA, *, rule: bool, trace: Sequence[Labels] | None
) -> str:
    """Return the automaton of a formula as text, and what it does on `trace`."""
    formula = parse_formula(text)
    shape = outline(machine.automaton)
    if isinstance(machine, RewardMachine):
        lines = [f"As a task: {formula}", _AS_TASK]
        spec = Specification((TaskMemory(machine.automaton),))
        size = ", besides DONE and FAIL"
    else:
        lines = [f"As a rule{'' if rule else ' (it cannot be a task)'}: {formula}", _AS_RULE]
        spec = Specification((RuleMemory(machine.automaton),))
        size = ""
        if not machine.accepting:
            lines.append("Nothing can violate it.")
    count = len(machine.states)
    lines += [
        "",
        f"{states_text(count)}{size}:",
        *edge_table(shape, count, formula.propositions),
    ]
    if trace is not None:
        lines += ["", *_steps(spec, shape, trace)]
    return "\n".join(lines) + "\n"


def states_text(count: int) -> str:
    """Write a number of states."""
    if count == 1:
        return "1 state"
    return f"{count:,} states"


def _task_or_else_rule(text: str) -> RewardMachine | DFA:
    try:
        return RewardMachine.from_formula(text)
    except InputError as no_task:
        try:
            return _rule(text)
        except InputError as no_rule:
            raise InputError(
                f"This is neither a task nor a rule.\nAs a task: {no_task}\nAs a rule: {no_rule}"
            ) from None


def edge_table(shape: Outline, count: int, propositions: Labels) -> list[str]:
    """Return the edges of the first `count` states in columns, or as many as can be read."""
    if count > _EDGES_SHOWN and len(propositions) > _PROPOSITIONS_OF_A_SUMMARY:
        return ["  Their edges are too many to list. Use --trace to follow one run."]
    room = _EDGES_SHOWN if count <= _EDGES_SHOWN else _EDGES_OF_A_SUMMARY
    rows: list[tuple[str, ...]] = [("from", "to", "when", "")]
    for source in range(count):
        try:
            arrows = shape.arrows(source)
        except LimitError:
            return [*columns(rows), f"The guards from state {source} are too long to write out."]
        for at, arrow in enumerate(arrows):
            if len(rows) > room:
                return [*columns(rows), f"These are the first {room} edges. There are more."]
            name = "" if at else _name(shape, source)
            rows.append((name, shape.nodes[arrow.target].name, arrow.guard, arrow.effect))
    return columns(rows)


def _name(shape: Outline, index: int) -> str:
    node = shape.nodes[index]
    notes = []
    if index == shape.start:
        notes.append("start")
    if node.role == "violated":
        notes.append("violated")
    if notes:
        return f"{node.name} ({', '.join(notes)})"
    return node.name


def _steps(spec: Specification, shape: Outline, trace: Sequence[Labels]) -> Iterator[str]:
    config = spec.start(None)
    rows = [("step", "labels", "state")]
    outcome = "The task is still open." if spec.task else "The rule has not been violated."
    for number, labels in enumerate(trace, 1):
        move = spec.advance(config, labels)
        config = move.config
        rows.append(
            (
                str(number),
                f"{{{', '.join(sorted(labels))}}}",
                shape.nodes[machines_of(spec)[0].node(config)].name,
            )
        )
        if move.ended or move.violated:
            ending = "is done" if move.success else "fails"
            what = "The rule is violated" if move.violated else f"The task {ending}"
            rest = ", whatever follows" if number < len(trace) else ""
            outcome = f"{what} at step {number}{rest}."
            break
    yield from columns(rows)
    yield outcome
