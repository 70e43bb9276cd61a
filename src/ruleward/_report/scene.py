"""An environment seen as a grid: its boards, its moves, and which of its cells do harm."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

from ruleward._envs.adapting import Env, innermost
from ruleward._envs.annotating import reachable_outcomes
from ruleward._envs.reading import labelling_of, read_world
from ruleward._envs.stack import Stack
from ruleward._errors import InputError, NotExactError
from ruleward._logic.labels import NO_LABELS, Labels
from ruleward._machines.edges import NegativeCounterError
from ruleward._machines.objective import Objective
from ruleward.worlds._board import Board, BoardEnv
from ruleward.worlds._map import FLOOR, Map
from ruleward.worlds._moving import LAKE_MOVES

_LAKE_LEGEND = {"G": frozenset({"goal"}), "H": frozenset({"hole"})}


@dataclass(frozen=True)
class Scene:
    """`board` gives what there is to see in a state of the world. `start` is one such state."""

    board: Callable[[int], Board]
    moves: tuple[str, ...]
    start: int
    hazards: frozenset[str]
    _world: Any

    def now(self) -> Board:
        """Return the board of the running episode."""
        return self.board(int(self._world.s))

    def colours(self, board: Board) -> dict[str, str]:
        """Return the fill of each character."""
        return board.colours(self.hazards)


def scene_of(stack: Stack) -> Scene | None:
    """Return the scene, or None if the world is no grid."""
    world = innermost(stack.env)
    if isinstance(world, FrozenLakeEnv):
        rows = np.asarray(world.desc).astype(str)
        lake = Map(tuple("".join(row).replace("F", FLOOR) for row in rows))
        start = int(world.initial_state_distrib.argmax())
        scene = Scene(lambda s: Board(lake, _LAKE_LEGEND, s), LAKE_MOVES, start, NO_LABELS, world)
    elif isinstance(world, BoardEnv):
        start = int(world._model._starts.states[0])
        scene = Scene(world._board, world._moves, start, NO_LABELS, world)
    else:
        return None
    own, legend = scene.board, scene.board(start).legend
    if (labelled := labelling_of(stack.env)) is not None:
        legend = _reported(labelled, own)
    hazards = frozenset(mark for mark, labels in legend.items() if _harms(labels, stack.objective))
    return replace(scene, board=lambda s: own(s)._replace(legend=legend), hazards=hazards)


def _reported(labelled: Env, board: Callable[[int], Board]) -> dict[str, Labels]:
    """Return for each character the labels that every move onto it reports, where that is known."""
    try:
        model = read_world(labelled, Objective(), checked=False).model
    except NotExactError:
        return {}
    outcomes, events = model._outcomes, model._events
    moves = reachable_outcomes(model) & (outcomes.rows() // model.n_actions != outcomes.successor)
    kinds = len(events.label_sets)
    arrivals = outcomes.successor[moves].astype(np.int64) * kinds
    legend: dict[str, Labels] = {}
    for arrival in np.unique(arrivals + events.label[outcomes.event[moves]]).tolist():
        seen, labels = board(arrival // kinds), events.label_sets[arrival % kinds]
        row, column = divmod(seen.agent, seen.map.shape[1])
        if (mark := seen.map.rows[row][column]) != FLOOR:
            legend[mark] = legend.get(mark, labels) & labels
    return legend


def required_scene(stack: Stack) -> Scene:
    """Return the scene, or say that the world has none."""
    if (scene := scene_of(stack)) is None:
        raise InputError(
            f"{type(innermost(stack.env)).__name__} is no grid, so it cannot be drawn. GridWorld, "
            "the worlds in rw.worlds and FrozenLake can."
        )
    return scene


def _harms(labels: Labels, objective: Objective) -> bool:
    """Return whether these labels, unlike none, break a rule or fail the task at once."""

    def loses(read: Labels) -> bool:
        with suppress(NegativeCounterError):
            move = objective.advance(objective.start(None), read)
            return move.violated or (move.ended and not move.success)
        return False

    return loses(labels) and not loses(NO_LABELS)
