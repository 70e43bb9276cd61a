"""The textbook square grid."""

from ruleward import _arguments
from ruleward._envs.model import Model
from ruleward._errors import InputError
from ruleward._free_memory import require_memory
from ruleward._limits import limits
from ruleward.worlds._grid import GridWorld
from ruleward.worlds._map import BYTES_PER_CELL


def gridworld_env(
    n: int,
    start: int | None = None,
    goal: int | None = None,
    step_reward: float = -1,
    goal_reward: float = 10,
) -> Model:
    """Return an n by n grid whose cells are numbered by rows. Actions: up, right, down, left.

    Args:
        n: The number of cells along a side, at least 2.
        start: The cell in which an episode starts. By default it is 0.
        goal: The cell, labelled "goal", that ends an episode. By default it is the last.
        step_reward: What a step pays, unless it reaches the goal.
        goal_reward: What the step to the goal pays.

    >>> gridworld_env(2).step(1, 2)
    Step(next_state=3, reward=10.0, done=True)
    """
    n = _arguments.integer("n", n, 2)
    if n * n > limits.product_states:
        raise limits.error("product_states", f"The grid has {n * n:,} cells")
    require_memory(BYTES_PER_CELL * n * n, f"A grid of {n * n:,} cells")
    last = n * n - 1
    if start is None:
        start = 0
    if goal is None:
        goal = last
    start = _arguments.integer("start", start, 0, last)
    goal = _arguments.integer("goal", goal, 0, last)
    if start == goal:
        raise InputError(f"start and goal are the same cell, {start}.")
    cells = ["."] * (n * n)
    cells[start] = "S"
    cells[goal] = "G"
    world = GridWorld(
        ["".join(cells[row : row + n]) for row in range(0, n * n, n)],
        labels={"G": "goal"},
        rewards={"G": _arguments.number("goal_reward", goal_reward)},
        terminal="G",
        step_reward=step_reward,
    )
    return Model(world.labelled_mdp)
