"""The public environments that `public_worlds.py` explores, in two sets.

They were chosen by their ids and spaces alone: every family with finitely many actions and
observations, at its smallest size, and a few at a second size. The first set may be looked at while
exploring is improved. The held-back set is only for measuring.
"""

import hashlib

SMALL_PACKAGES = "others"

# For each package, its families. A world is a registered id, or a class as "module:name".
FAMILIES = {
    "mo_gymnasium": [
        ["breakable-bottles-v0"],
        ["deep-sea-treasure-v0"],
        ["fishwood-v0"],
        ["four-room-v0"],
        ["fruit-tree-v0"],
        ["resource-gathering-v0"],
    ],
    "gym_classics": [
        ["19Walk-v0"],
        ["ClassicGridworld-v0"],
        ["CliffWalk-v0"],
        ["DynaMaze-v0"],
        ["FourRooms-v0"],
        ["JacksCarRental-v0"],
        ["SparseGridworld-v0"],
        ["WindyGridworldKingsStochastic-v0"],
    ],
    "minigrid": [
        ["MiniGrid-BlockedUnlockPickup-v0"],
        ["MiniGrid-DistShift1-v0"],
        ["MiniGrid-DoorKey-5x5-v0"],
        ["MiniGrid-Dynamic-Obstacles-5x5-v0"],
        ["MiniGrid-Empty-Random-6x6-v0"],
        ["MiniGrid-Fetch-5x5-N2-v0"],
        ["MiniGrid-FourRooms-v0"],
        ["MiniGrid-GoToDoor-5x5-v0"],
        ["MiniGrid-GoToObject-6x6-N2-v1"],
        ["MiniGrid-KeyCorridorS3R1-v0"],
        ["MiniGrid-LavaCrossingS9N1-v0"],
        ["MiniGrid-LavaGapS5-v0"],
        ["MiniGrid-LockedRoom-v0"],
        ["MiniGrid-MazeS9-v0"],
        ["MiniGrid-MemoryS7-v0"],
        ["MiniGrid-MultiRoom-N2-S4-v0"],
        ["MiniGrid-ObstructedMaze-1Dl-v0"],
        ["MiniGrid-PutNear-6x6-N2-v1"],
        ["MiniGrid-RedBlueDoors-6x6-v0"],
        ["MiniGrid-Unlock-v0"],
    ],
    "popgym": [
        ["popgym-AutoencodeEasy-v0"],
        ["popgym-BattleshipEasy-v0"],
        ["popgym-ConcentrationEasy-v0"],
        ["popgym-CountRecallEasy-v0"],
        ["popgym-HigherLowerEasy-v0"],
        ["popgym-LabyrinthEscapeEasy-v0"],
        ["popgym-MineSweeperEasy-v0"],
        ["popgym-MultiarmedBanditEasy-v0"],
        ["popgym-RepeatFirstEasy-v0"],
        ["popgym-RepeatPreviousEasy-v0"],
    ],
    "masa": [
        ["masa.envs.tabular.bridge_crossing:BridgeCrossing"],
        [
            "masa.envs.tabular.colour_bomb_grid_world:ColourBombGridWorld",
            "masa.envs.tabular.colour_bomb_grid_world_v2:ColourBombGridWorldV2",
        ],
        ["masa.envs.tabular.colour_grid_world:ColourGridWorld"],
        ["masa.envs.discrete.conveyor_belt:ConveyorBelt"],
        ["masa.envs.discrete.island_navigation:IslandNavigation"],
        [
            "masa.envs.tabular.media_streaming:MediaStreaming",
            "masa.envs.tabular.media_streaming_v3:MediaStreamingV3",
        ],
        ["masa.envs.tabular.mini_pacman:MiniPacman"],
        ["masa.envs.discrete.sokoban:Sokoban"],
    ],
    SMALL_PACKAGES: [
        ["cliffcircular:CliffCircular-v1"],
        ["edugrid:philsteg/EduGrid-v0"],
        ["gym_simplegrid:SimpleGrid-8x8-v0"],
        ["safety_gridworlds_gymnasium:safety_gridworlds/ConveyorBelt-v0"],
        ["safety_gridworlds_gymnasium:safety_gridworlds/IslandNavigation-v0"],
        ["safety_gridworlds_gymnasium:safety_gridworlds/Sokoban-v0"],
    ],
}

# These had been studied before the split, so they cannot be held back.
STUDIED = ("MiniPacman", "DoorKey", "Dynamic-Obstacles", "LavaCrossing")


def split() -> dict[str, list[tuple[str, str]]]:
    """Return each set's packages and worlds. Half of each package's families go to each set."""
    sets: dict[str, list[tuple[str, str]]] = {"first": [], "held-back": []}
    for package, families in FAMILIES.items():
        ordered = sorted(families, key=_rank)
        for at, family in enumerate(ordered):
            name = "first" if at < len(ordered) / 2 else "held-back"
            sets[name] += [(package, world) for world in family]
    return sets


def _rank(family: list[str]) -> tuple[bool, str]:
    is_new = not any(name in family[0] for name in STUDIED)
    return is_new, hashlib.sha256(family[0].encode()).hexdigest()
