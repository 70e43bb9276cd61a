"""The wrapper that adds the comparisons which hold to the labels."""

from collections.abc import Iterable
from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from ruleward._errors import InputError
from ruleward._extract.gym.adapting import (
    Env,
    check_order,
    innermost,
    is_built_in,
    wrappers_of,
)
from ruleward._extract.gym.conventions import reset_env, step_env
from ruleward._extract.gym.labelled import changes_nothing, labeller_of
from ruleward._extract.gym.quantities import (
    FLOATS,
    MissingNameError,
    Scope,
    Variables,
    checked_variables,
)
from ruleward._extract.gym.specs import Layer
from ruleward._mdp.model_env import ModelEnv, plain_seed
from ruleward._spec.logic.arithmetic import evaluator
from ruleward._spec.logic.comparisons import RELATIONS, Comparison, parse_comparison
from ruleward._spec.logic.labels import NO_LABELS, NO_STEP_YET, Labels, as_labels, unknown


class Comparer:
    """Works out comparisons. It has no state, and so nothing to save or restore.

    Attributes:
        comparisons: The comparisons.
        names: Their names, as label sets hold them.
        scope: Where the names in them are looked up.
        from_info: Those names that are looked for in `info`.
        functions: The user's functions that the others call.
    """

    __slots__ = ("_tests", "comparisons", "from_info", "functions", "names", "scope")

    def __init__(self, comparisons: Iterable[Comparison], scope: Scope) -> None:
        self.comparisons = tuple(comparisons)
        self.names = frozenset(each.text for each in self.comparisons)
        self.scope = scope
        named = {quantity.name for each in self.comparisons for quantity in each.quantities}
        self.from_info = tuple(sorted(name for name in named if not scope.has(name)))
        self.functions = scope.functions(named)
        self._tests = tuple(
            (
                each.text,
                evaluator(each.left, scope.reader),
                RELATIONS[each.relation],
                evaluator(each.right, scope.reader),
            )
            for each in self.comparisons
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Comparer, (self.comparisons, self.scope)  # Closures cannot be pickled or copied.

    def truths(self, obs: Any, info: Any) -> dict[str, Any]:
        """Return whether each comparison holds. On symbols, it gives symbols and never branches."""
        truths = {}
        for name, left, relation, right in self._tests:
            one = left(obs, info)
            other = right(obs, info)
            if _is_nan(one) or _is_nan(other):
                raise _undefined(name, obs)
            truths[name] = relation(one, other)
        return truths

    def undefined(self, obs: Any, info: Any) -> Any:
        """Return whether any side is NaN, for symbols, on which `truths` cannot refuse that."""
        found = False
        for _, left, _, right in self._tests:
            for value in (left(obs, info), right(obs, info)):
                found = (value != value) | found
        return found

    def holding(self, obs: Any, info: Any) -> Labels:
        """Return the names of the comparisons that hold."""
        held = []
        for name, left, relation, right in self._tests:
            one = left(obs, info)
            other = right(obs, info)
            if one != one or other != other:
                raise _undefined(name, obs)
            if relation(one, other):
                held.append(name)
        return frozenset(held)

    def holding_at_start(self, obs: Any, info: Any) -> Labels:
        """Return `holding`, with a mark for each comparison that only steps have the `info` for."""
        try:
            return self.holding(obs, info)
        except MissingNameError:
            missing = set(self.from_info) - set(info)
        known = []
        marks = []
        for comparison in self.comparisons:
            if any(quantity.name in missing for quantity in comparison.quantities):
                marks.append(unknown(comparison))
            else:
                known.append(comparison)
        return Comparer(known, self.scope).holding(obs, info).union(marks)


def _is_nan(value: Any) -> bool:
    return type(value) in FLOATS and bool(value != value)


def _undefined(name: str, obs: Any) -> InputError:
    return InputError(
        f"{name!r} is neither true nor false: a side is NaN, where the observation is {obs!r:.80}."
    )


class Compared(Layer, RecordConstructorArgs):
    """Adds the comparisons that hold to ``info["labels"]``, at reset and after each step.

    Args:
        env: A world, with any labels of its own.
        comparisons: The text of each comparison.
        variables: As `make_env` takes them.
        needs_labels: Whether the world's own labels are read too, so that it must report some.

    Attributes:
        comparer: What works the comparisons out.
        labels_steps: Whether the labels inside come from a function of steps, not of states.
    """

    ruleward_layer = "comparisons"

    def __init__(
        self,
        env: Env,
        comparisons: Iterable[str],
        variables: Variables,
        needs_labels: bool = False,
    ) -> None:
        parsed = sorted(set(map(parse_comparison, comparisons)))
        self.variables = checked_variables(variables)
        RecordConstructorArgs.__init__(
            self,
            comparisons=[each.text for each in parsed],
            variables=self.variables,
            needs_labels=needs_labels,
            _disable_deepcopy=True,
        )
        gymnasium.Wrapper.__init__(self, env)
        check_order(env, "cost")
        self.needs_labels = needs_labels
        self.comparer = Comparer(parsed, scope_of(env, self.variables))
        labeller = labeller_of(env)
        self.labels_steps = labeller is not None and not labeller.of_states
        if self.comparer.from_info and is_built_in(env):  # Its info holds only labels.
            raise self.comparer.scope.nowhere(self.comparer.from_info[0], {})

    def truths(self, obs: Any, info: Any) -> dict[str, Any]:
        """Return whether each comparison holds, by its name. `obs` and `info` may hold symbols."""
        return self.comparer.truths(obs, info)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`, and compare its first observation."""
        obs, info = reset_env(self.env, seed=plain_seed(seed), options=options)
        info = info or {}
        labels = self.comparer.holding_at_start(obs, info)
        return obs, {**info, "labels": labels | self.own_at_start(info.get("labels"))}

    def own_at_start(self, labels: object) -> Labels:
        """Return the world's own `labels` of a start, or a mark if it labels only steps."""
        if self.labels_steps or (labels is None and self.needs_labels):
            return frozenset([NO_STEP_YET])
        return self._own(labels)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take `action`, and compare the observation that follows."""
        obs, reward, terminated, truncated, info = step_env(self.env, action)
        labels = self.comparer.holding(obs, info)
        if self.needs_labels or "labels" in info:
            labels |= self._own(info.get("labels"))
        return obs, reward, terminated, truncated, {**info, "labels": labels}

    def _own(self, labels: object) -> Labels:
        """Return the world's own labels. One that is spelt like a comparison has no say in it."""
        if labels is None:
            if self.needs_labels:
                raise InputError('This world puts no "labels" into info. Give it a label_fn.')
            return NO_LABELS
        if type(labels) is not frozenset:
            labels = as_labels(labels, 'info["labels"]')
        return labels - self.comparer.names


def scope_of(env: Env, variables: Variables) -> Scope:
    """Return where names are looked up in a world that has no task or rules yet."""
    world = innermost(env)
    shows_state = all(
        changes_nothing(each) or getattr(each, "ruleward_layer", "") == "model"
        for each in wrappers_of(env)
    )
    if shows_state and isinstance(world, ModelEnv):
        return Scope(env.observation_space, variables, world)
    return Scope(env.observation_space, variables, None)


def compared_in(env: Env) -> list[Compared]:
    """Return the wrappers whose comparisons are among the labels of `env`, outermost first."""
    found = []
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, Compared):
            found.append(wrapper)
        elif vars(wrapper).get("labeller"):  # It replaces all the labels inside it.
            break
    return found


def labels_start(env: Env) -> bool:
    """Return whether the labels of a reset say anything, so that rules are to read them."""
    labeller = labeller_of(env)
    return labeller is None or labeller.of_states or bool(compared_in(env))


def variable_functions(env: Env) -> list[Any]:
    """Return the user's functions that the comparisons of `env` call."""
    return [function for each in compared_in(env) for function in each.comparer.functions]


def compared_names(env: Env) -> Labels:
    """Return the comparisons that `env` works out."""
    return NO_LABELS.union(*(each.comparer.names for each in compared_in(env)))


def variables_of(env: Env) -> dict[str, Any]:
    """Return the `variables` that were last given for the world in `env`."""
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, Compared):
            return wrapper.variables
        if not changes_nothing(wrapper) and not hasattr(wrapper, "ruleward_layer"):
            break  # The observation may be another from here on.
    return {}
