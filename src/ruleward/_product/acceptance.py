"""Acceptance of a never-ending task, as reaching an accepting end component.

With probability 1 a run settles in an end component. In one that has an accepting step, a policy
can take that step infinitely often; in any other, none can (Baier and Katoen 2008, section 10.6).
Under a fixed policy, the end components are the bottom strongly connected components.
In a set of worlds they are the same in each, provided that nature can switch no outcome off.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Indices, Mask
from ruleward._errors import NotExactError
from ruleward._product.product import Product
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.graph import Graph
from ruleward._solvers.payoff import Payoff, process_of


class Accepting(NamedTuple):
    """The maximal end components that have an accepting step.

    Attributes:
        inside: (choices,). The process's choices that stay in such a component.
        choice: (states,). In such a component, the choice of a policy that accepts with
            probability 1. Elsewhere -1.
    """

    inside: Mask
    choice: Indices

    def settled(self, process: DecisionProcess, reward: float) -> DecisionProcess:
        """Return `process` with a run ending, for that `reward`, once it is in such a component."""
        draw_states = process.n_states - len(self.choice)
        won = np.pad(self.choice >= 0, (draw_states, 0))
        return process.ending_at(won[process.mdp.choice_states()], reward)


def check_components_fixed(product: Product) -> None:
    """Refuse a set of worlds whose end components depend on nature."""
    sets = product.uncertainty
    if sets is None:
        return
    mdp = product.mdp
    optional = np.flatnonzero(sets.extremes(mdp.first_outcome).low == 0)
    if len(optional):
        choice = mdp.outcome_choices()[optional[0]]
        state = product.table.model.name(product.world_state[mdp.choice_states()[choice]])
        raise NotExactError(
            "A never-ending task needs the same outcomes to be possible in every world of the set. "
            f"In state {state}, action {product.action[choice]} has one whose probability may be "
            "0. Give it a lower bound above 0, or use a task that ends."
        )


def accepting_components(product: Product, weights: Array, *, safe: bool) -> Accepting:
    """Return those that `weights` leave; if `safe`, only those in which no rule is violated."""
    table = product.table
    stops = np.zeros_like(table.violated)
    if safe:
        stops = table.violated
    payoff = Payoff(table.accepting.ravel().astype(np.float64), stops.ravel(), 0.0)
    return accepting_in(process_of(product.mdp, product.event, payoff, weights, product.start, 0.0))


def accepting_in(process: DecisionProcess) -> Accepting:
    """Return those of a process that pays on each accepting step."""
    graph = Graph(process)
    inside = graph.end_components(process.termination == 0)[1]
    # Choices that stay in their components can only be attracted to a goal in their own.
    heading = graph.attract(inside, inside & ~process.silent)
    return Accepting(inside & heading.reached[graph.owner], heading.choice)
