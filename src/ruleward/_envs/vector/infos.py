"""The batched `info` of all the copies, as Gymnasium's vector environments lay it out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ruleward._arrays import Array, Indices, Integers, Mask
from ruleward._envs.binding import Binding
from ruleward._envs.vector import batch_step
from ruleward._product.transitions import TransitionTable
from ruleward._spec.logic.labels import NO_LABELS
from ruleward._spec.machines.signals import without_signals
from ruleward._spec.memories.memory import Role
from ruleward._spec.memories.specification import Config, Specification

Info = dict[str, Any]


def objects(items: Iterable[Any]) -> Array:
    """Return an array that holds each item whole, though it be a tuple or an array."""
    return np.fromiter(items, object)


class MemoryInfos:
    """Tables of what the memories report, by their configuration."""

    def __init__(self, spec: Specification) -> None:
        self._spec = spec
        self._accepts = bool(spec.having(Role.ACCEPTS))
        self._names = objects(spec.task_names)
        self._rows: list[tuple[bool, list[int], tuple[str, ...]]] = []

    def extend(self, configs: Sequence[Config]) -> None:
        """Take in those of `configs` that are new."""
        if len(configs) == len(self._rows):
            return
        spec = self._spec
        for config in configs[len(self._rows) :]:
            states = [rule.index(spec.state_of(rule, config)) for rule in spec.rules]
            violated = tuple(rule.name for rule in spec.violated_rules(config))
            self._rows.append((spec.succeeded(config), states, violated))
        success, rule_states, names = zip(*self._rows, strict=True)
        self._success = np.array(success)
        self._violated = objects(names)
        self._violation = np.array([float(bool(each)) for each in names])
        self._rule_states = np.array(rule_states, np.int64)
        if len(spec.rules) == 1:
            self._rule_states = self._rule_states.ravel()

    def add_memories(self, found: Info, copies: Indices, seen: Integers, flags: Mask) -> None:
        """Put the memories' entries into `found`. The arrays are those of `batch_step.step`."""
        spec = self._spec
        config = seen[batch_step.CONFIG]
        if spec.task:
            found["is_success"] = self._success.take(config)
        if len(self._names):
            found["task"] = self._names.take(copies[batch_step.TASK])
        if self._accepts:
            found["accepting"] = flags[batch_step.ACCEPTING]
        if spec.rules:
            figures = batch_step.constraint(self._violation, copies, seen)
            found["automaton_state"] = self._rule_states.take(config, axis=0)
            found["violated_rules"] = self._violated.take(config)
            found["constraint"] = {
                "step": {"cost": figures[0], "violation": figures[1]},
                "episode": {"cum_unsafe": figures[2], "satisfied": figures[3]},
            }


class ModelInfos(MemoryInfos):
    """Adds what a world with a model reports, by its latest event, and what its shield does.

    Args:
        binding: The environment.
        table: Its memories.
        advice: (states, actions). The world's own ``info["action_mask"]``, if it has one.
        with_prob: Whether the world reports ``info["prob"]``, as Gymnasium's tabular ones do.
    """

    def __init__(
        self, binding: Binding, table: TransitionTable, advice: Array | None, *, with_prob: bool
    ) -> None:
        super().__init__(binding.spec)
        self._shielded = binding.shield is not None
        self._actions = binding.actions
        events = table.model.events
        starts = table.model.starts
        plain = objects(map(without_signals, events.label_sets))[events.label]
        at_start = objects(starts.labels or [NO_LABELS] * len(starts.states))
        # The entries for a reset come last, since its negative numbers count from the end.
        self._labels = self._cost = self._prob = None
        if binding.world.labelled:
            self._labels = np.append(plain, at_start)
        if self._spec.cost:
            self._cost = np.append(table.cost[0], np.zeros(len(at_start)))
        if with_prob:
            self._prob = np.append(table.model.mdp.probability, 1.0)
        self.advice = advice

    def of(self, copies: Indices, seen: Integers, flags: Mask, allowed: Mask | None) -> Info:
        """Return the entries without their masks. `allowed` narrows the advice, under a shield."""
        found: Info = {}
        if self._prob is not None:
            found["prob"] = self._prob.take(seen[batch_step.OUTCOME])
        if self.advice is not None:
            advice = self.advice.take(copies[batch_step.STATE], axis=0)
            found["action_mask"] = advice if allowed is None else advice * allowed
        if self._labels is not None:
            found["labels"] = self._labels.take(seen[batch_step.REPORT])
        if self._cost is not None:
            found["cost"] = self._cost.take(seen[batch_step.REPORT])
        self.add_memories(found, copies, seen, flags)
        if self._shielded:
            taken = self._actions.batch(seen[batch_step.ACTION])
            found["shield"] = {"replaced": flags[batch_step.REPLACED], "action": taken}
        return found


def masked(entries: Info, present: Mask, *, blank: bool) -> Info:
    """Return `entries` with a mask beside each. If `blank`, only those `present` keep values."""
    found: Info = {}
    for key, value in entries.items():
        if type(value) is dict:
            value = masked(value, present, blank=blank)
        elif blank:
            whole = value
            value = np.full_like(whole, None if whole.dtype == object else 0)
            value[present] = whole[present]
        found[key] = value
        found["_" + key] = present.copy()
    return found


def by_copy(entries: Info, places: Integers) -> list[Info]:
    """Return the `info` of each copy at `places`, with Python's own numbers in it."""
    infos: list[Info] = [{} for _ in range(len(places))]
    for key, value in entries.items():
        if key.startswith("_"):
            continue
        if type(value) is dict:
            column = by_copy(value, places)
        else:
            column = value[places].tolist() if value.ndim == 1 else value[places]
        for info, item in zip(infos, column, strict=True):
            info[key] = item
    return infos
