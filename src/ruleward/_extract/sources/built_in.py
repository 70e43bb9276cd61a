"""Worlds that step by drawing from their model: ours, a user's `Model`, and model files."""

from dataclasses import dataclass
from typing import Any

from ruleward._errors import NotExactError
from ruleward._extract.checks.masks import MaskTable
from ruleward._extract.gym.adapting import Env, Masks, behaves_as, foreign_masks
from ruleward._extract.known_world import KnownWorld
from ruleward._extract.objects.borrowing import restoring
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.model_env import ModelEnv
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.logic.labels import Labels


@dataclass(frozen=True, eq=False)
class BuiltIn(ModelSource):
    """The arrays of a `ModelEnv`. They are right by construction, so nothing is assumed."""

    env: ModelEnv

    draws_from_model = True

    @classmethod
    def recognises(cls, env: Env) -> bool:
        """Return whether `env` is a `ModelEnv`."""
        return isinstance(env, ModelEnv)

    @classmethod
    def read(cls, env: ModelEnv, masks: Masks | None, *, rewards: bool) -> "BuiltIn":
        """Return its arrays, unless a subclass may step by something else."""
        if not behaves_as(env, ModelEnv):
            raise NotExactError(
                f"{type(env).__name__} overrides step or reset, so its model may not hold"
            )
        return cls(env, KnownWorld(env.labelled_mdp, labelled=True))

    @classmethod
    def propositions(cls, env: ModelEnv) -> Labels:
        """Return the labels that it declares."""
        return env.propositions

    def tested(self, masks: Masks | None) -> "BuiltIn":
        """Read the masks, if they are a user's."""
        masks = foreign_masks(masks, self.env)
        if masks is None:
            return self
        table = MaskTable(self, masks)
        with restoring(self.env):
            self.env.reset()
            table.read_everywhere()
        return self.with_model(table.model())

    def observe(self, state: int) -> Any:
        """Ask the world."""
        return self.env.observation_of(state)

    @property
    def shows_numbers(self) -> bool:
        """Whether the world has left that as it is in `ModelEnv`."""
        return getattr(self.env.observation_of, "__func__", None) is ModelEnv.observation_of

    def locate(self, obs: Any) -> int:
        """Ask the world."""
        return self.env.state_shown_by(obs)

    @property
    def names_states(self) -> bool:
        """Whether its states have names or variables."""
        return super().names_states or self.env.file_states is not None

    def user_state(self, state: int) -> Any:
        """Return a state in the user's terms, which in a model file are its variables."""
        if self.env.file_states is None:
            return super().user_state(state)
        return self.env.file_states[state]

    def place(self, state: int) -> None:
        """Set the world's state."""
        self.env.s = state

    def live_model(self) -> LabelledMDP:
        """Return the world's arrays, which change only between episodes."""
        return self.env.labelled_mdp
