"""A saved shield as a Gymnasium wrapper. It is made of the wrappers that `make_env` uses."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ruleward._envs.layout import layout_for
from ruleward._envs.shielding import Shielding
from ruleward._envs.standalone.fixed_table import FixedTable
from ruleward._envs.standalone.other_world import as_watched, own_states
from ruleward._envs.standalone.saved_labels import SavedLabels
from ruleward._envs.standalone.saved_model import SavedModel
from ruleward._envs.standalone.shield_file import Parts
from ruleward._envs.standalone.step_watch import StepWatch
from ruleward._envs.tracker import Tracker
from ruleward._envs.tracking import Tracking
from ruleward._errors import InputError, NotExactError
from ruleward._extract.checks.comparison import RESET, Comparison
from ruleward._extract.gym.adapting import (
    Env,
    Masks,
    World,
    as_env,
    check_order,
    time_limit,
    wrappers_of,
)
from ruleward._extract.gym.costs import cost_of
from ruleward._extract.gym.specs import TimeLimit
from ruleward._extract.sources.model_source import ModelSource
from ruleward._product.shield_table import ShieldTable
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.specification import Specification, Transition


class FixedShield(Shielding):
    """What `StandaloneShield.wrap` gives: a world under a shield that was made elsewhere.

    Attributes:
        risk: The shield's promise, which holds in the worlds of its own model.
    """

    def __init__(self, world: World, parts: Parts) -> None:
        env = as_env(world)
        _check_fits(env, parts)
        self.risk = parts.risk
        self.risk_by_rule = dict(parts.risk_by_rule)
        self._model = model = parts.model
        assert isinstance(parts.table, FixedTable)
        self._saved_table = parts.table
        limit = parts.time_limit
        if limit is not None and (time_limit(env) or limit + 1) > limit:
            env = TimeLimit(env, limit)
        self._labels = SavedLabels(env, model)
        self._step_watch = StepWatch(model, parts.table)

        spec = replace(parts.table.spec, cost=cost_of(env))
        inner = spec.without_hidden.without_shield_state
        tracker = Tracker(inner, layout_for(parts.obs_type, model.space, inner, limit))
        source = _SavedSource(env, model.world, model=model, watch=self._step_watch)
        table = replace(parts.table, spec=spec)
        super().__init__(_SavedMemories(self._labels, tracker), tracker, table, source)

    def _check_guarded(self) -> None:
        # A trial goes on, so that the step is compared with the world's own model. The next raises.
        if self._step_watch.counting:
            self._step_watch.check_guarded(self._model.locate(self._tracker.world_obs))

    def as_watched(self, source: ModelSource) -> ModelSource:
        """Return the model of the world inside, as it is under this shield."""
        return as_watched(source, self._model, self._labels, self._saved_table)

    def table_in(self, source: ModelSource) -> ShieldTable:
        """Return the table by the states of that model."""
        assert isinstance(self.shield_table, FixedTable)
        states = own_states(self._model, source)
        return replace(self.shield_table, world=source.world, own_states=states)

    def ruleward_begin_trial(self) -> None:
        """Stop counting, since a trial tests the world's own model and not the shield's."""
        self._step_watch.counting = False


def fixed_shield_in(env: Env) -> FixedShield | None:
    """Return the saved shield among the wrappers of `env`, if there is one."""
    return next((each for each in wrappers_of(env) if isinstance(each, FixedShield)), None)


def _check_fits(env: Env, parts: Parts) -> None:
    try:
        check_order(env, "task")
    except InputError:
        raise InputError(
            "wrap takes the world alone, and this one already has a task, rules, a clock or a "
            "shield. The saved shield brings its own."
        ) from None
    for name, own, other in (
        ("observations", parts.model.space, env.observation_space),
        ("actions", parts.model.actions.space, env.action_space),
    ):
        if own != other:
            raise InputError(
                f"This shield was made for the {name} {own!s:.120}, and this world has "
                f"{other!s:.120}."
            )
    if parts.table.spec.reward_functions:
        raise InputError(
            "wrap cannot pay this task's rewards, since a saved shield holds none of your "
            "functions. Step it by hand, with reset, filter and observe."
        )


class _SavedMemories(Tracking):
    """The task, the rules and the clock, in one wrapper."""

    ruleward_layer = "rules"

    def __init__(self, env: SavedLabels, tracker: Tracker) -> None:
        super().__init__(env, tracker)
        self._reads_start = True  # `SavedLabels` labels a start only if the rules are to read it.


@dataclass(frozen=True, eq=False, kw_only=True)
class _SavedSource(ModelSource):
    """Ties the saved model to real steps. It is never read from a world, or put back into one."""

    model: SavedModel
    watch: StepWatch

    @classmethod
    def recognises(cls, env: Env) -> bool:
        return False

    @classmethod
    def read(cls, env: Any, masks: Masks | None, *, rewards: bool) -> NoReturn:
        raise NotExactError("a saved shield's model is not that of the world which it wraps")

    def tested(self, masks: Masks | None) -> ModelSource:
        return self

    def observe(self, state: int) -> Any:
        return self.model.observation(state)

    def locate(self, obs: Any) -> int:
        return self.model.locate(obs)

    def place(self, state: int) -> None:
        return

    def comparison(self, *, rewards: bool, paying: Specification | None = None) -> Comparison:
        return _SavedComparison(self)

    def forget_steps(self) -> None:
        self.watch.forget()


class _SavedComparison(Comparison):
    """Hands each step to the watch, which tests the frequencies as it goes. It counts nothing."""

    def __init__(self, source: _SavedSource) -> None:
        super().__init__(source, rewards=False)
        self._watch = source.watch

    def start(self, obs: object, labels: Labels | None) -> None:
        self._watch.see(RESET, obs, labels, None)

    def step(self, step: Transition) -> None:
        pair = self.source.locate(step.obs), self.source.actions.index(step.action)
        self._watch.check_guarded(pair[0])
        self._watch.see(pair, step.next_obs, step.labels, step.terminated)
