"""The wrapper that turns a world and a task into one environment."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.utils import RecordConstructorArgs

from ruleward import _arguments
from ruleward._envs.steering import Steering
from ruleward._envs.tracking import Tracking, tracker_for
from ruleward._errors import InputError, suggestion
from ruleward._extract.checks.reading import check_propositions, spelt_for
from ruleward._extract.gym.adapting import World, as_env, check_order
from ruleward._extract.gym.labelled import LabelFunction, Labelled
from ruleward._extract.gym.skipped_steps import watched_reset
from ruleward._extract.gym.specs import TimeLimit
from ruleward._mdp.draws import draw_task, task_generator
from ruleward._mdp.model_env import plain_seed
from ruleward._spec.machines.buchi import Buchi, respelt_task
from ruleward._spec.machines.conversion import Tasks, as_task, as_tasks
from ruleward._spec.machines.forks import without_signals
from ruleward._spec.memories.counterfactual import Alternatives, Counterfactual, checked_setting
from ruleward._spec.memories.forever import ForeverMemory
from ruleward._spec.memories.specification import Move
from ruleward._spec.memories.task import TaskMemory


class CrossProduct(Tracking, RecordConstructorArgs):
    """A world with a task. The machine reads each step's labels, pays, and may end the episode.

    Args:
        env: The world.
        machine: The task: a machine, a formula, a DFA or a `Buchi`. Or several tasks, as a list or
            as a dict from their names. Then each episode draws one, which ``info["task"]`` names.
        label_fn: Labels the world, as in `Labelled`, if it does not label itself.
        max_steps: Truncates episodes after so many steps.
        obs_type: "flat", "box", "discrete" or "dict".
        world_reward: The weight of the world's own reward, which is added to the machine's.
        counterfactual: Whether ``info["counterfactual"]`` replays each step from every state of
            the machine, for a replay buffer. It may list the counter values to replay from.
    """

    ruleward_layer = "task"

    def __init__(
        self,
        env: World,
        machine: Tasks,
        label_fn: LabelFunction | None = None,
        max_steps: int | None = None,
        *,
        obs_type: str = "flat",
        world_reward: float = 0.0,
        counterfactual: Counterfactual = False,
    ) -> None:
        setting = checked_setting(counterfactual)
        # The labels and the time limit become wrappers of their own, which record themselves.
        RecordConstructorArgs.__init__(
            self,
            machine=machine,
            obs_type=obs_type,
            world_reward=world_reward,
            counterfactual=setting,
        )
        env = as_env(env)
        check_order(env, self.ruleward_layer)
        if max_steps is not None:
            env = TimeLimit(env, _arguments.integer("max_steps", max_steps, 1))
        if label_fn is not None:
            env = Labelled(env, label_fn)
        if isinstance(machine, Mapping | list | tuple):
            automaton = as_tasks(machine, partial(spelt_for, env))
        elif isinstance(machine, Buchi):
            automaton = respelt_task(machine, partial(spelt_for, env)).automaton
        else:
            machine = as_task(spelt_for(env, machine))
            automaton = machine.automaton
        weight = _arguments.number("world_reward", world_reward)
        memory = (ForeverMemory if isinstance(machine, Buchi) else TaskMemory)(automaton)
        tracker = tracker_for(env, [memory], obs_type, world_reward=weight)
        check_propositions(env, {"The task": automaton.propositions})
        if forever := tracker.spec.forever:
            env = Steering(env, forever.branching)
        tracker.alternatives = Alternatives(tracker.spec, setting) if setting else None
        Tracking.__init__(self, env, tracker)
        self._task_rng: np.random.Generator | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`. Only a `Buchi` reads the start's labels.

        Among several tasks, ``options={"task": name}`` picks one, by its name or its place.
        """
        spec, seed, task = self.memory_tracker.spec, plain_seed(seed), 0
        if names := spec.task_names:
            task = self._next_task(names, seed, (options or {}).get("task"))
            options = {
                key: value for key, value in (options or {}).items() if key != "task"
            } or None
        obs, info = watched_reset(self.env, self._counts_steps, seed=seed, options=options)
        info, labels = {**info, "is_success": False}, None
        if names:
            info["task"] = names[task]
        if spec.forever:
            info["accepting"], labels = False, self._start_labels(info)
        return self._begin(obs, labels, info, task), info

    def _next_task(self, names: list[str], seed: int | None, wanted: object) -> int:
        if seed is not None or self._task_rng is None:
            self._task_rng = task_generator(seed)
        return (
            draw_task(len(names), self._task_rng) if wanted is None else task_number(names, wanted)
        )

    def _marks(self, move: Move) -> dict[str, Any]:
        tracker, marks = self.memory_tracker, dict[str, Any](is_success=move.success)
        if names := tracker.spec.task_names:
            marks["task"] = names[tracker.spec.task_in(tracker.config)]
        if tracker.spec.forever:
            marks["accepting"] = bool(move.pay)
            marks["labels"] = without_signals(tracker.transition.labels)
        return marks


def task_number(names: list[str], wanted: object) -> int:
    """Return the place of the task that a user has picked, by its name or by its place."""
    if not isinstance(wanted, str):
        return _arguments.integer("The task's place", wanted, 0, len(names) - 1)
    if wanted not in names:
        known, hint = ", ".join(map(repr, names)), suggestion(wanted, names)
        raise InputError(f"There is no task {wanted!r}.{hint} The tasks are {known}.")
    return names.index(wanted)
