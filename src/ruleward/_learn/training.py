"""Choosing the path, and driving it in short stretches."""

import math
import time
from contextlib import suppress

from ruleward._envs.problem import Problem
from ruleward._envs.stack import Stack
from ruleward._errors import InputError, LimitError, NotExactError
from ruleward._interrupts import uninterrupted
from ruleward._learn.checkpoints import NEVER, Recorder
from ruleward._learn.compiled import ROWS_PER_STATE, CompiledLoop, OutgrownError
from ruleward._learn.loop import Loop
from ruleward._learn.memory import MODEL_BASED, Memory
from ruleward._learn.model_based import ModelBasedLoop
from ruleward._learn.stepping import TemporalDifferenceLoop
from ruleward._limits import limits
from ruleward._machines.counters import counter_bounds
from ruleward._machines.edges import NegativeCounterError
from ruleward._progress import progress_bar
from ruleward._solvers.graph import Graph
from ruleward._solvers.questions import earning

_FIRST_STRETCH = 64
_STRETCH_SECONDS = 0.1


def train(
    memory: Memory, stack: Stack, episodes: int | None, steps: int | None, recorder: Recorder | None
) -> None:
    """Learn for so many more episodes or steps. If this is stopped, the memory is still whole."""
    history, by_episodes = memory.history, steps is None
    first = history.episodes if by_episodes else history.steps
    last_step = NEVER if steps is None else history.steps + steps
    last_episode = NEVER if episodes is None else history.episodes + episodes
    loop, stretch = _loop_for(memory, stack, by_episodes), _FIRST_STRETCH
    due = recorder.after(history.steps or -1) if recorder else NEVER
    bar = progress_bar("Learning", steps or episodes or 0, "episodes" if by_episodes else "steps")
    try:
        with bar as show:
            while history.steps < last_step and history.episodes < last_episode:
                memory.compiled, began = loop.compiled, time.perf_counter()
                try:
                    loop.run(min(last_step, due, history.steps + stretch), last_episode)
                except OutgrownError:
                    loop.sync()
                    loop, stretch = (
                        TemporalDifferenceLoop(memory, stack, by_episodes),
                        _FIRST_STRETCH,
                    )
                if time.perf_counter() - began < _STRETCH_SECONDS:
                    stretch = min(2 * stretch, NEVER)
                if recorder and history.steps == due:
                    loop.sync()
                    memory.curve += recorder.take(due, history.violations)
                    due = recorder.after(due)
                show((history.episodes if by_episodes else history.steps) - first)
    finally:
        with uninterrupted():
            loop.sync()


def _loop_for(memory: Memory, stack: Stack, by_episodes: bool) -> Loop:
    if memory.settings.algorithm == MODEL_BASED:
        return ModelBasedLoop(memory, stack, by_episodes)
    with suppress(NotExactError, LimitError):
        problem = Problem(stack)
        if by_episodes and stack.max_steps is None:
            _check_episodes_end(problem)
        if not stack.needs_real_steps and not _too_many_counters(problem):
            return CompiledLoop(memory, stack, by_episodes, problem)
    return TemporalDifferenceLoop(memory, stack, by_episodes)


def _check_episodes_end(problem: Problem) -> None:
    """Refuse to count episodes if one can get to where no end is possible."""
    try:
        product = next(problem.products())
    except (NegativeCounterError, LimitError):  # Learning may never get there.
        return
    system = earning(product, problem.allowed(product))
    graph = Graph(system)
    can_end = graph.attract(graph.every, system.leak > 0).reached
    if not can_end[graph.reachable(graph.every, system.start > 0)].all():
        raise InputError(
            "An episode here can get to where it never ends, so training for a number of episodes "
            "could hang. Set max_steps on the environment, or train with steps=."
        )


def _too_many_counters(problem: Problem) -> bool:
    """Return whether three or more free counters would fill a table with rows never visited."""
    task = problem.stack.objective.task
    if task is None or counter_bounds(task, None).count(None) < 3:
        return False
    bounds = counter_bounds(task, problem.stack.max_steps)
    configs = len(task.states) * math.prod(
        NEVER if bound is None else bound + 1 for bound in bounds
    )
    return configs * problem.world.model.n_states > ROWS_PER_STATE * limits.product_states
