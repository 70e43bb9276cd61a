"""Checking users' transition tables, and turning them into a model's arrays."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Array, Floats, Integers, distinct, indices, offsets_of
from ruleward._errors import InputError
from ruleward._limits import limits
from ruleward._mdp.sparse import MDP, Events, LabelledMDP, Starts
from ruleward._mdp.uncertainty import Intervals, rounding_of
from ruleward._spec.logic.labels import NO_LABELS

SUM_TOLERANCE = 1e-6
"""How far from 1 probabilities may sum. It admits tables held in single precision."""


_CELLS_PER_STATE = 100  # Masks and policies are arrays of (states, actions).

Names = tuple[Hashable, ...] | None
Chance = float | tuple[float, float]
"""A probability, or the two ends of an interval that holds it."""


def from_outcomes(
    table: Any, start: Any, n_actions: int | None = None, firsts: tuple[int, int] = (0, 0)
) -> LabelledMDP:
    """Read ``table[s][a] = [(probability, next state, reward, ended), ...]``.

    A state has the actions that its row lists. A world's own table comes with `n_actions`, and may
    also list no outcomes for an action, and no actions for a state. Its states and actions may
    count from other `firsts`, wherever they are keys or next states. The result counts from 0.
    """
    first, lowest = firsts
    states = _entries(table, "The table", "state", first)
    flat = []
    last = first + len(states) - 1
    highest = lowest + (n_actions or 2**31) - 1
    for state, row in enumerate(states, first):
        if n_actions is None and not (isinstance(row, Mapping) and row):
            row = _entries(row, f"State {state}", "action")
        if not isinstance(row, Mapping):
            row = dict(enumerate(row, lowest))
        for key, outcomes in row.items():
            if n_actions and not outcomes:
                continue
            action = _arguments.integer(f"State {state}: an action", key, lowest, highest)
            where = f"State {state}, action {action}"
            for outcome in _entries(outcomes, where, "outcome"):
                chance, after, reward, ended = checked_outcome(outcome, where)
                after = _arguments.integer(f"{where}: the next state", after, first, last)
                flat.append((state - first, action - lowest, chance, after - first, reward, ended))
    names = None
    if first != 0:
        names = tuple(range(first, last + 1))
    return from_rows(len(states), n_actions, flat, start, names)


def from_rows(
    n_states: int, n_actions: int | None, rows: Sequence[Any], start: Any, names: Names = None
) -> LabelledMDP:
    """Read outcomes, each ``(state, action, probability, next state, reward, ended)``.

    A probability may be a tuple (low, high). Without `n_actions`, the highest action is the last.
    """
    given = list(zip(*rows, strict=True))
    if tuple in set(map(type, given[2])):
        given[2] = tuple(map(as_pair, given[2]))
    state, action, *columns = map(np.array, given)
    n_actions = n_actions or int(action.max()) + 1
    row = state * n_actions + action
    return assemble(n_states, n_actions, np.unique(row), row, *columns, start=start, names=names)


def as_pair(chance: Chance) -> tuple[float, float]:
    """Return the two ends of `chance`."""
    if isinstance(chance, tuple):
        return chance
    return chance, chance


def from_sparse(mdp: MDP, reward: Floats, start: Any, action: Array | None = None) -> LabelledMDP:
    """Check a world that never ends and is sparse already, with no Python for each state.

    Args:
        mdp: Its transitions. Outcomes of probability 0 are dropped. The probabilities may be
            intervals, (outcomes, 2).
        reward: (outcomes,). What each outcome pays.
        start: A state, or the probability of each state as an array or a dict.
        action: (choices,). By default, each state's choices are its actions 0, 1 and so on.
    """
    state = mdp.choice_states().astype(np.int64)
    choice = mdp.outcome_choices()
    bad = _first(np.diff(mdp.first_choice) == 0)
    if bad is not None:
        raise InputError(f"State {bad} has no action.")
    if action is None:
        action = np.arange(mdp.n_choices) - mdp.first_choice[state]
    faults = {
        "a next state does not exist": (mdp.successor < 0) | (mdp.successor >= mdp.n_states),
        "a reward is not finite": ~np.isfinite(reward),
    }
    for fault, faulty in faults.items():
        outcome = _first(faulty)
        if outcome is not None:
            bad = int(choice[outcome])
            raise InputError(f"State {state[bad]}, action {action[bad]}: {fault}.")
    n_actions = int(action.max()) + 1
    choices = state * n_actions + action
    never = np.zeros(len(choice), np.bool_)
    columns = choices[choice], mdp.probability, mdp.successor, reward, never
    return assemble(mdp.n_states, n_actions, np.sort(choices), *columns, start=start)


def _first(faulty: Array) -> int | None:
    """Return the position of the first True, if there is one."""
    if not faulty.any():
        return None
    return int(faulty.argmax())


def _entries(container: Any, where: str, kind: str, first: int = 0) -> list[Any]:
    if isinstance(container, str) or not isinstance(container, Sized) or not len(container):
        raise InputError(f"{where} must list at least one {kind}, not {container!r}.")
    if not isinstance(container, Mapping):
        first = 0
    try:
        return [container[first + index] for index in range(len(container))]  # type: ignore[index]
    except (LookupError, TypeError):
        raise InputError(f"{where} must number each {kind} from {first}, with no gaps.") from None


def checked_outcome(outcome: Any, where: str) -> tuple[Chance, Any, float, bool]:
    """Return one of a user's outcomes in plain types. Its next state is left as it is."""
    try:
        probability, successor, reward, ended = outcome
    except (TypeError, ValueError):
        raise InputError(
            f"{where}: an outcome is (probability, next state, reward, ended), not {outcome!r}."
        ) from None
    if ended not in (0, 1):
        raise InputError(f"{where}: ended must be True or False, not {ended!r}.")
    return (
        _checked_chance(probability, where),
        successor,
        _arguments.reward(f"{where}: a reward", reward),
        bool(ended),
    )


def _checked_chance(given: Any, where: str) -> Chance:
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given.tolist()
    if not isinstance(given, tuple | list):
        return _arguments.number(f"{where}: a probability", given)
    if len(given) != 2:
        raise InputError(f"{where}: an interval is a pair (low, high), not {given!r:.80}.")
    low, high = (_arguments.number(f"{where}: an end of an interval", end) for end in given)
    if not 0 <= low <= high <= 1:
        raise InputError(f"{where}: an interval needs 0 <= low <= high <= 1, not {low, high}.")
    return low, high


def from_arrays(transitions: Any, rewards: Any, start: Any) -> LabelledMDP:
    """Read ``P[a][s][s']``, dense or sparse, and ``R[s][a]``, ``R[s]`` or ``R[a][s][s']``."""
    from scipy.sparse import coo_array

    try:
        matrices = [coo_array(matrix, dtype=np.float64) for matrix in transitions]
        given, shape = _read_rewards(rewards)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"P must be P[a][s][s'] and R must be R[s][a], R[s] or R[a][s][s'], of numbers: {error}"
        ) from None
    if not matrices or not matrices[0].shape[0]:
        raise InputError("P must have at least one action and one state.")
    n_states = matrices[0].shape[0]
    n_actions = len(matrices)
    for action, matrix in enumerate(matrices):
        if matrix.shape != (n_states, n_states):
            raise InputError(f"P[{action}] has shape {matrix.shape}, not {(n_states, n_states)}.")
    row = np.concatenate([m.row.astype(np.int64) * n_actions + a for a, m in enumerate(matrices)])
    probability = np.concatenate([matrix.data for matrix in matrices])
    successor = np.concatenate([matrix.col for matrix in matrices])
    if shape == (n_actions, n_states, n_states):
        offered = np.ones((n_states, n_actions), np.bool_)
        reward = np.concatenate([_paid(a, m, given[a]) for a, m in enumerate(matrices)])
    elif shape in ((n_states, n_actions), (n_states,)):
        by_choice = np.broadcast_to(given.reshape(n_states, -1), (n_states, n_actions))
        offered = by_choice != -np.inf  # As in QuantEcon, this marks an action that a state lacks.
        state = _first(~offered.any(axis=1))
        if state is not None:
            raise InputError(f"State {state} has no action: all of R[{state}] is -inf.")
        places = np.argwhere(np.isnan(given) | (given == np.inf))
        if len(places):
            raise _not_finite(places[0], given[tuple(places[0])])
        reward = by_choice.flat[row]
    else:
        raise InputError(
            f"R has shape {shape}, not (states, actions) = {n_states, n_actions}, (states,) or "
            "(actions, states, states)."
        )
    columns = row, probability, successor, reward, np.zeros(len(row), np.bool_)
    kept = (column[offered.flat[row]] for column in columns)
    return assemble(n_states, n_actions, np.flatnonzero(offered), *kept, start=start)


def _read_rewards(rewards: Any) -> tuple[Any, tuple[int, ...]]:
    """Return R and its shape. It is made dense, unless it has a sparse matrix for each action."""
    from scipy.sparse import csr_array, issparse

    if hasattr(rewards, "toarray"):
        if rewards.ndim < 3:
            return rewards.toarray().astype(np.float64), rewards.shape
        rewards = [rewards[action] for action in range(rewards.shape[0])]
    if isinstance(rewards, np.ndarray) and rewards.dtype == object:
        rewards = rewards.tolist()  # pymdptoolbox keeps its sparse matrices in such an array.
    if isinstance(rewards, list | tuple) and any(map(issparse, rewards)):
        matrices = [csr_array(matrix, dtype=np.float64) for matrix in rewards]
        shapes = {matrix.shape for matrix in matrices}
        if len(shapes) > 1:
            raise ValueError(f"the matrices of R differ in shape, {sorted(shapes)}.")
        if matrices[0].ndim == 2:
            return matrices, (len(matrices), *matrices[0].shape)
        rewards = [each.toarray() for each in matrices]
    dense = np.asarray(rewards, dtype=np.float64)
    return dense, dense.shape


def _paid(action: int, transitions: Any, rewards: Any) -> Floats:
    """Return what each entry of one action's COO matrix pays, given ``R[action]``."""
    if not transitions.nnz:
        return np.zeros(0)
    paid: Floats = rewards[transitions.row, transitions.col]
    at = _first(~np.isfinite(paid) & (transitions.data != 0))
    if at is not None:
        raise _not_finite((action, transitions.row[at], transitions.col[at]), paid[at])
    return paid


def _not_finite(place: Any, reward: float) -> InputError:
    indexed = "".join(f"[{index}]" for index in place)
    return InputError(f"R{indexed} must be a finite number, not {reward}.")


def to_arrays(model: LabelledMDP) -> tuple[list[Any], Floats, Floats]:
    """Return what `from_arrays` reads, with the same returns. See `Model.to_arrays`."""
    from scipy.sparse import csr_array

    model.require_exact("to_arrays")
    model.require_reward("to_arrays")
    mdp = model.mdp
    n_states = model.n_states
    choice = mdp.outcome_choices()
    state = mdp.choice_states()[choice]
    action = model.action[choice]
    reward = model.events.reward[model.event]
    ended = model.events.ended[model.event]
    # Matrices cannot say "ended". A state that stays as it is and pays nothing does as well.
    goes_on = np.bincount(state, (mdp.successor != state) | (reward != 0), n_states) > 0
    diverted = ended & goes_on[mdp.successor]
    successor = np.where(diverted, n_states, mdp.successor)
    size = n_states + int(diverted.any())
    rewards = np.zeros((size, model.n_actions))
    np.add.at(rewards, (state, action), mdp.probability * reward)
    rewards[:n_states][~model.available] = -np.inf
    matrices = []
    for each in range(model.n_actions):
        taken = action == each
        stays = np.flatnonzero(np.bincount(state[taken], minlength=size) == 0)
        chances = np.append(mdp.probability[taken], np.ones(len(stays)))
        places = np.append(state[taken], stays), np.append(successor[taken], stays)
        matrices.append(csr_array((chances, places), (size, size)))
    start = np.bincount(model.starts.states, model.starts.probability, size)
    return matrices, rewards, start.astype(np.float64)


def assemble(
    n_states: int, n_actions: int, choices: Array, *columns: Array, start: Any, names: Names = None
) -> LabelledMDP:
    """Check and sort outcomes, given as columns: row, probability, successor, reward and end.

    A row is ``state * n_actions + action``, and `choices` lists those that exist, ascending.
    The probabilities are (outcomes,), or else (outcomes, 2) for the two ends of intervals.
    """

    def where(row: int) -> str:
        state, action = divmod(row, n_actions)
        if names is None:
            return f"State {state}, action {action}"
        return f"State {names[state]!r}, action {action}"

    if n_states * n_actions > _CELLS_PER_STATE * limits.product_states:
        cause = f"The model has {n_states:,} states and {n_actions:,} actions"
        raise limits.error("product_states", cause, "Number the actions from 0")
    row = np.searchsorted(choices, columns[0])  # Rows without the gaps.
    chance = columns[1]
    if chance.ndim == 1:
        total = _checked_sums(row, chance, choices, where)
        possible = chance > 0
    else:
        chance = _checked_intervals(row, chance, choices, where)
        possible = chance[:, 1] > 0
    order = np.argsort(row * n_states + columns[2], kind="stable")  # Linear if already in order.
    order = order[possible[order]]
    row, chance, successor, reward, ended = (each[order] for each in (row, chance, *columns[2:]))
    values, which = distinct(reward)
    kinds, event = distinct(2 * which + ended)
    # Tables often list one outcome several times, as when two slips hit the same wall. The sum of
    # its intervals holds just the probabilities that its parts can have together.
    fresh = np.flatnonzero(np.diff([row, successor, event], prepend=-1).any(axis=0))
    chance = np.add.reduceat(chance, fresh)
    row = row[fresh]
    first_outcome = offsets_of(np.bincount(row, minlength=len(choices)))
    sets = None
    if chance.ndim == 1:
        probability = chance / total[row]
    else:
        sets = Intervals(chance[:, 0], np.minimum(chance[:, 1], 1)).tightened(first_outcome)
        probability = sets.middle(first_outcome)
        if (sets.low == sets.high).all():
            sets = None
    mdp = MDP(
        offsets_of(np.bincount(choices // n_actions, minlength=n_states)),
        first_outcome,
        indices(successor[fresh]),
        probability,
    )
    events = Events(
        values[kinds // 2], kinds % 2 == 1, np.zeros(len(kinds), np.int32), (NO_LABELS,)
    )
    action = indices(choices % n_actions)
    starts = _starts(start, n_states)
    return LabelledMDP(mdp, n_actions, action, indices(event[fresh]), events, starts, names, sets)


def _checked_sums(
    choice: Integers, probability: Floats, rows: Array, where: Callable[[int], str]
) -> Array:
    """Return the sum of each choice's probabilities, which must be near 1."""
    total = np.bincount(choice, probability, len(rows))
    bad = _first(~(probability >= 0))
    if bad is not None:
        raise InputError(f"{where(rows[choice[bad]])}: {probability[bad]} is no probability.")
    bad = _first(abs(total - 1) > SUM_TOLERANCE)
    if bad is not None:
        raise InputError(f"{where(rows[bad])}: the probabilities sum to {total[bad]:.9g}, not 1.")
    return total


def _checked_intervals(
    choice: Integers, ends: Floats, rows: Array, where: Callable[[int], str]
) -> Floats:
    """Return `ends`, (outcomes, 2), tightened. Each choice's must hold a distribution."""
    low, high = ends.T
    bad = _first(~((low >= 0) & (low <= high) & np.isfinite(high)))
    if bad is not None:
        raise InputError(
            f"{where(rows[choice[bad]])}: from {low[bad]} to {high[bad]} is no range of "
            "probabilities."
        )
    high = np.maximum(np.minimum(high, 1), low)  # Storm adds up the intervals of like outcomes.
    sizes = np.bincount(choice, minlength=len(rows))
    least = np.bincount(choice, low, len(rows))
    most = np.bincount(choice, high, len(rows))
    # Exact numbers are scaled to sum to 1. Doing so to intervals would lose their widths.
    is_exact = np.bincount(choice, high - low, len(rows)) == 0
    allowed = np.where(is_exact, SUM_TOLERANCE, rounding_of(sizes))
    bad = _first((least > 1 + allowed) | (most < 1 - allowed))
    if bad is not None and is_exact[bad]:
        raise InputError(f"{where(rows[bad])}: the probabilities sum to {most[bad]:.9g}, not 1.")
    if bad is not None:
        raise InputError(
            f"{where(rows[bad])}: the intervals hold no distribution. Their low ends sum to "
            f"{least[bad]:.15g} and their high ends to {most[bad]:.15g}, and 1 must lie between."
        )
    order = np.argsort(choice, kind="stable")
    tight = np.empty_like(ends)
    tight[order] = np.transpose(Intervals(low[order], high[order]).tightened(offsets_of(sizes)))
    return tight


def _starts(start: Any, n_states: int) -> Starts:
    weights: Floats = np.zeros(n_states)
    if isinstance(start, Mapping):
        for state, chance in start.items():
            index = _arguments.integer("A start state", state, 0, n_states - 1)
            weights[index] = _arguments.fraction(f"start[{state}]", chance)
    elif isinstance(start, list | tuple) or np.ndim(start):
        if len(start) != n_states:
            raise InputError(
                f"start must be a state or {n_states} probabilities, not {len(start)}."
            )
        suspects: Iterable[int] = range(n_states)
        if isinstance(start, np.ndarray) and start.ndim == 1 and start.dtype.kind == "f":
            # An array of floats may be long, and only its range can be wrong.
            suspects = np.flatnonzero(~((start >= 0) & (start <= 1))).tolist()
        for at in suspects:
            _arguments.fraction(f"start[{at}]", start[at])
        weights[:] = start
    else:
        weights[_arguments.integer("start", start, 0, n_states - 1)] = 1.0
    if abs(weights.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"The start probabilities sum to {weights.sum():.9g}, not 1.")
    states = np.flatnonzero(weights)
    return Starts(indices(states), weights[states] / weights.sum(), (NO_LABELS,) * len(states))
