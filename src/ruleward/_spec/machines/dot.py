"""A machine as a graph: what its edges say, and its text in Graphviz's DOT language."""

from typing import NamedTuple

from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.description import Outline, outline

_SHAPES = {
    None: "circle",
    "success": "doublecircle",
    "accepting": "doublecircle",
    "failure": "octagon",
    "violated": "octagon",
    "rejected": "octagon",
    "fork": "diamond",
}


class Link(NamedTuple):
    """All the edges from one state to another, each as its guard and its effect.

    The `accepting` arcs of a Büchi automaton make a link of their own.
    """

    source: int
    target: int
    cases: list[tuple[str, str]]
    accepting: bool


def links_of(shape: Outline) -> list[Link]:
    """Return the links. Where the order of a state's edges matters, they are numbered."""
    links: dict[tuple[int, int, bool], Link] = {}
    for source in range(len(shape.nodes)):
        arrows = shape.arrows(source)
        numbered = shape.ordered and len(arrows) > 1
        for number, (target, guard, effect) in enumerate(arrows, 1):
            if numbered:
                if guard == "true" and number > 1:
                    guard = "otherwise"
                guard = f"{number}. {guard}"
            marked = shape.forever and bool(effect)
            link = links.setdefault((source, target, marked), Link(source, target, [], marked))
            link.cases.append((guard, effect))
    return list(links.values())


def shown_states(shape: Outline, links: list[Link]) -> list[int]:
    """Return the states, without an ending to which no edge leads."""
    targets = {link.target for link in links}
    return [
        index
        for index, node in enumerate(shape.nodes)
        if index in targets or node.role not in ("success", "failure")
    ]


def dot_text(machine: Automaton) -> str:
    """Return the machine in DOT."""
    shape = outline(machine)
    links = links_of(shape)
    lines = ["rankdir=LR", "start [shape=point]", f"start -> {shape.start}"]
    for index in shown_states(shape, links):
        name, role = shape.nodes[index]
        lines.append(f"{index} [label={_quoted(name)}, shape={_SHAPES[role]}]")
    for source, target, cases, _ in links:
        label = "\n".join(": ".join(filter(None, case)) for case in cases)
        lines.append(f"{source} -> {target} [label={_quoted(label)}]")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    # Graphviz reads "&lt;" in a label as "<", but leaves a bare "&" alone.
    if ";" in text:
        text = text.replace("&", "&amp;")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
