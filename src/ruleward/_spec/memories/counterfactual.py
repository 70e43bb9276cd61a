"""Which other configurations a step of the world is replayed from (Toro Icarte et al. 2022)."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

from ruleward._errors import InputError
from ruleward._limits import limits
from ruleward._spec.machines.building import counter_values
from ruleward._spec.machines.edges import Counters, NegativeCounterError
from ruleward._spec.machines.signals import with_option
from ruleward._spec.memories.specification import Config, Move, Specification, Transition

Counterfactual = bool | Sequence[Sequence[int]]


def checked_setting(setting: object) -> bool | list[Counters]:
    """Return a `counterfactual` argument as a bool or as a list of distinct counter tuples."""
    if isinstance(setting, bool):
        return setting
    if isinstance(setting, str) or not isinstance(setting, Iterable):
        raise InputError(
            f"counterfactual must be True, False or a list of counter tuples, not {setting!r}."
        )
    listed = [counter_values("a counterfactual entry", each) for each in setting]
    if not listed:
        raise InputError("counterfactual lists no counter values. Pass True or False instead.")
    return list(dict.fromkeys(listed))


def steerings(
    spec: Specification, step: Transition, actions: Sequence[int]
) -> Iterator[Transition]:
    """Yield a step of the world with each option that the agent could have chosen.

    `actions` lists the actions in the order of their indices.
    """
    if spec.n_options == 1:
        yield step
        return
    n_own = len(actions) // spec.n_options
    own = actions.index(int(step.action)) % n_own
    for option in range(spec.n_options):
        action = actions[own + n_own * option]
        yield step._replace(action=action, labels=with_option(step.labels, option))


class Alternatives:
    """Every state of the task, with the counter values listed, or else with those met so far."""

    def __init__(
        self, spec: Specification, setting: Counterfactual, met: Iterable[Counters] = ()
    ) -> None:
        if spec.task is None:
            raise InputError("Counterfactual learning needs a task, and this environment has none.")
        self._states = range(len(spec.task.machine.states))
        self._listed = not isinstance(setting, bool)
        width = len(spec.task.machine.counters)
        if isinstance(setting, bool):
            given: Iterable[Sequence[int]] = [each for each in met if len(each) == width]
        else:
            given = setting
        self.counters: dict[Counters, None] = dict.fromkeys(map(tuple, given))
        for each in self.counters:
            if len(each) != width:
                raise InputError(f"counterfactual lists {each}, but the task has {width} counters.")

    def meet(self, counters: Counters) -> bool:
        """Note the counters of a real configuration; return whether that added alternatives."""
        if self._listed or counters in self.counters:
            return False
        if len(self.counters) >= limits.counterfactual_counters:
            warnings.warn(
                f"Counterfactual updates cover the first {len(self.counters):,} counter values met "
                "and no more. Pass a list, or raise rw.limits.counterfactual_counters.",
                stacklevel=1,
            )
            self._listed = True
            return False
        self.counters[counters] = None
        return True

    def beside(self, spec: Specification, real: Config) -> list[Config]:
        """Return the configurations to replay from. Only the task's part differs from `real`."""
        assert spec.task is not None
        return [
            spec.replacing(real, spec.task, (state, *counters))
            for counters in self.counters
            for state in self._states
        ]

    def replay(
        self, spec: Specification, real: Config, step: Transition
    ) -> Iterator[tuple[Config, Move, float]]:
        """Yield each configuration other than `real`, with its move and reward on `step`."""
        self.meet(spec.counters(real))
        for config in self.beside(spec, real):
            if config != real:
                try:
                    move = spec.advance(config, step.labels)
                except NegativeCounterError:
                    continue
                yield config, move, spec.reward(move, step)
