"""Figures of stationary policies, from every state at once. They guide, and prove nothing."""

import copy
import math

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices
from ruleward._product.shields.riskier_worlds import riskier_world, stepped_world
from ruleward._solvers.bounds import NEGLIGIBLE, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.expectation import choice_values, greedy_choices
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.occupancy import occupancy
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.transient import good_policy

LONG_EPISODE = 1000
"""What stands for the time limit, in a search, where there is none."""

_SWEEP_WORK, _ELIMINATION_WORK = 5 * 10**8, 2 * 10**9  # Each takes about a second.
_OWN_ORDER = 2_000  # In states. So few are ordered in milliseconds.
_ROUNDS = 20  # Of policy iteration, by nature or by the agent. Each usually needs two or three.


class Policies:
    """Evaluates policies, each given as one choice for each state.

    A `risk` is that of the worst world. The other figures are those of one world: see `facing`.

    Args:
        risks: The process that pays 1, and stops, at the first violation.
        steps: How far to look ahead, where a figure is not about an unlimited run.
        needed: How far it must look, whatever that costs.

    Attributes:
        horizon: Those steps, or as many as can be afforded.
    """

    def __init__(self, risks: DecisionProcess, steps: int, needed: int = 0) -> None:
        self._sets = risks
        self._risks = stepped_world(risks)
        self._graph = Graph(self._risks)
        affordable = _SWEEP_WORK // (len(risks.mdp.successor) + 1)
        self.horizon = min(steps, max(affordable, needed, 50))

    def facing(self, values: Floats) -> "Policies":
        """Return these in the world that is worst if `values` are the states' risks."""
        world = riskier_world(self._sets, self._risks, values)
        if world is self._risks:
            return self
        other = copy.copy(self)
        vars(other)["_risks"] = world
        return other

    def risk(self, choice: Indices, stops: Mask, then: Floats) -> Floats:
        """Return the risk of following `choice` until one of `stops`, whose risk is `then`."""
        policies = self.facing(then)
        for _ in range(_ROUNDS):
            risk = policies.risk_here(choice, stops, then)
            riskier = policies.facing(risk)
            if riskier is policies:
                break
            policies = riskier
        return risk

    def safest(self, rest: Mask, known: Floats, precision: Precision, toll: float = 0.0) -> Indices:
        """Return a policy of about the least risk in an unlimited run.

        Args:
            rest: The states where it chooses. In the others it has the first choice.
            known: (states,). The risk of those others.
            precision: How near to the least it should be.
            toll: What each step is charged, as if it were a risk.
        """
        choice = self._risks.mdp.first_choice[:-1].copy()
        world = riskier_world(self._sets, self._risks, known).from_everywhere()
        open_, origin = quotient(world, numbered(rest), self._graph.every, known)
        choice[rest] = origin[good_policy(open_.paying_more(toll).negated(), precision)]
        if self._sets.nature is None:
            return choice
        for _ in range(_ROUNDS):  # That answered one world. Improve it against the worst.
            needs = choice_values(self._sets, self.risk(choice, ~rest, known))
            least = greedy_choices(world.mdp, -needs)
            better = rest & (needs[least] + toll < needs[choice] * (1 - 1e-9))
            if not better.any():
                break
            choice[better] = least[better]
        return choice

    def risk_here(self, choice: Indices, stops: Mask, then: Floats) -> Floats:
        """Return `risk` as it is in this one world."""
        known = np.where(stops, then, 0.0)
        # The graph says where the risk is above 0, as the numbers might underflow.
        possible = choice_values(self._risks, (known > 0).astype(np.float64))[choice] > 0
        at_risk = self._reaching(choice, stops, possible)
        risk = self.total(choice, ~at_risk, choice_values(self._risks, known)[choice])
        return np.where(at_risk, np.clip(risk, NEGLIGIBLE, 1.0), known)

    def total(self, choice: Indices, stops: Mask, amounts: Floats) -> Floats:
        """Return the expected sum of `amounts`, (states,), over the states met before `stops`."""
        found = np.zeros(len(choice))
        going = self._reaching(choice, stops, amounts > 0)
        if going.any():
            chain = quotient(self._risks, numbered(going), self._graph.marking(choice)).process
            chain = chain.paying(amounts[going]).from_everywhere()
            only = indices(np.arange(chain.n_states))
            graph = Graph(chain)
            # Finding an order costs as much as eliminating in it, so all policies share one.
            if len(only) > _OWN_ORDER and self._graph.common_rank is not None:
                graph.common_rank = self._graph.common_rank[going]
            exact = policy_values(chain, graph, only, _ELIMINATION_WORK)
            if exact is None:  # A chain too tangled to eliminate mixes fast, so sweeps do as well.
                found[going] = finite_values(chain, 4 * self.horizon)
            else:
                found[going] = exact[:, 0]
        return np.nan_to_num(found, nan=math.inf)

    def visits(self, choice: Indices, stops: Mask) -> Floats:
        """Return about how often an episode is expected to be in each state, until `stops`."""
        return occupancy(self._risks, self.horizon, choice, stops=stops, negligible=1e-6)

    def _reaching(self, choice: Indices, stops: Mask, targets: Mask) -> Mask:
        graph = self._graph
        goals = graph.marking(choice[targets & ~stops])
        return graph.attract(graph.marking(choice[~stops]), goals).reached
