"""Checking a model against real steps of the world that it claims to describe."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ruleward._envs.adapting import Env, innermost
from ruleward._errors import NotExactError
from ruleward._model.model import Model

Seen = tuple[Any, ...]

_EPISODE = 400
_PLACINGS = 20
_TRIALS = 100
_FALSE_ALARM = 1e-10


class Probe:
    """Walks a world, and refuses as soon as a real step contradicts the model.

    Args:
        world: The world, in no wrappers but those that change nothing.
        model: What it is believed to do.
        locate: Gives the state that an observation shows.
        expected: Gives what an event of the model predicts beyond its reward and end.
        observed: Gives the same from the real ``(obs, action, next_obs, reward, info)``.
    """

    def __init__(
        self,
        world: Env,
        model: Model,
        locate: Callable[[Any], int],
        expected: Callable[[int], Seen],
        observed: Callable[..., Seen],
    ) -> None:
        self._world, self._model, self._locate = world, model, locate
        self._expected, self._observed = expected, observed
        self._rng = random.Random(0)
        self.holders: list[str] = []  # The attributes that have always equalled the state.
        self._predicted: dict[int, dict[Seen, float]] = {}
        self._counts: dict[int, Counter[Seen]] = defaultdict(Counter)
        self._tries: dict[int, list[int]] = {}
        starts = model._starts
        self._predicted[-1] = {
            (s,): p
            for s, p in zip(starts.states.tolist(), starts.probability.tolist(), strict=True)
        }

    def walk(self, steps: int) -> None:
        """Play whole episodes, preferring the actions tried least."""
        while steps > 0:
            steps -= self._episode(_EPISODE, lambda row: 0.0)

    def linger(self, steps: int) -> None:
        """Play episodes that keep away from their end, since a world may hide a clock."""
        while steps > 0:
            steps -= self._episode(steps, self._chance_of_end)

    def _episode(self, longest: int, dislike: Callable[[int], float]) -> int:
        """Play one episode, taking only actions of the least `dislike`; return its length."""
        obs, n_actions = self._reset(), self._model.n_actions
        if not self._tries:
            self.holders = list(vars(self._world))
        for step in range(longest):
            state = self._locate(obs)
            self.holders = [n for n in self.holders if _is(vars(self._world).get(n), state)]
            tries = self._tries.setdefault(state, [0] * n_actions)
            scores = [
                (dislike(state * n_actions + action), count + 2 * self._rng.random())
                for action, count in enumerate(tries)
            ]
            action = scores.index(min(scores))
            tries[action] += 1
            obs, ended = self._step(obs, action)
            if ended:
                return step + 1
        return longest

    def _chance_of_end(self, row: int) -> float:
        return sum(chance for seen, chance in self._prediction(row).items() if seen[2])

    def can_place(self) -> bool:
        """Return whether setting the `holders` moves the world, going by rows already walked.

        They may only mirror a state that is kept elsewhere, say as a row and a column.
        """
        if len(self._tries) < 2:  # With one state seen, any constant could pass for it.
            self.holders = [name for name in self.holders if name == "s"]
        if not self.holders:
            return False
        misses = 0
        for row in self._rng.choices([row for row in self._counts if row >= 0], k=_TRIALS):
            self._world.reset()
            misses += self._take(*self._enter(row))[1] not in self._prediction(row)
        return misses < _TRIALS // 4

    def place(self, rows: list[int]) -> None:
        """Try each row once, putting the world into its state through the `holders`."""
        for count, row in enumerate(rows):
            if count % _PLACINGS == 0:
                self._reset()
            if self._step(*self._enter(row))[1]:
                self._reset()

    def _enter(self, row: int) -> tuple[int, int]:
        state, action = divmod(row, self._model.n_actions)
        vars(self._world).update(dict.fromkeys(self.holders, state))
        return state, action

    def untried(self, rows: list[int]) -> int:
        """Return how many of `rows` have not been tried."""
        return sum(row not in self._counts for row in rows)

    def _reset(self) -> Any:
        obs, _ = self._world.reset()
        self._note(-1, (self._locate(obs),))
        return obs

    def _step(self, obs: Any, action: int) -> tuple[Any, bool]:
        next_obs, seen, ended = self._take(obs, action)
        self._note(self._locate(obs) * self._model.n_actions + action, seen)
        return next_obs, ended

    def _take(self, obs: Any, action: int) -> tuple[Any, Seen, bool]:
        next_obs, reward, terminated, truncated, info = self._world.step(action)
        if truncated and self._world is innermost(self._world):
            raise NotExactError(
                "the world cuts episodes short by itself, which its table does not show"
            )
        extra = self._observed(obs, action, next_obs, reward, info)
        seen = (self._locate(next_obs), _rounded(reward), bool(terminated), *extra)
        return next_obs, seen, bool(terminated or truncated)

    def _prediction(self, row: int) -> dict[Seen, float]:
        if row not in self._predicted:
            self._predicted[row] = self._predict(row)
        return self._predicted[row]

    def _note(self, row: int, seen: Seen) -> None:
        if seen not in self._prediction(row):
            raise NotExactError(
                f"{self._name(row)} really gave {_show(seen)}, where the table has only "
                f"{', '.join(map(_show, list(self._predicted[row])[:5]))}"
            )
        self._counts[row][seen] += 1

    def _predict(self, row: int) -> dict[Seen, float]:
        outcomes, events = self._model._outcomes, self._model._events
        chances: dict[Seen, float] = {}
        for at in range(outcomes.offsets[row], outcomes.offsets[row + 1]):
            event = outcomes.event[at]
            plain = (
                int(outcomes.successor[at]),
                _rounded(events.reward[event]),
                bool(events.ended[event]),
            )
            seen = (*plain, *self._expected(event))
            chances[seen] = chances.get(seen, 0.0) + float(outcomes.probability[at])
        return chances

    def check_frequencies(self) -> None:
        """Refuse if outcomes came at the wrong rates, in one row or in all rows with like odds."""
        pooled: dict[tuple[float, int], list[int]] = {}
        for row, counts in self._counts.items():
            total = counts.total()
            for place, (seen, chance) in enumerate(self._predicted[row].items()):
                _check_rate(f"{self._name(row)} gave {_show(seen)}", counts[seen], total, chance)
                for pool in (place, -1):
                    tally = pooled.setdefault((round(chance, 9), pool), [0, 0])
                    tally[0], tally[1] = tally[0] + counts[seen], tally[1] + total
        for (chance, _), (hits, total) in pooled.items():
            _check_rate("outcomes of one probability came", hits, total, chance)

    def _name(self, row: int) -> str:
        return (
            "reset"
            if row < 0
            else "state {}, action {}".format(*divmod(row, self._model.n_actions))
        )


def _is(value: object, state: int) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and value == state


def _rounded(reward: Any) -> float:
    # Single precision, since a world may hold its table in one precision and pay in the other.
    return float(np.float32(reward))


def _show(seen: Seen) -> str:
    names = ("state", "reward", "ended", "labels", "payments")
    parts = (sorted(part) if isinstance(part, frozenset) else part for part in seen)
    return "(" + ", ".join(f"{name} {part}" for name, part in zip(names, parts, strict=False)) + ")"


def _check_rate(what: str, hits: int, total: int, chance: float) -> None:
    """Refuse a rate that Chernoff's bound makes all but impossible."""
    pairs = ((hits, chance), (total - hits, 1 - chance))
    surprise = sum(n * math.log(n / total / max(p, 1e-9)) for n, p in pairs if n)
    if surprise > -math.log(_FALSE_ALARM):
        raise NotExactError(f"{what} {hits} times in {total}, where the table says {chance:.4g}")
