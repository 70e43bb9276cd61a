"""``info["episode"]``, where the wrapper that writes it lies beneath the task or the rules.

Stable-Baselines3's `make_vec_env` puts its `Monitor` there. That sees neither the agent's reward
nor an end that a task, a rule or a time limit outside it makes, and `evaluate_policy` waits for its
report and believes it. So the wrappers outside write the report again.
"""

import time
from itertools import takewhile
from typing import Any

from gymnasium.wrappers import RecordEpisodeStatistics

from ruleward._errors import InputError
from ruleward._extract.gym.adapting import (
    Env,
    is_recorder,
    is_renderer,
    own_time_limit,
    wrappers_of,
)
from ruleward._restorable import Restorable
from ruleward._spec.memories.memory import Role
from ruleward._spec.memories.specification import Specification


class _Diverted:
    """Stands in for the writer of a Monitor's file, and leaves the rows to `author`."""

    def __init__(self, writer: Any, author: "EpisodeStatistics") -> None:
        self.writer: Any = writer.writer if isinstance(writer, _Diverted) else writer
        self.author = author

    def write_row(self, row: dict[str, Any]) -> None:
        """Drop the Monitor's own row, which is of the world alone."""

    def close(self) -> None:
        self.writer.close()


class EpisodeStatistics(Restorable):
    """Totals the agent's rewards, in the place of `recorder`."""

    def __init__(self, recorder: Any) -> None:
        self._recorder = recorder
        if writer := getattr(recorder, "results_writer", None):
            recorder.results_writer = _Diverted(writer, self)  # The outermost wrapper comes last.
        self.start()

    def start(self) -> None:
        """Begin an episode."""
        self._total = 0.0
        self._length = 0
        self._start = time.perf_counter()

    def step(self, reward: float, info: dict[str, Any], *, over: bool) -> None:
        """Count a step. If the episode is `over`, put its statistics into `info`."""
        self._total += reward
        self._length += 1
        if over:
            own = {"r": self._total, "l": self._length, "t": round(self._seconds(), 6)}
            info["episode"] = {**info.get("episode", {}), **own}
            self._write(info)

    def _write(self, info: dict[str, Any]) -> None:
        file = getattr(self._recorder, "results_writer", None)
        if isinstance(file, _Diverted) and file.author is self:
            asked = {key: info[key] for key in self._recorder.info_keywords}
            file.writer.write_row(asked | self._recorder.current_reset_info | info["episode"])

    def _seconds(self) -> float:
        """Gymnasium times each episode, and Stable-Baselines3 the whole of training."""
        if isinstance(self._recorder, RecordEpisodeStatistics):
            return time.perf_counter() - self._start
        return time.time() - float(self._recorder.t_start)


def statistics_for(env: Env, spec: Specification) -> EpisodeStatistics | None:
    """Return what corrects a recorder in `env` once `spec` is put round it, if one is wrong.

    Rules that only watch leave it right. It may then be meant to report, say, unclipped rewards.
    """
    recorder = _recorder_in(env)
    changes = spec.having(Role.PAYS) or spec.having(Role.ENDS) or spec.penalty
    if recorder is None or not (changes or _is_cut_short(env, recorder)):
        return None
    return EpisodeStatistics(recorder)


def refuse_if_cut_short(env: Env) -> None:
    """Refuse a recorder beneath a time limit, in an `env` with no wrapper to correct it."""
    if (recorder := _recorder_in(env)) is not None and _is_cut_short(env, recorder):
        raise InputError(
            f"A {type(recorder).__name__} lies beneath max_steps, so it would miss the episodes "
            "that the limit ends. Put it outside: give make_vec_env a function that returns "
            "rw.make_env(...), and no wrapper_class."
        )


def _recorder_in(env: Env) -> Env | None:
    """Return the outermost wrapper that writes ``info["episode"]``. Gymnasium's may use any key."""
    recorders = (each for each in wrappers_of(env) if is_recorder(each) and not is_renderer(each))
    return next((r for r in recorders if getattr(r, "_stats_key", "episode") == "episode"), None)


def _is_cut_short(env: Env, recorder: Env) -> bool:
    outside = takewhile(lambda each: each is not recorder, wrappers_of(env))
    return any(map(own_time_limit, outside))
