"""True values of small models in exact fractions, by trying every deterministic policy.

It shares no code with Ruleward. A table is ``table[s][a] = [(chance, next state, reward, ended)]``,
a start is ``{state: chance}``, and a policy lists each state's action probabilities.
"""

import itertools
import math
from fractions import Fraction

UNDEFINED = "undefined"
_BALANCED = Fraction(1, 10**14)  # Gains and losses that differ by less cancel, but for rounding.


def deterministic(table):
    """Yield every policy that always takes the same action in a state."""
    actions = range(len(table[0]))
    for picks in itertools.product(actions, repeat=len(table)):
        yield [[int(action == pick) for action in actions] for pick in picks]


def value(table, start, policy, gamma):
    """Return a policy's expected return: a fraction, an infinity or `UNDEFINED`."""
    chain = _chain(table, policy)
    reach = [_reach(chain, state) for state in range(len(chain))]
    live = set().union(*(reach[state] for state in start))
    if gamma == 1:
        ends = {s for s, row in enumerate(chain) if any(t is None for _, t, _ in row)}
        traps = {
            frozenset(reach[s])
            for s in live
            if not reach[s] & ends and all(s in reach[t] for t in reach[s])
        }
        fates = {_fate(chain, trap) for trap in traps} - {0}
        if fates:
            return fates.pop() if len(fates) == 1 else UNDEFINED
        live -= set().union(*traps)
    values = _sums(chain, live, Fraction(gamma), lambda reward: reward)
    return sum(chance * values.get(state, 0) for state, chance in _shares(start.items()))


def all_values(table, start, gamma):
    """Return the value of every deterministic policy."""
    return [value(table, start, policy, gamma) for policy in deterministic(table)]


def within(table, start, steps, gamma=1, policy=None, pick=max):
    """Return the value over `steps` of a policy, or of picking actions with an eye on the clock."""
    if policy is None:
        rows = [[_chain([[outcomes]], [[1]])[0] for outcomes in state] for state in table]
    else:
        rows = [[row] for row in _chain(table, policy)]
    values = {}
    for _ in range(steps):
        values = {
            state: pick(
                sum(p * (r + Fraction(gamma) * values.get(t, 0)) for p, t, r in row)
                for row in choices
            )
            for state, choices in enumerate(rows)
        }
    return sum(chance * values[state] for state, chance in _shares(start.items()))


def entering(table, goal):
    """Return the table that pays 1, and ends, on entering `goal`."""
    return [
        [[(p, t, int(t == goal), ended or t == goal) for p, t, _, ended in row] for row in state]
        for state in table
    ]


def _shares(pairs):
    pairs = [(item, Fraction(chance)) for item, chance in pairs if chance]
    total = sum(chance for _, chance in pairs)
    return [(item, chance / total) for item, chance in pairs]


def _chain(table, policy):
    return [
        [
            (weight * chance, None if ended else target, Fraction(reward))
            for row, weight in _shares(zip(rows, weights, strict=True))
            for (target, reward, ended), chance in _shares((o[1:], o[0]) for o in row)
        ]
        for rows, weights in zip(table, policy, strict=True)
    ]


def _reach(chain, state):
    seen = [state]
    for source in seen:
        seen += {t for _, t, _ in chain[source] if t is not None and t not in seen}
    return set(seen)


def _fate(chain, trap):
    """Return what staying in a closed class is worth, from the reward of one round trip."""
    home = min(trap)
    trip = [[(p, None if t == home else t, r) for p, t, r in row] for row in chain]
    gain, size = (_sums(trip, trap, 1, pay)[home] for pay in (lambda reward: reward, abs))
    if not size:
        return 0
    return UNDEFINED if abs(gain) < _BALANCED * size else math.copysign(math.inf, gain)


def _sums(chain, states, gamma, pay):
    """Solve for the expected sum of rewards until `states` are left, by Gauss-Jordan."""
    states = sorted(states)
    rows = []
    for state in states:
        row = [Fraction(state == other) for other in states] + [Fraction(0)]
        for chance, target, reward in chain[state]:
            row[-1] += chance * pay(reward)
            if target in states:
                row[states.index(target)] -= gamma * chance
        rows.append(row)
    for i in range(len(rows)):
        pivot = rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j, row in enumerate(rows):
            if j != i and row[i]:
                rows[j] = [a - row[i] * b for a, b in zip(row, pivot, strict=True)]
    return {state: row[-1] for state, row in zip(states, rows, strict=True)}
