"""A finite Markov decision process in compressed rows."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ruleward import _arguments
from ruleward._logic.labels import Labels
from ruleward._model import tabulating
from ruleward._model.outcomes import Events, Outcomes, Starts

if TYPE_CHECKING:
    import gymnasium

_REMEMBERED = 200_000

Drawn = tuple[int, float, bool, Labels]
_Row = tuple[list[float], list[Drawn]]


class Step(NamedTuple):
    """The result of `Model.step`."""

    next_state: int
    reward: float
    done: bool


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A finite world whose every outcome is known. Build one with `from_outcomes` or `from_arrays`.

    >>> model = Model.from_outcomes([[[(1.0, 1, 5.0, True)]], [[(1.0, 1, 0.0, True)]]])
    >>> model.step(model.reset(), 0)
    Step(next_state=1, reward=5.0, done=True)
    """

    _outcomes: Outcomes
    _events: Events
    _starts: Starts
    _rows: dict[int, dict[int, _Row]] = field(default_factory=dict, init=False)

    @classmethod
    def from_outcomes(cls, table: Any, start: Any = 0) -> "Model":
        """Build a model from ``table[s][a] = [(probability, next state, reward, ended), ...]``.

        `start` is a state, or the probability of each state as a sequence or a dict.
        """
        return cls(*tabulating.from_outcomes(table, start))

    @classmethod
    def from_arrays(cls, P: Any, R: Any, start: Any = 0) -> "Model":  # noqa: N803
        """Build a model that never ends from ``P[a][s][s']``, dense or sparse, and ``R[s][a]``."""
        return cls(*tabulating.from_arrays(P, R, start))

    @cached_property
    def n_states(self) -> int:
        """The number of states."""
        return (len(self._outcomes.offsets) - 1) // self.n_actions

    @cached_property
    def n_actions(self) -> int:
        """The number of actions."""
        return self._outcomes.n_actions

    def reset(self, rng: np.random.Generator | int | None = None) -> int:
        """Return a start state."""
        return int(self._starts.states[self._draw_start(_arguments.generator(rng, "rng"))])

    def step(self, state: int, action: int, rng: np.random.Generator | int | None = None) -> Step:
        """Return one outcome of taking `action` in `state`."""
        state = _arguments.integer("state", state, 0, self.n_states - 1)
        return Step(*self._draw(state, action, _arguments.generator(rng, "rng").random())[:3])

    def as_env(self) -> "gymnasium.Env[Any, Any]":
        """Return a Gymnasium environment whose observation is the state."""
        from ruleward._model.env import ModelEnv

        return ModelEnv(self)

    def _draw_start(self, rng: np.random.Generator) -> int:
        """Return a position among the starts."""
        if len(self._starts.states) == 1:
            return 0
        if self._starts.uniform:
            return int(rng.integers(len(self._starts.states)))
        return bisect_right(_thresholds(self._starts.probability.tolist()), rng.random())

    def _draw(self, state: int, action: Any, draw: float) -> Drawn:
        """Return the first outcome whose cumulative probability exceeds `draw`."""
        try:
            thresholds, results = self._rows[state][action]
        except (KeyError, TypeError):
            thresholds, results = self._row(state, action)
        return results[bisect_right(thresholds, draw)]

    def _row(self, state: int, action: Any) -> _Row:
        """Check an action, and remember its row as lists, which are quicker to draw from."""
        index = action.item() if isinstance(action, np.generic) else action
        index = int(index) if isinstance(index, bool) else index  # Whatever would match a key.
        index = _arguments.integer("action", index, 0, self.n_actions - 1)
        if len(self._rows) * self.n_actions >= _REMEMBERED:
            self._rows.clear()
        known = self._rows.setdefault(state, {})
        if index not in known:
            known[index] = self._read_row(state * self.n_actions + index)
        return known[index]

    def _read_row(self, row: int) -> _Row:
        outcomes, events = self._outcomes, self._events
        span = slice(outcomes.offsets[row], outcomes.offsets[row + 1])
        results = [
            (state, float(events.reward[event]), bool(events.ended[event]), events.labels(event))
            for state, event in zip(
                outcomes.successor[span].tolist(), outcomes.event[span], strict=True
            )
        ]
        return _thresholds(outcomes.probability[span].tolist()), results

    def __repr__(self) -> str:
        return f"<Model: {self.n_states} states, {self.n_actions} actions>"


def _thresholds(probabilities: Sequence[float]) -> list[float]:
    # The last outcome takes whatever rounding leaves over.
    return list(accumulate(probabilities[:-1]))
