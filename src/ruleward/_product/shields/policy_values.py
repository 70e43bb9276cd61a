"""Figures of stationary policies, from every state at once. They guide, and prove nothing."""

import math

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices
from ruleward._solvers.bounds import NEGLIGIBLE
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.expectation import choice_values
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.occupancy import occupancy
from ruleward._solvers.quotient import numbered, quotient

LONG_EPISODE = 1000
"""What stands for the time limit, in a search, where there is none."""

_SWEEP_WORK, _ELIMINATION_WORK = 5 * 10**8, 2 * 10**9  # Each takes about a second.
_OWN_ORDER = 2_000  # In states. So few are ordered in milliseconds.


class Policies:
    """Evaluates policies, each given as one choice for each state.

    Args:
        risks: The process that pays 1, and stops, at the first violation.
        steps: How far to look ahead, where a figure is not about an unlimited run.

    Attributes:
        horizon: Those steps, or as many as can be afforded.
    """

    def __init__(self, risks: DecisionProcess, steps: int) -> None:
        self._risks = risks
        self._graph = Graph(risks)
        self.horizon = min(steps, max(_SWEEP_WORK // (len(risks.mdp.successor) + 1), 50))

    def risk(self, choice: Indices, stops: Mask, then: Floats) -> Floats:
        """Return the risk of following `choice` until one of `stops`, whose risk is `then`."""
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
