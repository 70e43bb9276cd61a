"""The built-in worlds by name, and their registration with Gymnasium."""

from typing import Any, NamedTuple

import gymnasium


class BuiltIn(NamedTuple):
    """A Gymnasium id, the class behind it, and the arguments that the name fixes."""

    id: str
    entry_point: str
    arguments: dict[str, Any]


_COLOUR_BOMB = "ruleward.worlds:ColourBomb"

WORLDS = {
    "grid_world": BuiltIn("ruleward/GridWorld-v0", "ruleward:GridWorld", {}),
    "bridge": BuiltIn("ruleward/Bridge-v0", "ruleward.worlds:Bridge", {}),
    "letter_world": BuiltIn("ruleward/LetterWorld-v0", "ruleward.worlds:LetterWorld", {}),
    "office": BuiltIn("ruleward/Office-v0", "ruleward.worlds:Office", {}),
    "craft": BuiltIn("ruleward/Craft-v0", "ruleward.worlds:Craft", {}),
    "colour_bomb_grid_world": BuiltIn("ruleward/ColourBomb-v0", _COLOUR_BOMB, {}),
    "colour_bomb_grid_world_v2": BuiltIn("ruleward/ColourBomb2-v0", _COLOUR_BOMB, {"version": 2}),
    "point_robot": BuiltIn("ruleward/PointRobot-v0", "ruleward.worlds:PointRobot", {}),
}


def register_worlds() -> None:
    """Make every built-in world available to `gymnasium.make`."""
    for world in WORLDS.values():
        if world.id not in gymnasium.registry:
            gymnasium.register(world.id, world.entry_point, kwargs=world.arguments)
