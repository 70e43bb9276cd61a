"""Worlds that publish a table of their transitions, which their code may or may not follow."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from ruleward._arrays import Mask
from ruleward._errors import InputError, NotExactError
from ruleward._extract.checks.comparison import Comparison, MismatchError
from ruleward._extract.checks.fingerprint import contents_of, fingerprint
from ruleward._extract.checks.masks import MaskMismatchError, MaskTable
from ruleward._extract.checks.passed import Passed
from ruleward._extract.checks.replay import Replay
from ruleward._extract.checks.table_check import TableCheck, set_by_reset, wander_on
from ruleward._extract.checks.trials import may_step_freely
from ruleward._extract.gym.adapting import Env, Masks
from ruleward._extract.known_world import KnownWorld
from ruleward._extract.objects.borrowing import restoring
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.sparse import LabelledMDP


class _Findings(NamedTuple):
    """What the test of a table learns: where the world keeps its state, and the actions offered."""

    state_attributes: tuple[str, ...]
    available: Mask


_PASSED = Passed[_Findings]()


@dataclass(frozen=True, eq=False)
class PublishedTable(ModelSource):
    """A table over Discrete observations, which is trusted only once real steps have agreed.

    A kind of table gives its `title`, `recognises` and `table_of`. All the checks come from here.

    Attributes:
        state_attributes: The attributes of the real world in which it keeps its observation.
        title: What messages call the table, as in "its table P".
    """

    state_attributes: tuple[str, ...] = ()

    title: ClassVar[str] = "table"
    lacking_labels = "its table holds"

    @classmethod
    @abstractmethod
    def table_of(cls, env: Any, *, masked: bool) -> LabelledMDP:
        """Return the table, with states and actions counted from 0, or raise `InputError`.

        If `env` is `masked`, the table need not list the actions that it does not offer.
        """

    @classmethod
    def read(cls, env: Env, masks: Masks | None, *, rewards: bool) -> "PublishedTable":
        """Return the table, if it fits the world's spaces."""
        subject = f"the {cls.title} of {type(env).__name__}"
        try:
            model = cls.table_of(env, masked=masks is not None)
        except InputError as error:
            raise NotExactError(f"{subject} cannot be read. {error}".rstrip(".")) from None
        if model.uncertainty is not None:
            raise NotExactError(
                f"{subject} holds intervals, and an environment's own table needs a number for "
                "each probability. Give it to rw.Model.from_outcomes"
            )
        incomplete = np.flatnonzero(~model.available.all(axis=1))
        if masks is None and len(incomplete):
            raise NotExactError(
                f"{subject} lacks an action in state {model.name(incomplete[0])}, and the world "
                "has no action_masks()"
            )
        space = env.observation_space
        states_fit = isinstance(space, Discrete) and space.n == model.n_states
        # A table does not say in which order it numbers joint actions.
        actions = env.action_space
        actions_fit = isinstance(actions, Discrete) and actions.n == model.n_actions
        if not states_fit or not actions_fit:
            raise NotExactError(
                f"{subject} has {model.n_states} states and {model.n_actions} actions, but its "
                f"spaces are {space} and {env.action_space}"
            )
        return cls(env, KnownWorld(model))

    def tested(self, masks: Masks | None) -> "PublishedTable":
        """Refuse the table unless every reachable state and action has been tried, and agreed.

        Under a shield nothing is tried here: `test_under_shield` tries the actions that it allows.
        """
        if not may_step_freely():
            return self._without_steps(masks)
        key = fingerprint(self.env, masks, type(self), contents_of(self.world))
        findings = _PASSED.get(key)
        if findings is None:
            findings = self._test_in_full(masks)
            _PASSED.add(key, findings)
        assumed = (
            f"The {self.title} describes {type(self.env).__name__}: every reachable state and "
            "action was tried, and agreed with it."
        )
        found = replace(self, state_attributes=findings.state_attributes, assumes=(assumed,))
        if masks is None:
            return found
        return found.with_model(self.world.model.restricted(findings.available))

    def _test_in_full(self, masks: Masks | None) -> _Findings:
        check = TableCheck(self, masks)
        try:
            with restoring(self.env):
                untried = check.run()
        except MaskMismatchError as error:
            raise NotExactError(str(error)) from None
        except MismatchError as error:
            raise NotExactError(
                f"its {self.title} disagrees with its real steps: {error}. Make the table match "
                "step(), with all of the state in the observation"
            ) from None
        if untried:
            raise NotExactError(
                f"{untried:,} rows of its {self.title} could not be reached to check them. Keep "
                "the current state in an attribute, such as s, so that each can be tried"
            )
        return _Findings(tuple(check.state_attributes), check.masks.model().available)

    def _without_steps(self, masks: Masks | None) -> "PublishedTable":
        """Do what `tested` can do with no step. Masks that cannot be read come from the table."""
        assumed = (
            f"The {self.title} describes {type(self.env).__name__}. It agreed with whole episodes "
            "under the shield. Forbidden actions were never tried, so figures about them rest on "
            "the table alone."
        )
        with restoring(self.env):
            found = replace(self, state_attributes=set_by_reset(self.env), assumes=(assumed,))
            if not found.state_attributes:
                return found
            table = MaskTable(found, masks)
            try:
                table.read_everywhere()
            except MismatchError:  # The attributes may only mirror the state. Replay will tell.
                return found
        return found.with_model(table.model())

    def observe(self, state: int) -> Any:
        """Count from the first observation."""
        return int(state) + self._first_observation

    def locate(self, obs: Any) -> int:
        """Count from the first observation."""
        return int(obs) - self._first_observation

    @cached_property
    def _first_observation(self) -> int:
        return first_observation(self.env)

    def place(self, state: int) -> None:
        """Set the `state_attributes`."""
        vars(self.env).update(dict.fromkeys(self.state_attributes, self.observe(state)))

    def test_under_shield(self, replay: Replay, comparison: Comparison) -> None:
        """Try the rows that the shield allows, and test how often their outcomes came."""
        wander_on(replay, comparison)

    def blame(self, difference: object) -> str:
        """Name the table first, since under a shield it has not been tested by itself."""
        return (
            f"its {self.title} disagrees with its real steps, or a label, reward or cost function "
            f"depends on more than its arguments: {difference}. Make the table match step() and "
            "action_masks(), with all of the state in the observation"
        )


def first_observation(env: Env) -> int:
    """Return the observation of a table's state 0."""
    space = env.observation_space
    return int(space.start) if isinstance(space, Discrete) else 0
