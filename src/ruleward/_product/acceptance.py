"""Acceptance of a never-ending task, as reaching an accepting end component.

With probability 1 a run settles in an end component. In one that has an accepting step, a policy
can take that step infinitely often; in any other, none can (Baier and Katoen 2008, section 10.6).
Under a fixed policy, the end components are the bottom strongly connected components.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Mask, offsets_of
from ruleward._mdp.sparse import MDP
from ruleward._product.product import Product
from ruleward._solvers.graph import Graph
from ruleward._solvers.system import Payoff, System, system_of


class Accepting(NamedTuple):
    """The maximal end components that have an accepting step.

    Attributes:
        inside: (choices,). The system's choices that stay in such a component.
        choice: (states,). In such a component, the choice of a policy that accepts with
            probability 1. Elsewhere -1.
    """

    inside: Mask
    choice: Indices

    def settled(self, system: System, reward: float) -> System:
        """Return `system` with a run ending, for that `reward`, once it is in such a component."""
        mdp = system.mdp
        won = (self.choice >= 0)[mdp.choice_states()]
        sizes = np.diff(mdp.first_outcome)
        kept = np.repeat(~won, sizes)
        return system._replace(
            mdp=MDP(
                mdp.first_choice,
                offsets_of(sizes * ~won),
                mdp.successor[kept],
                mdp.probability[kept],
            ),
            reward=np.where(won, reward, system.reward),
            termination=np.where(won, 1.0, system.termination),
        )


def accepting_components(product: Product, weights: Array, *, safe: bool) -> Accepting:
    """Return those that `weights` leave; if `safe`, only those in which no rule is violated."""
    table = product.table
    stops = table.violated if safe else np.zeros_like(table.violated)
    payoff = Payoff(table.accepting.ravel().astype(np.float64), stops.ravel(), 0.0)
    return accepting_in(system_of(product.mdp, product.event, payoff, weights, product.start, 0.0))


def accepting_in(system: System) -> Accepting:
    """Return those of a system that pays on each accepting step."""
    graph = Graph(system)
    inside = graph.end_components(system.termination == 0)[1]
    # Choices that stay in their components can only be attracted to a goal in their own.
    heading = graph.attract(inside, inside & ~system.silent)
    return Accepting(inside & heading.reached[graph.owner], heading.choice)


def patrol_rewards(product: Product, steps: int) -> Floats:
    """Return a reward for each choice whose sum over `steps` is about the safe acceptance.

    It only steers a shield's search. It is 0 unless the task never ends.
    """
    everything = np.ones(product.mdp.n_choices, np.bool_)
    if product.spec.forever is None:
        return np.zeros(len(everything))
    return accepting_components(product, everything, safe=True).inside / steps
