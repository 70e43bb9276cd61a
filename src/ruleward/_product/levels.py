"""The product under a budget shield, whose states are those of a plain product at each level."""

import numpy as np

from ruleward._arrays import Indices, Levels, indices, offsets_of
from ruleward._jit import kernel
from ruleward._limits import limits
from ruleward._mdp.sparse import MDP
from ruleward._product.product import Product
from ruleward._spec.memories.specification import Specification


def with_levels(
    plain: Product, spec: Specification, next_level: Levels, first: list[int]
) -> Product:
    """Return the pairs of state and level that allowed actions can reach.

    A level changes neither rewards nor labels, so the result shares the table of `plain`.

    Args:
        plain: The product of all the memories but the budget.
        spec: The memories with the budget.
        next_level: (states, actions, levels). As in `Permissions`, for the states of `plain`.
        first: The level at the starts, for each task that is drawn.
    """
    mdp, n_levels = plain.mdp, next_level.shape[2]
    by_choice = np.ascontiguousarray(next_level[mdp.choice_states(), plain.action])
    number = np.full((plain.n_states, n_levels), -1, np.int32)
    room = min(number.size, limits.product_states)
    state, level = np.empty(room, np.int32), np.empty(room, np.int32)
    found = len(plain.start)
    state[:found], level[:found] = np.arange(found), np.repeat(first, found // len(first))
    found, size = _explore(mdp, by_choice, number, state, level, found)
    if found > room or size >= 2**31:
        cause = "The product has too many states at the levels of the shield's budget"
        raise limits.error("product_states", cause, 'Use shield="mask"')
    state, level = state[:found], level[:found]
    first_choice = offsets_of(np.diff(mdp.first_choice)[state])
    first_outcome, event = np.zeros(first_choice[-1] + 1, np.int32), np.empty(size, np.int32)
    lifted = MDP(first_choice, first_outcome, np.empty(size, np.int32), np.empty(size))
    _link(mdp, plain.event, by_choice, number, state, level, lifted, event)
    codes, config = np.unique(plain.config[state] * np.int64(n_levels) + level, return_inverse=True)
    pairs = (divmod(code, n_levels) for code in codes.tolist())
    configs = [spec.at_level(plain.configs[row], k) for row, k in pairs]
    truncated = plain.truncated and bool((lifted.successor < -1).any())
    world_state = plain.world_state[state]
    return Product(
        plain.table, spec, configs, world_state, indices(config), lifted, event, truncated
    )


@kernel
def _explore(
    mdp: MDP, next_level: Levels, number: Indices, state: Indices, level: Indices, found: int
) -> tuple[int, int]:
    """Number the reachable pairs breadth first.

    Args:
        mdp: The plain product.
        next_level: (choices, levels). Negative where a choice is forbidden.
        number: (states, levels). Gets the number of each pair that is reached.
        state: (room,). Holds the starts, and gets the state of each pair.
        level: (room,). Likewise their levels.
        found: The number of starts.

    Returns:
        The number of pairs, which is above the room if that ran out, and of their outcomes.
    """
    first_choice, first_outcome, successor, _ = mdp
    for pair in range(found):
        number[state[pair], level[pair]] = pair
    explored = size = 0
    while explored < found:
        for choice in range(first_choice[state[explored]], first_choice[state[explored] + 1]):
            after = next_level[choice, level[explored]]
            if after >= 0:
                size += first_outcome[choice + 1] - first_outcome[choice]
                for reached in successor[first_outcome[choice] : first_outcome[choice + 1]]:
                    if reached >= 0 and number[reached, after] < 0:
                        if found == len(state):
                            return found + 1, size
                        number[reached, after], state[found], level[found] = found, reached, after
                        found += 1
        explored += 1
    return found, size


@kernel
def _link(
    mdp: MDP,
    event: Indices,
    next_level: Levels,
    number: Indices,
    state: Indices,
    level: Indices,
    lifted: MDP,
    lifted_event: Indices,
) -> None:
    """Fill in the outcomes of `lifted` and `lifted_event`, from the arrays of `_explore`."""
    first_choice, first_outcome, successor, probability = mdp
    size = choices = 0
    for pair in range(len(state)):
        for choice in range(first_choice[state[pair]], first_choice[state[pair] + 1]):
            after = next_level[choice, level[pair]]
            if after >= 0:
                for at in range(first_outcome[choice], first_outcome[choice + 1]):
                    reached = successor[at]
                    lifted.successor[size] = number[reached, after] if reached >= 0 else reached
                    lifted.probability[size], lifted_event[size] = probability[at], event[at]
                    size += 1
            choices += 1
            lifted.first_outcome[choices] = size
