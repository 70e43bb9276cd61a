"""The model-based learner's loop. It knows the task and the rules, and only steps the world."""

from typing import Any

import numpy as np

from ruleward._arrays import Floats, Integers, Mask
from ruleward._envs.binding import Binding
from ruleward._extract.gym.keys import key_of
from ruleward._learn.knowledge import Knowledge
from ruleward._learn.model_based import acting, planning
from ruleward._learn.model_based.experience import Experience
from ruleward._learn.model_based.learnt_product import LearntProduct
from ruleward._learn.model_based.patrol_plan import patrol_values
from ruleward._learn.stepping_loop import SteppingLoop
from ruleward._spec.logic.labels import NO_LABELS, as_labels
from ruleward._spec.memories.counterfactual import steerings
from ruleward._spec.memories.specification import Config, Transition

TUNING = acting.Tuning(0.01, 20.0, 1.0, 3e-3, 20_000, 100)
"""Chosen on the tuning family of benchmarks/model_based.py."""
# For a never-ending task it only explores, heading for whatever it has tried least.
_EVEN_TUNING, _EVEN_GAMMA = TUNING._replace(unseen_weight=0.05, best_weight=0.0), 0.98
_FINAL_SWEEPS = 20_000  # A cap for gamma near 1. Otherwise the values converge long before.


class ModelBasedLoop(SteppingLoop):
    """Acts greedily on an optimistic plan. The policy that it hands over has no optimism."""

    _mind: acting.Mind

    def __init__(self, knowledge: Knowledge, binding: Binding, by_episodes: bool) -> None:
        super().__init__(knowledge, binding, by_episodes)
        self._check_replayable("The model-based learner")
        if knowledge.experience is None:
            knowledge.experience = Experience(knowledge.spaces.n_actions)
        self._seen = knowledge.experience
        self._learnt = LearntProduct(
            self._seen, binding, knowledge.settings.gamma, self._allowed_at, self._levels_after
        )
        self._tuning = _EVEN_TUNING if binding.spec.forever else TUNING
        self._masks_met: dict[int, Mask] = {}
        self._values: Floats = np.zeros((0, 0))
        self._room = (
            np.zeros(3),
            np.zeros((2, knowledge.spaces.n_actions)),
            acting.room_for_trials(),
        )
        self._thought = self._room[0]
        self._rows: dict[tuple[int, int], int] = {}
        self._state = self._config = 0

    def _begin(self, obs: Any) -> None:
        self._thought[acting.URGE], self._thought[acting.TIES] = 1.0, self._knowledge.rng.random()
        self._arrive_for_real(obs)

    def _arrive_for_real(self, obs: Any) -> None:
        tracker = self._binding.tracker
        world_obs, config = (tracker.world_obs, tracker.config) if tracker else (obs, ())
        self._state, self._config = self._arrive(world_obs, config, self._offered())

    def _arrive(self, world_obs: Any, config: Config, offered: Mask | None) -> tuple[int, int]:
        """Take in where the agent is about to act; return the numbers of its two parts."""
        spec, learnt = self._binding.spec, self._learnt
        if spec.task and not learnt.configs:  # Plan for every task, drawn or not.
            for task in range(len(spec.task_names)):
                start = spec.task.start_of(task)
                learnt.meet(spec.replacing(config, spec.task, start))
        state, number = self._seen.state(key_of(world_obs)), learnt.meet(config)
        if offered is not None and not np.array_equal(offered, self._masks_met.get(state, ())):
            self._masks_met[state], self._thought[acting.URGE] = offered, 1.0
            learnt.refresh_allowed(state)
        self._update_model()
        return state, number

    def _allowed_at(self, state: int, world_obs: Any, configs: list[Config]) -> Mask | None:
        offered = self._masks_met.get(state)
        # No mask was read in a state met only in an earlier call, or only as an episode ended.
        if offered is None and self._masks and self._binding.is_exact:
            states = self._aliasing.states_at(world_obs)
            world = self._binding.world
            if len(states := states[world.acting[states]]):
                offered = np.logical_or.reduce(world.model.available[states])
        return self._allowed(world_obs, configs, offered)

    def _levels_after(self, world_obs: Any, configs: list[Config]) -> Integers:
        """Of the levels in the states that look alike, plan for the lowest."""
        shield, states = self._binding.shield, self._aliasing.states_at(world_obs)
        assert shield is not None
        which, states = np.tile(np.arange(len(configs)), len(states)), states.repeat(len(configs))
        level = np.array([shield.spec.level(config) for config in configs])
        after = shield.next_levels(states, configs, which)[np.arange(len(which)), :, level[which]]
        known = (after >= 0) & (shield.find(states, configs, which) >= 0)[:, None]
        lowest = np.where(known, after.astype(np.int64), shield.n_levels)
        lowest = lowest.reshape(-1, len(configs), after.shape[1]).min(0, initial=shield.n_levels)
        return np.where(lowest < shield.n_levels, lowest, level[:, None])

    def _update_model(self) -> None:
        learnt, seen = self._learnt, self._seen
        if not learnt.update():
            return
        model, upper, old = learnt.model, learnt.upper_bound, self._values
        if self._binding.spec.forever:
            unpaid = np.zeros_like(model.task_reward)
            model = model._replace(task_reward=unpaid, world_reward=0.0, gamma=_EVEN_GAMMA)
            upper = np.ones_like(upper)
        if old.shape != learnt.shape:
            # New states and configurations start optimistic; the others keep their values.
            self._values = np.tile(upper, (learnt.shape[0], 1))
            self._values[: old.shape[0], : old.shape[1]] = old
        self._thought[acting.URGE] = 1.0
        known = len(seen.states), seen.n_tried, seen.stochasticity
        self._mind = acting.Mind(model, upper, self._values, *known, *self._room)

    def _act(self, step: int) -> int:
        rng = self._knowledge.rng
        return acting.choose(self._mind, self._tuning, step, self._state, self._config, rng)

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        tracker = self._binding.tracker
        bare = Transition(None, action, obs, reward, terminated, NO_LABELS)
        self._count(self._state, tracker.transition._replace(action=action) if tracker else bare)
        if not terminated:
            self._arrive_for_real(obs)

    def _count(self, state: int, step: Transition) -> list[int]:
        """Count the world's own step, which serves every state of the task; return its outcomes."""
        seen, spec = self._seen, self._binding.spec
        reached = seen.state(key_of(step.next_obs))
        found = [
            seen.add(state, action, reached, as_labels(labels), bool(ended), reward)
            for _, action, _, reward, ended, labels in steerings(
                spec, step, range(seen.head.shape[1])
            )
        ]
        self._update_model()
        return found

    def sync(self) -> None:
        """Plan afresh without optimism, avoiding what is untried, and store that policy."""
        learnt, table = self._learnt, self._knowledge.table
        if not learnt.configs:
            return
        self._update_model()  # Nothing is new, unless Ctrl-C cut a step in two.
        q = self._planned_values()
        for state, obs in enumerate(learnt.observations):
            for number, config in enumerate(learnt.configs):
                if (state, number) not in self._rows:
                    key = self._binding.key(obs, config)
                    self._rows[state, number] = -1 if key is None else table.row(key, 0.0)
        rows = np.array([self._rows[pair] for pair in np.ndindex(q.shape[:2])])
        # A shield's hidden memory makes configurations look alike. The first that was met decides.
        _, firsts = np.unique(rows, return_index=True)
        firsts = firsts[rows[firsts] >= 0]
        table.values[rows[firsts]] = q.reshape(len(rows), -1)[firsts]
        if table.moves is not None:  # The counts hold all that was ever seen, so start afresh.
            moves = planning.all_moves(learnt.model, *q.shape[:2])
            table.moves[rows[firsts]] = moves.reshape(len(rows), -1)[firsts]

    def _planned_values(self) -> Floats:
        learnt, states = self._learnt, len(self._seen.states)
        if self._binding.spec.forever:
            return patrol_values(self._seen, learnt.model, learnt.accepting, learnt.won)
        model, lower = learnt.model, learnt.lower_bound()
        values, backups = np.zeros((states, len(lower))), _FINAL_SWEEPS * states * len(lower)
        planning.plan(model, lower, planning.NO_OPTIMISM, values, states, 0, backups, 1e-12)
        return planning.all_action_values(model, lower, values, states)
