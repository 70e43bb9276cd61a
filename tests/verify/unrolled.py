"""An oracle for the figures of one episode, which owes nothing to products or solvers.

Every probability of its worlds is a multiple of 1/4. So four real steps, each with another quarter
of the world's draw, show all that an action can do.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import dok_array

import ruleward as rw

QUARTERS = (0.125, 0.375, 0.625, 0.875)
LABELS = [set(), {"a"}, set(), {"bomb"}, {"a", "bomb"}, {"goal"}]


def passing(guard="bomb"):
    """A rule whose violation lasts only while the guard holds."""
    rule = rw.DFA([0, 1], 0, [1])
    rule.add_edge(0, 1, guard)
    rule.add_edge(1, 0, f"!({guard})")
    return rule


def counting():
    """A task with a counter that has no bound."""
    edges = {
        "goal / (NZ)": rw.To(rw.DONE, 2),
        "a / (-)": rw.To(0, 0.25, add=(1,)),
        "bomb / (NZ)": rw.To(0, -0.5, add=(-1,)),
    }
    return rw.RewardMachine({0: edges}, counters=(0,))


def random_env(seed, *, ending=False, **options):
    """Six states and three actions. If `ending`, every action may end the episode."""
    rng = np.random.default_rng(seed)

    def outcomes(action):
        odds = [0.5, 0.25, 0.25] if action else [0.75, 0.25]
        pulls = [3, 2, 3, action / 2 + 0.2, action / 2, action + 0.2]  # Bold actions risk more.
        targets = rng.choice(6, len(odds), p=np.divide(pulls, sum(pulls)))
        ends = [*(rng.random(len(odds) - 1) < 0.05), ending]
        return list(zip(odds, targets, rng.normal(action, 1, len(odds)), ends, strict=True))

    table = [[outcomes(action) for action in range(3)] for _ in LABELS]
    # One start, two, and two of which one violates the rule at reset.
    start = [0, [0.25, 0.75, 0, 0, 0, 0], [0.75, 0, 0, 0.25, 0, 0]][seed % 3]
    defaults = {"max_steps": None if ending else 4, "task": "F goal", "rules": "G !bomb"}
    return rw.make_env(
        rw.Model.from_outcomes(table, start),
        label_fn=lambda state: LABELS[state],
        propositions=["a", "bomb", "goal"],
        world_reward=0.5,
        **defaults | options,
    )


class _Fixed:
    def __init__(self, uniform):
        self.uniform = uniform

    def random(self):
        return self.uniform


class Node(NamedTuple):
    time: int
    obs: tuple
    broken: frozenset


class Unrolled:
    """All the histories of an environment, merged where time, observation and violations agree.

    Attributes:
        columns: The pairs of node and allowed action, whose occupancies are the unknowns.
        gains: For each figure and each rule, what each column adds to it.
        at_reset: What the reset adds.
    """

    def __init__(self, env, *, timed=True):
        self.env, self.columns, self.gains, self.at_reset = env, [], {}, Counter()
        self._timed, self._paths, self._todo, self.shown = timed, {}, [], {}
        starts, flows = Counter(), Counter()
        for draw in QUARTERS:
            obs, info = self._play(draw, ())
            broken = frozenset(info.get("violated_rules", ()))
            starts[self._meet(0, obs, broken, (draw, ()))] += 0.25
            self.at_reset.update(dict.fromkeys([*broken, *["violation"] * bool(broken)], 0.25))
        for node, actions in self._todo:
            for action in actions:
                self.columns.append((node, action))
                flows[node, len(self.columns) - 1] += 1
                for draw in QUARTERS:
                    if after := self._try(node, action, draw):
                        flows[after, len(self.columns) - 1] -= 0.25
        rows = {node: at for at, node in enumerate(self._paths)}
        self.flow = dok_array((len(rows), len(self.columns)))
        for (node, column), share in flows.items():
            self.flow[rows[node], column] = share
        self.start = np.array([starts[node] for node in rows], float)

    def _play(self, first, steps):
        self.env.unwrapped.np_random = world_rng = _Fixed(first)
        result = self.env.reset()
        for action, world_rng.uniform in steps:
            result = self.env.step(action)
        return result

    def _meet(self, time, obs, broken, path):
        node = Node(time * self._timed, tuple(np.ravel(obs).tolist()), broken)
        if node not in self._paths:
            self._paths[node], self.shown[node] = path, obs
            masks = getattr(self.env, "action_masks", lambda: [True] * 3)()
            self._todo.append((node, np.flatnonzero(masks).tolist()))
        return node

    def _try(self, node, action, draw):
        first, steps = self._paths[node]
        path = first, (*steps, (action, draw))
        obs, reward, terminated, truncated, info = self._play(*path)
        broken = node.broken.union(info.get("violated_rules", ()))
        found = dict.fromkeys(broken - node.broken, 1) | {
            "value": reward,
            "cost": info.get("cost", 0),
            "success": info["is_success"],
            "safe_success": info["is_success"] and not broken,
            "violation": bool(broken) and not node.broken,
        }
        for figure, amount in found.items():
            self.gains.setdefault(figure, Counter())[len(self.columns) - 1] += amount / 4
        return None if terminated or truncated else self._meet(node.time + 1, obs, broken, path)

    def _gain(self, figure, gamma=1):
        gain = self.gains.get(figure, Counter())
        return np.array([gain[at] * gamma**node.time for at, (node, _) in enumerate(self.columns)])

    def _least(self, spec, **bounded):
        found = linprog(spec, A_eq=self.flow.tocsr(), b_eq=self.start, **bounded)
        assert found.success, found.message
        return found.fun

    def range_of(self, figure):
        """Return the least and the most that any policy gets."""
        gain, first = self._gain(figure), self.at_reset[figure]
        return first + self._least(gain), first - self._least(-gain)

    def best(self, figure, gamma, against, bound):
        """Return the constrained optimum, by a linear program over occupancies."""
        room = bound - self.at_reset[against]
        return -self._least(-self._gain(figure, gamma), A_ub=[self._gain(against)], b_ub=[room])

    def of_policy(self, chances, figure, gamma=1):
        """Return a figure of the policy whose probabilities at `obs` are ``chances(obs)``."""
        rows = {node: at for at, node in enumerate(self._paths)}
        share = np.zeros(self.flow.shape[::-1])
        for at, (node, action) in enumerate(self.columns):
            share[at, rows[node]] = chances(self.shown[node])[action]
        occupancy = share @ np.linalg.solve(self.flow @ share, self.start)
        return self.at_reset[figure] + self._gain(figure, gamma) @ occupancy
