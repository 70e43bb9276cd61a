"""What ``ruleward explain`` prints of a never-ending task, and of a run that ends in a loop."""

from collections.abc import Iterator, Sequence

from ruleward._errors import InputError
from ruleward._experiments.cli.columns import columns
from ruleward._experiments.cli.explaining import edge_table, states_text
from ruleward._experiments.cli.traces import read_trace
from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.buchi import Buchi
from ruleward._spec.machines.description import outline
from ruleward._spec.machines.forks import SteeredEdges
from ruleward._text import printable

_MEANING = "It holds of an infinite run that takes accepting arcs again and again."
_FORKS = "In a fork, like '0 or 1', the agent's next action picks an arc. A * means accepting."


def is_hoa(text: str) -> bool:
    """Return whether `text` names a file. No formula ends so."""
    return text.casefold().endswith(".hoa")


def buchi_from(text: str) -> Buchi:
    """Return the task of a formula, or of the file that `text` names."""
    if is_hoa(text):
        return Buchi.load(text)
    return Buchi.from_formula(text)


def buchi_explanation(task: Buchi, trace: str | None, loop: str | None) -> str:
    """Return the automaton as text, and whether it accepts `trace` and then `loop` for ever."""
    if trace is not None and loop is None:
        raise InputError(
            "No finite trace decides a never-ending task. Add the steps that then repeat for ever, "
            "like --loop 'a {} b'."
        )
    machine = task.automaton
    count = len(task.states)
    lines = [
        f"As a never-ending task: {printable(machine.name, None) or 'it has no name'}",
        _MEANING,
    ]
    if task.deterministic:
        lines += ["", f"{states_text(count)}:"]
    else:
        lines += [_FORKS, "", f"{states_text(count)}, besides forks:"]
    lines += edge_table(outline(machine), len(machine.states), task.propositions)
    if loop is not None:
        prefix = [] if trace is None else read_trace(trace, task.propositions)
        lines += ["", *_steps(task, prefix, read_trace(loop, task.propositions, "--loop"))]
    return "".join(printable(line, None) + "\n" for line in lines)


def _steps(task: Buchi, prefix: Sequence[Labels], loop: Sequence[Labels]) -> Iterator[str]:
    """Yield the states that the automaton can be in, up to the end of the loop's first round."""
    edges = task.automaton.edges
    assert isinstance(edges, SteeredEdges)
    states = {0}
    rows = [("step", "labels", "state", "")]
    for number, labels in enumerate([*prefix, *loop], 1):
        states = {arc.target for state in states for arc in edges.buchi.arcs(state, labels)}
        names = " or ".join(map(str, sorted(states))) or "rejected"
        note = "in the loop" if number > len(prefix) else ""
        rows.append((str(number), f"{{{', '.join(sorted(labels))}}}", names, note))
    yield from columns(rows)
    verb = "holds" if task.accepts(prefix, loop) else "does not hold"
    yield f"With the loop repeated for ever, the task {verb}."
