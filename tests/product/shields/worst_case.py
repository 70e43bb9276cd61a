"""Random worlds, and a worst-case solver in exact fractions that sees only steps and masks."""

import math
from collections import ChainMap, defaultdict
from fractions import Fraction

import gymnasium
import numpy as np

import ruleward as rw
from ruleward._envs.shielding import Watch
from ruleward._envs.tracker import Tracker
from ruleward._extract.checks.comparison import Comparison

VIOLATED, ENDED = "violated", "ended"
RULES = ["G !a", "G(a -> X !a)", "G(a -> F[1..2] b)", ["G(b -> G !a)", "G(b -> X !b)"]]
COUNTING = {0: {"b / (NZ)": rw.To(0, add=(-1,)), "g / (Z)": rw.To(rw.DONE, reward=1)}}
TASKS = ["F g", "F(b & F g)", rw.RewardMachine(COUNTING, counters=(2,)), None]


class Scripted(gymnasium.Env):
    """A world with a table, whose next state a test may pick, however unlikely it is."""

    def __init__(self, table, starts):
        self.P, self.initial_state_distrib, self.pick = table, starts, None
        self.observation_space = gymnasium.spaces.Discrete(len(table))
        self.action_space = gymnasium.spaces.Discrete(3)

    def action_masks(self):
        return np.array([action in self.P[self.s] for action in range(3)])

    def draw(self, chances):
        return self.np_random.choice(len(chances), p=chances) if self.pick is None else self.pick

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.draw(self.initial_state_distrib))
        return self.s, {}

    def step(self, action):
        outcomes = self.P[self.s][action]
        _, self.s, reward, ended = outcomes[self.draw([each[0] for each in outcomes])]
        return self.s, reward, ended, False, {}


def random_world(seed, rare=(1e-9, 1e-18)):
    """States 0 to 2 are plain or `b`, 3 is `a`, 4 is `g`, and 5 ends the episode."""
    rng, table = np.random.default_rng(seed), {}
    for state in range(6):
        table[state] = {}
        for action in rng.permutation(3)[: rng.choice([2, 3, 3])].tolist():
            usual, other = rng.choice(
                6, 2, replace=False, p=[0.2, 0.25, 0.25, 0, 0.2, 0.1]
            ).tolist()
            slip, risk = rng.choice([0, 0.1, 0.5, *rare]), rng.choice([0, 0.02, 0.1, 0.3, *rare])
            chances = {usual: 1 - slip - risk, other: slip, 3: risk}
            table[state][action] = [(float(p), to, 0, to == 5) for to, p in chances.items() if p]
    starts = [[1, 0, 0, 0, 0, 0], [0.3, 0.7, 0, 0, 0, 0], [0.6, 0, 0.39, 0.01, 0, 0]]
    return Scripted(table, starts[rng.integers(3)])


def monitored(world, seed, **options):
    rng, labels = np.random.default_rng([seed, 1]), {2: ["b"], 3: ["a"], 4: ["g"]}
    task, rules = TASKS[rng.integers(4)], RULES[rng.integers(4)]
    return rw.make_env(
        world,
        label_fn=lambda s: labels.get(s, []),
        propositions=["a", "b", "g"],
        task=task,
        rules=rules,
        **options,
    )


def exactly(chances):
    """Return fractions that sum to 1, which the floats need not."""
    total = sum(map(Fraction, chances))
    return [Fraction(each) / total for each in chances]


def parts(env):
    """Return the objects that hold an episode's state. A deep copy at each step would be slow."""
    found = [env]
    for each in found:
        held = [
            x
            for x in vars(each).values()
            if isinstance(x, gymnasium.Env | Tracker | Watch | Comparison)
        ]
        found += [x for x in held if not any(x is known for known in found)]
    return found


def explore(env):
    """Try every action and outcome, breadth first, through the real `step` and `action_masks`.

    Returns the starts as (chance, observation), and for each observation such a list for each
    allowed action. A forbidden action must give way to an allowed one, with that one's results.
    """
    world, objects, queue, graph, starts = env.unwrapped, parts(env), [], {}, []

    def arrive(obs, info, ended=False, truncated=False):
        state = VIOLATED if info["violated_rules"] else ENDED if ended else tuple(obs.tolist())
        if not (state in graph or state in (VIOLATED, ENDED) or truncated):
            graph[state], saved = {}, [dict(vars(each)) for each in objects]
            queue.append((state, saved, world.P[world.s], env.action_masks()))
        return state

    def step(saved, action, pick):
        for each, attributes in zip(objects, saved, strict=True):
            vars(each).update(attributes)
        world.pick = pick
        obs, _, ended, truncated, info = env.step(action)
        return arrive(obs, info, ended, truncated), info["shield"]["action"]

    for start, chance in enumerate(exactly(world.initial_state_distrib)):
        if chance:
            world.pick = start
            starts.append((chance, arrive(*env.reset(seed=0))))
    for state, saved, offered, allowed in queue:
        for action in np.flatnonzero(allowed).tolist():
            chances = exactly([each[0] for each in offered[action]])
            reached, taken = zip(
                *(step(saved, action, k) for k in range(len(chances))), strict=True
            )
            assert set(taken) == {action}
            graph[state][action] = list(zip(chances, reached, strict=True))
        for action in np.flatnonzero(~allowed).tolist():
            reached, taken = step(saved, action, 0)
            assert reached == graph[state][taken][0][1]
    return starts, graph


def mean(outcomes, risk):
    return sum(p * (1 if to == VIOLATED else risk.get(to, 0)) for p, to in outcomes)


def worst_risk(starts, graph, steps):
    """Return the largest probability of a violation within `steps`, or ever."""
    risk = {}
    if steps:
        for _ in range(steps):
            risk = {s: max(mean(row, risk) for row in rows.values()) for s, rows in graph.items()}
        return mean(starts, risk)
    for states in components(graph):  # Policy iteration in each.
        policy, better = {}, {state: next(iter(graph[state].values())) for state in states}
        while better:
            policy |= better
            risk |= policy_risk(policy, risk)
            better = {
                s: row for s in states for row in graph[s].values() if mean(row, risk) > risk[s]
            }
        # Fractions would grow to thousands of digits. Rounding up can hide no broken promise.
        risk |= {state: Fraction(math.ceil(risk[state] * 2**400), 2**400) for state in states}
    return mean(starts, risk)


def components(graph):
    """Return the strongly connected components, each after those that it leads to."""
    onward = {
        s: {to for row in rows.values() for _, to in row if to in graph}
        for s, rows in graph.items()
    }
    found = defaultdict(list)
    for state in graph:
        reached, fresh = set(), {state}
        while fresh:
            reached |= fresh
            fresh = set().union(*map(onward.get, fresh)) - reached
        found[frozenset(reached)].append(state)
    return [found[reached] for reached in sorted(found, key=len)]


def policy_risk(policy, known):
    """Solve a Markov chain by substitution. A state that only leads back to itself has risk 0."""
    solved = {}
    for state, outcomes in policy.items():
        row = defaultdict(int)
        for p, to in outcomes:
            row[to] += p
        for via, onward in solved.items():
            if p := row.pop(via, 0):
                for to, q in onward:
                    row[to] += p * q
        leaves = 1 - row.pop(state, 0)
        solved[state] = [(to, p / leaves) for to, p in row.items()] if leaves else [(ENDED, 1)]
    risk = ChainMap({}, known)
    for state, row in reversed(solved.items()):
        risk[state] = mean(((p, to) for to, p in row), risk)
    return risk.maps[0]
