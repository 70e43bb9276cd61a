"""The part of a page in which an episode is stepped through."""

from collections.abc import Mapping
from typing import Any

from ruleward._envs.adapting import innermost
from ruleward._envs.stack import Stack
from ruleward._errors import LimitError
from ruleward._machines.objective import Objective
from ruleward._machines.outline import Outline, outlines
from ruleward._report.boards import bare_picture, legend_of
from ruleward._report.diagram import Diagram
from ruleward._report.episode import Frame
from ruleward._report.html import embedded
from ruleward._report.scene import Scene
from ruleward._text import printable

LONGEST_EPISODE = 2000


def player_of(stack: Stack, scene: Scene | None, runs: Mapping[str, list[Frame]]) -> dict[str, Any]:
    """Return the world's boards, the machines, and each run's frames as plain data."""
    frames = [frame for run in runs.values() for frame in run]
    boards = {frame.board.map: frame.board for frame in frames if frame.board}
    numbers = {grid: number for number, grid in enumerate(boards)}
    objective, machines = stack.objective, outlines(stack.objective)

    def described(frame: Frame) -> dict[str, Any]:
        states = [frame.config[place] for _, _, place in machines]
        return {
            "at": frame.board and [numbers[frame.board.map], frame.board.agent],
            "states": states,
            "names": [shape.nodes[frame.config[place]].name for _, shape, place in machines],
            "counters": objective.counters(frame.config),
            "status": _status(objective, frame),
            "reward": f"{frame.reward:.6g}",  # JSON has no infinity.
        } | {name: getattr(frame, name) for name in ("seen", "action", "labels")}

    pictures = [
        embedded(bare_picture(scene, board)) | {"shape": grid.shape}
        for grid, board in boards.items()
        if scene
    ]
    return {
        "boards": pictures,
        "legend": legend_of(scene, list(boards.values())) if scene else [],
        "facts": None if scene else _facts(stack),
        "machines": [{"title": title} | _diagram(shape) for title, shape, _ in machines],
        "counters": objective.split > 1,
        "runs": [{"name": name, "frames": list(map(described, run))} for name, run in runs.items()],
    }


def _diagram(shape: Outline) -> dict[str, Any]:
    try:
        return {"picture": embedded(Diagram(shape).picture()), "ordered": shape.ordered}
    except LimitError as error:
        return {"picture": None, "ordered": False, "excuse": str(error)}


def _status(objective: Objective, frame: Frame) -> str:
    said = ["A rule is violated."] * bool(objective.broken(frame.config))
    if objective.task and (beyond := frame.config[0] - len(objective.task.states)) >= 0:
        said.append("The task has failed." if beyond else "The task is done.")
    return " ".join(said)


def _facts(stack: Stack) -> dict[str, str]:
    world = innermost(stack.env)
    return {
        "Name": world.spec.id if world.spec else type(world).__name__,
        "Observations": printable(" ".join(str(world.observation_space).split())),
        "Actions": printable(world.action_space),
    }
