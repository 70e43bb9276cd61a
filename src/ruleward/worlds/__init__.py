"""The built-in worlds. Each labels itself and has no time limit. The grids have exact models."""

from ruleward.worlds import bridge, colour_bomb, craft, letter, office, point_robot
from ruleward.worlds.bridge import Bridge
from ruleward.worlds.colour_bomb import ColourBomb
from ruleward.worlds.craft import Craft
from ruleward.worlds.letter import LetterWorld
from ruleward.worlds.office import Office
from ruleward.worlds.point_robot import PointRobot

__all__ = [
    "Bridge",
    "ColourBomb",
    "Craft",
    "LetterWorld",
    "Office",
    "PointRobot",
    "bridge",
    "colour_bomb",
    "craft",
    "letter",
    "office",
    "point_robot",
]
