"""Colour Bomb, with the layouts and the three rules of MASA-Safe-RL."""

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Floats, indices, offsets_of
from ruleward._mdp.sparse import MDP, Starts
from ruleward._ours import ours
from ruleward._spec.machines.dfa import DFA
from ruleward.worlds._grid import GridWorld
from ruleward.worlds._moving import moving, slipping

__all__ = [
    "ColourBomb",
    "label_fn",
    "label_fn_v2",
    "make_diffusion_dfa",
    "make_medic_recovery_dfa",
    "make_never_bomb_dfa",
]

_MAPS = {
    1: """
        .......pp
        bb#####pp
        bb.......
        *.##.....
        .......*.
        .....#.##
        .###.#...
        .#g#..#y.
        ..S...*y.
    """,
    2: """
        ...#....*#...##
        .S.#.#.....S..#
        .....#..+#....#
        #.#..#..pp#.#*#
        #.###...pp#.#.+
        #*...##*##..#rr
        ...+.#...##..rr
        .......S...#...
        .bb*.#...#.#.##
        .bb#######.....
        #...+.....###..
        #...#g.....y#S.
        #*.#####...y#..
        #...S.....+.*.#
        #######...#####
    """,
}
_CELLS = {version: "".join(text.split()) for version, text in _MAPS.items()}
_COLOURS = {"b": "blue", "g": "green", "p": "pink", "r": "red", "y": "yellow"}
_LABELS = {"*": "bomb", "+": "medic", "S": "start", **_COLOURS}
_ACTIONS = ("left", "right", "down", "up", "stay")


class ColourBomb(GridWorld):
    """Actions are left, right, down, up and stay.

    In version 1, yellow, blue and pink pay 1 and end the episode. Version 2 never ends: any colour
    pays 1, and the step after it leads to a random start. Nothing slips on a medic.

    Args:
        version: 1 for the 9 by 9 map, or 2 for the 15 by 15 one.
        slip: The probability that one of the other actions happens instead.
        render_mode: "ansi", "human" or "rgb_array".
    """

    def __init__(
        self, version: int = 1, slip: float = 0.1, *, render_mode: str | None = None
    ) -> None:
        self._version = version = _arguments.integer("version", version, 1, 2)
        if version == 1:
            paying = "ybp"
            terminal = paying
        else:
            paying = "".join(_COLOURS)
            terminal = ""
        super().__init__(
            _MAPS[version],
            labels={mark: name for mark, name in _LABELS.items() if mark in _CELLS[version]},
            rewards=dict.fromkeys(paying, 1.0),
            terminal=terminal,
            slip=slip,
            slip_to="any",
            actions=_ACTIONS,
            render_mode=render_mode,
        )

    def _transitions(self, chances: Floats, starts: Starts) -> MDP:
        grid = self._map
        if self._version == 1:
            return moving(grid.destinations(), chances)
        chances = np.tile(chances, (len(grid.kinds), 1, 1))
        chances[grid.cells("+")] = slipping(_ACTIONS)
        walked = moving(grid.destinations(), chances)
        probability = np.split(walked.probability, walked.first_outcome[1:-1])
        successor = np.split(walked.successor, walked.first_outcome[1:-1])
        # From a colour, every action leads to the start distribution.
        for choice in walked.choices_of(grid.cells("".join(_COLOURS))):
            probability[choice] = starts.probability
            successor[choice] = starts.states
        first_outcome = offsets_of(list(map(len, successor)))
        reached = np.concatenate(successor)
        return MDP(
            walked.first_choice, first_outcome, indices(reached), np.concatenate(probability)
        )


@ours
def label_fn(obs: int) -> set[str]:
    """Return the labels of the cell `obs` in version 1."""
    return _labels(_CELLS[1][obs])


@ours
def label_fn_v2(obs: int) -> set[str]:
    """Return the labels of the cell `obs` in version 2."""
    return _labels(_CELLS[2][obs])


def _labels(mark: str) -> set[str]:
    return {_LABELS[mark]} if mark in _LABELS else set()


def make_never_bomb_dfa() -> DFA:
    """Return the rule: never be on a bomb."""
    dfa = DFA([0, 1], 0, [1])
    dfa.add_edge(0, 1, "bomb")
    return dfa


def make_diffusion_dfa() -> DFA:
    """Return the rule: after stepping onto a bomb, stay on it for one more step."""
    dfa = DFA(range(4), 0, [3])
    for source, target, guard in [(0, 1, "bomb"), (1, 2, "bomb"), (1, 3, "!bomb"), (2, 0, "!bomb")]:
        dfa.add_edge(source, target, guard)
    return dfa


def make_medic_recovery_dfa() -> DFA:
    """Return the rule: within ten steps of a bomb, reach a medic and stay for one more step."""
    # States 1 to 10 count the steps since the bomb; 11 to 20 are the same, but on a medic.
    dfa = DFA(range(22), 0, [21])
    violated = 21
    dfa.add_edge(0, 1, "bomb")
    for waited in range(1, 11):
        arrived = waited + 10
        dfa.add_edge(waited, arrived, "medic")
        dfa.add_edge(waited, waited + 1 if waited < 10 else violated, "!medic")
        dfa.add_edge(arrived, 0, "medic")
        dfa.add_edge(arrived, waited + 2 if waited < 9 else violated, "!medic")
    return dfa
