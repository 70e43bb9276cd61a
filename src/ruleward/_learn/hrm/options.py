"""What a hierarchical learner knows: its options and its controller. See `hrm`."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from ruleward._arrays import Floats
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.specification import Config

TABLES = ("controller", "policies", "returns")


@dataclass
class Options:
    """The tables of `hrm.Hierarchy`, by state, configuration and slot. States have spare room.

    Attributes:
        states: The number of each of the world's observations, by its key.
        configs: The number of each configuration.
        label_sets: Those met, in order. The edges that they take fill the slots in that order.
    """

    controller: Floats
    policies: Floats
    returns: Floats
    states: dict[Hashable, int] = field(default_factory=dict)
    configs: dict[Config, int] = field(default_factory=dict)
    label_sets: dict[Labels, None] = field(default_factory=dict)

    @classmethod
    def empty(cls, n_actions: int) -> "Options":
        """Return those of a learner that has seen nothing."""
        shape = 0, 0, 1, n_actions
        return cls(np.zeros(shape[:3]), np.zeros(shape), np.zeros(shape))

    def make_room(self, n_slots: int, initial_q: float) -> None:
        """Grow the tables to hold all states and configurations. New slots are empty."""
        had = self.controller.shape
        room = had[0] if len(self.states) <= had[0] else max(len(self.states), 2 * had[0])
        shape = room, len(self.configs), max(n_slots, had[2])
        if shape != had:
            more = [(0, new - old) for new, old in zip(shape, had, strict=True)]
            self.controller = np.pad(self.controller, more, constant_values=-np.inf)
            self.policies = np.pad(self.policies, [*more, (0, 0)], constant_values=initial_q)
            self.returns = np.pad(self.returns, [*more, (0, 0)])

    def greedy(self, states: list[int]) -> Floats:
        """Return the action values of the best option at each pair: (states, configs, actions).

        The controller has values only where options start, so the best is judged by `returns`.
        Switching to a better option at any step loses nothing once those have converged (the
        interruption theorem of Sutton, Precup and Singh 1999).
        """
        policies = self.policies[states]
        worth = np.take_along_axis(self.returns[states], policies.argmax(3)[..., None], 3)[..., 0]
        best = np.where(self.controller[states] > -np.inf, worth, -np.inf).argmax(2)
        return np.take_along_axis(policies, best[..., None, None], 2)[:, :, 0]
