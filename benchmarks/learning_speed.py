"""Steps a second on Letter World and the Bridge: Ruleward, lean Python, and bare Numba."""

import random
from collections import defaultdict

import numba
import numpy as np
from measuring import ratio, rounds, seconds, speed, spread

import ruleward as rw
from ruleward.worlds.letter import LetterWorld, LetterWorldCountingRewardMachine

ALPHA, GAMMA, EPSILON, LIMIT = 0.1, 0.99, 0.1, 100
SLIP = 0.2
COUNTERS = 6  # With the machine's two states, that is twelve updates a step.


def letter_world():
    return rw.CrossProduct(LetterWorld(), LetterWorldCountingRewardMachine(), max_steps=LIMIT)


def ruleward_learner(steps, counterfactual, env=None):
    listed = counterfactual and [(count,) for count in range(COUNTERS)]
    settings = {"alpha": ALPHA, "gamma": GAMMA, "epsilon": EPSILON, "counterfactual": listed}
    return rw.q_learning(env or letter_world(), steps=steps, seed=0, **settings).rewards


def machine(state, count, letter):
    """Letter World's machine, written out. Letters are 1 to 3 for A to C; state 2 is done."""
    if state == 0:
        return int(letter == 2), count + (letter == 1), -0.1
    if letter != 3:
        return 1, count, -0.1
    return (1, count - 1, -0.1) if count else (2, 0, 1.0)


def python_learner(steps, counterfactual):
    env, rng, q = letter_world(), random.Random(0), defaultdict(lambda: [0.0] * 4)
    letters = {frozenset(name): number for number, name in enumerate(["", "A", "B", "C"])}
    others = [(u, c) for c in range(COUNTERS) for u in (0, 1)] if counterfactual else []
    key, totals = tuple(env.reset(seed=0)[0].tolist()), [0.0]
    for _ in range(steps):
        row = q[key]
        best = max(row)
        greedy = [action for action in range(4) if row[action] == best]
        action = rng.randrange(4) if rng.random() < EPSILON else rng.choice(greedy)
        obs, reward, ended, cut, info = env.step(action)
        after = tuple(obs.tolist())
        row[action] += ALPHA * (reward + (0 if ended else GAMMA * max(q[after])) - row[action])
        totals[-1] += reward
        here, there, real, letter = key[:3], after[:3], key[3:], letters[info["labels"]]
        for other in others:
            if other != real:
                u, c, paid = machine(*other, letter)
                row, later = q[here + other], 0 if u == 2 else GAMMA * max(q[(*there, u, c)])
                row[action] += ALPHA * (paid + later - row[action])
        key = after
        if ended or cut:
            key = tuple(env.reset()[0].tolist())
            totals.append(0.0)
    return np.array(totals[:-1])


compiled_machine = numba.njit(inline="always")(machine)


@numba.njit(inline="always")
def bare_update(q, cell, state, count, action, reached, letter):
    u, c, target = compiled_machine(state, count, letter)
    if u != 2:
        row = (reached * 2 + u) * 128 + c
        target += GAMMA * max(q[row, 0], q[row, 1], q[row, 2], q[row, 3])
    row = (cell * 2 + state) * 128 + count
    q[row, action] += ALPHA * (target - q[row, action])
    return u, c


@numba.njit
def bare_loop(steps, counters, rng):
    """The same learner with the world and the machine written into it, and nothing recorded."""
    q = np.zeros((42 * 2 * 128, 4))
    seen, y, x, state, count, length = 0, 1, 3, 0, 0, 0
    for _ in range(steps):
        cell = seen * 21 + y * 7 + x
        row, action = (cell * 2 + state) * 128 + count, 0
        if rng.random() < EPSILON:
            action = int(rng.random() * 4)
        else:
            for other in range(1, 4):
                action = other if q[row, other] > q[row, action] else action
        x = min(max(x + (action == 0) - (action == 1), 0), 6)
        y = min(max(y + (action == 3) - (action == 2), 0), 2)
        letter = 3 * (seen and y == 1 and x == 5)
        if y == 1 and x == 0:
            seen = int(seen or rng.random() < 0.5)
            letter = 1 + seen
        reached = seen * 21 + y * 7 + x
        for c in range(counters):
            for u in range(2):
                if u != state or c != count:
                    bare_update(q, cell, u, c, action, reached, letter)
        state, count = bare_update(q, cell, state, count, action, reached, letter)
        length += 1
        if state == 2 or length == LIMIT:
            seen, y, x, state, count, length = 0, 1, 3, 0, 0, 0
    return q


def compare(counterfactual):
    def bare(steps):
        return bare_loop(steps, COUNTERS * counterfactual, np.random.default_rng(0))

    bare(1)
    found = rounds(
        {
            "Ruleward": speed(lambda n: ruleward_learner(n, counterfactual), 10_000_000),
            "lean Python": speed(lambda n: python_learner(n, counterfactual), 100_000),
            "bare Numba": speed(bare, 10_000_000),
        }
    )
    print("Counterfactual Q-learning" if counterfactual else "Q-learning")
    for name, figures in found.items():
        print(f"  {name:<12} {spread(figures)} steps a second")
    for name in ("lean Python", "bare Numba"):
        print(f"  Ruleward / {name}: {ratio(found['Ruleward'], found[name])}")
    late = [f(200_000, counterfactual)[-2000:].mean() for f in (ruleward_learner, python_learner)]
    print("  Both learn alike: late episodes total {:.2f} and {:.2f} in Python".format(*late))


def bridge_learner(steps):
    env = rw.make_env(rw.worlds.Bridge(SLIP), max_steps=LIMIT)
    return rw.q_learning(env, steps=steps, seed=0, alpha=ALPHA, gamma=GAMMA, epsilon=EPSILON)


@numba.njit
def bare_bridge(steps, rng):
    """Q-learning with the Bridge written into it, and nothing recorded."""
    q = np.zeros((28, 4))
    y, x, length = 2, 0, 0
    for _ in range(steps):
        cell, action = y * 7 + x, 0
        if rng.random() < EPSILON:
            action = int(rng.random() * 4)
        else:
            for other in range(1, 4):
                action = other if q[cell, other] > q[cell, action] else action
        draw = rng.random()
        move = (action + (draw < SLIP) + 2 * (draw < SLIP / 2)) % 4
        to_y = min(max(y + (move == 2) - (move == 0), 0), 3)
        to_x = min(max(x + (move == 1) - (move == 3), 0), 6)
        if not (to_y == 1 and 0 < to_x < 6):
            y, x = to_y, to_x
        reached = y * 7 + x
        target = 1.0 * (reached == 20) - 1.0 * (21 < reached < 27)
        ended = target != 0
        if not ended:
            target = GAMMA * max(q[reached, 0], q[reached, 1], q[reached, 2], q[reached, 3])
        q[cell, action] += ALPHA * (target - q[cell, action])
        length += 1
        if ended or length == LIMIT:
            y, x, length = 2, 0, 0
    return q


def compare_on_bridge():
    def bare(steps):
        return bare_bridge(steps, np.random.default_rng(0))

    bare(1)
    bridge_learner(1_000_000)  # Enough for its loop to be compiled.
    found = rounds(
        {"Ruleward": speed(bridge_learner, 10_000_000), "bare Numba": speed(bare, 10_000_000)}
    )
    print("Q-learning on the Bridge")
    for name, figures in found.items():
        print(f"  {name:<12} {spread(figures)} steps a second")
    print(f"  Ruleward / bare Numba: {ratio(found['Ruleward'], found['bare Numba'])}")


if __name__ == "__main__":
    print(
        f"First call, which compiles or loads: {seconds(lambda: ruleward_learner(1, True)):.1f} s"
    )
    compare(counterfactual=False)
    compare(counterfactual=True)
    compare_on_bridge()
