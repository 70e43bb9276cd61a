"""The running state of the memories in a real episode."""

from typing import Any

from ruleward._envs.layout import Layout, layout_for
from ruleward._restorable import Restorable
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.memories.counterfactual import Alternatives
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.specification import Specification, Transition


class Tracker(Restorable):
    """What a wrapper follows, and how far it has got. The wrapper writes it, and others read it.

    Attributes:
        spec: The memories.
        layout: How they are shown beside the world's observation.
        alternatives: The configurations that counterfactual rows are made for, if any.
        inner: The tracker of the first memories, if a wrapper inside has already followed them.
        config: The memories' states now.
        previous_config: Their states before the latest step.
        world_obs: The world's own observation now.
        unsafe_steps: On how many of the episode's steps, and its reset, a rule was violated.
        broken_rules: The rules that were violated on those steps.
        world_step: The fields of `transition` as a plain tuple, which is much quicker to make.
        called: What the user's reward function returned on that step, if one was called.
    """

    def __init__(
        self,
        spec: Specification,
        layout: Layout,
        alternatives: Alternatives | None = None,
        inner: "Tracker | None" = None,
    ) -> None:
        self.spec = spec
        self.layout = layout
        self.alternatives = alternatives
        self.inner = inner
        self.config = self.previous_config = spec.start(None)
        self.world_obs: Any = None
        self.unsafe_steps = 0.0
        self.broken_rules = frozenset[Memory]()
        self.world_step: tuple[Any, ...] = None, None, None, 0.0, False, NO_LABELS
        self.called: float | None = None

    def adding(self, spec: Specification, obs_type: str | None, limit: int | None) -> "Tracker":
        """Return the tracker of a wrapper outside, whose `spec` has more memories."""
        layout = self.layout
        layout = layout_for(obs_type or layout.obs_type, layout.world_space, spec, limit)
        return Tracker(spec, layout, self.alternatives, self)

    def begin(self, obs: Any, labels: Labels | None, drawn: int) -> None:
        """Start an episode. Where there is a tracker inside, its start holds, and not `obs`."""
        self.config = self.spec.start(labels, drawn)
        self.world_obs = obs
        if self.inner is not None:
            self.config = self.inner.config + self.config[len(self.inner.config) :]
            self.world_obs = self.inner.world_obs
        self.unsafe_steps = 0.0
        self.broken_rules = frozenset()

    @property
    def own_memories(self) -> tuple[Memory, ...]:
        """The memories that no wrapper inside follows."""
        if self.inner is None:
            return self.spec.memories
        return self.spec.memories[len(self.inner.spec.memories) :]

    @property
    def transition(self) -> Transition:
        """The world's latest step."""
        return Transition._make(self.world_step)

    @property
    def succeeded(self) -> bool:
        """Whether the episode has completed its task."""
        return self.spec.succeeded(self.config)

    @property
    def ever_violated(self) -> bool:
        """Whether a rule has been violated in this episode. Only the rules' own tracker counts."""
        return self.unsafe_steps > 0 or (self.inner is not None and self.inner.ever_violated)

    def has_broken(self, rule: Memory) -> bool:
        """Return whether that one rule has been violated in this episode."""
        return rule in self.broken_rules or (self.inner is not None and self.inner.has_broken(rule))

    @property
    def violated(self) -> bool:
        """Whether a rule is violated at this step."""
        return bool(self.spec.violated_rules(self.config))
