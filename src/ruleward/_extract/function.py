"""Making a model from functions on the user's own states, by a breadth-first search."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._extract.objects.randomness import run_watched
from ruleward._limits import limits
from ruleward._mdp import tables
from ruleward._mdp.sparse import LabelledMDP
from ruleward._mdp.state_labels import with_state_labels
from ruleward._progress import progress_bar
from ruleward._spec.logic.labels import Labels, as_labels

_HIGHEST_ACTION = 2**31 - 1  # Actions are numbered in 32 bits.
_STATES_PER_REPORT = 1024
_OUTCOMES = "a list of (probability, next state, reward, ended)"


def from_function(start: Any, actions: Any, step: Any, labels: Any) -> LabelledMDP:
    """Return the model of all that `start` can reach. See `Model.from_function`."""
    if not callable(step):
        raise InputError(f"step must be a function of (state, action), not {step!r:.80}.")
    if labels is not None and not callable(labels):
        raise InputError(f"labels must be a function of the state, not {labels!r:.80}.")
    model, draws = run_watched(lambda: _Search(actions, step).model(start, labels))
    if draws:
        raise InputError(
            "One of the model's functions draws random numbers, so the model would hold one draw "
            "for ever. Let step list every outcome with its probability."
        )
    return model


class _Search:
    """Numbers states as they are met, and asks each one for its outcomes once."""

    def __init__(self, actions: Any, step: Callable[[Any, int], Any]) -> None:
        self._actions, self._step = actions, step
        self._count = None
        if not callable(actions):
            self._count = _arguments.integer("actions", actions, 1, _HIGHEST_ACTION)
        self._numbers: dict[Hashable, int] = {}
        # The states in which an agent acts, in the order met. Others only ever end an episode.
        self._acting: list[Hashable] = []
        self._queued: set[int] = set()

    def model(self, start: Any, labels: Callable[[Any], Any] | None) -> LabelledMDP:
        """Run the search."""
        starts, rows = self._starts(start), list[Any]()
        with progress_bar("Building the model", 1, "states") as show:
            for done, state in enumerate(self._acting):
                rows.extend(self._rows(state))
                if done % _STATES_PER_REPORT == 0:
                    show(done, len(self._acting))
        names = tuple(self._numbers)
        for final in set(range(len(names))) - self._queued:
            rows.extend((final, a, 1.0, final, 0.0, True) for a in range(self._count or 1))
        model = tables.from_rows(len(names), self._count, rows, starts, names)
        if labels is None:
            return model
        kinds: dict[Labels, int] = {}
        named = (as_labels(_listed("labels", labels, s), f"labels({s!r})") for s in names)
        kind = np.array([kinds.setdefault(each, len(kinds)) for each in named])
        return with_state_labels(model, kind, tuple(kinds))

    def _starts(self, start: Any) -> dict[int, float]:
        if not isinstance(start, Mapping) or isinstance(start, Hashable):
            return {self._number(start, "start", acting=True): 1.0}
        chances = {s: _arguments.fraction(f"start[{s!r}]", p) for s, p in start.items()}
        if abs((total := sum(chances.values())) - 1) > tables.SUM_TOLERANCE:
            raise InputError(f"The start probabilities sum to {total:.9g}, not 1.")
        return {self._number(s, "start", acting=True): p for s, p in chances.items() if p}

    def _number(self, state: Any, where: str, *, acting: bool) -> int:
        try:
            number = self._numbers.setdefault(state, len(self._numbers))
        except TypeError:
            raise InputError(
                f"{where}: the state {state!r:.200} is not hashable. Use a tuple for a list or an "
                "array, and a frozenset for a set."
            ) from None
        if number >= limits.explored_states:
            cause = f"The model has too many states, of which the latest is {state!r:.200}"
            raise limits.error("explored_states", cause, "Bound whatever grows in it")
        if acting and number not in self._queued:
            self._queued.add(number)
            self._acting.append(state)
        return number

    def _rows(self, state: Hashable) -> Iterator[tuple[int, int, tables.Chance, int, float, bool]]:
        """Yield a state's outcomes, as `tables.from_rows` takes them."""
        number, name = self._numbers[state], f"State {state!r}"
        for action in self._offered(state, name):
            where, outcomes = f"{name}, action {action}", _listed("step", self._step, state, action)
            if not isinstance(outcomes, list | tuple) or not outcomes:
                raise InputError(f"{where}: step must return {_OUTCOMES}, not {outcomes!r:.80}.")
            for outcome in outcomes:
                chance, after, reward, ended = tables.checked_outcome(outcome, where)
                possible = tables.as_pair(chance)[1] > 0
                # What cannot happen may lead outside the world, so its state is not looked at.
                reached = self._number(after, where, acting=not ended) if possible else number
                yield number, action, chance, reached, reward, ended

    def _offered(self, state: Hashable, name: str) -> Iterable[int]:
        if self._count:
            return range(self._count)
        listed = _listed("actions", self._actions, state)
        if not isinstance(listed, Iterable):
            raise InputError(f"{name}: actions must return the actions' indices, not {listed!r}.")
        offered = [_arguments.integer(f"{name}: an action", a, 0, _HIGHEST_ACTION) for a in listed]
        if not offered:
            raise InputError(
                f"{name} has no action. Give it one, or set ended on each outcome that reaches it."
            )
        if len(set(offered)) < len(offered):
            raise InputError(
                f"{name}: actions must return each index once, and no mask: {offered!r:.80}."
            )
        return sorted(offered)


def _listed(role: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, to the end if it is a generator. An error names the call."""
    try:
        result = function(*arguments)
        return list(result) if isinstance(result, Iterator) else result
    except Exception as error:
        call = f"{role}({', '.join(map(repr, arguments))})"
        raise InputError(f"{call} raised {error!r}.") from error
