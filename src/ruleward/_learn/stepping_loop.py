"""The stepping path: the TD update of `td`, round real calls of ``env.step``."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Floats, Indices, Levels, Mask, indices
from ruleward._envs.binding import Binding
from ruleward._envs.shielding import Shielding
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import offered_actions
from ruleward._extract.gym.conventions import reset_env, reward_of, step_env
from ruleward._extract.gym.keys import key_of
from ruleward._learn.knowledge import Knowledge
from ruleward._learn.loop import Loop, endless_training, forbid
from ruleward._learn.td import updates
from ruleward._limits import limits
from ruleward._spec.memories.counterfactual import Alternatives, steerings
from ruleward._spec.memories.specification import Config, Move, Transition


class SteppingLoop(Loop):
    """Runs episodes and keeps their history. A subclass chooses the actions and learns."""

    def __init__(self, knowledge: Knowledge, binding: Binding, by_episodes: bool) -> None:
        super().__init__(knowledge, binding, by_episodes)
        self._seed: int | None = self._world_seed
        self._running = self._violated = False
        self._length, self._total = 0, 0.0
        self._price = 0.0  # What the Lagrangian takes from the latest step's reward.
        # Outside a wrapper that renames actions the masks mean nothing. The shield still replaces.
        self._masks = binding.action_masks
        self._shield = binding.shield if self._masks else None
        if isinstance(getattr(self._masks, "__self__", None), Shielding):
            self._masks = None  # Its table also serves the configurations that are only replayed.

    def _offered(self) -> Mask | None:
        """Return the actions that the real world offers now, if it has masks."""
        if self._masks is None:
            return None
        n_actions = self._knowledge.spaces.n_actions
        if not (actions := offered_actions(self._masks, n_actions)):
            raise InputError("action_masks() offers no action, though the episode has not ended.")
        # How a never-ending task can be steered depends on its state, and is left to `_allowed`.
        return np.isin(np.arange(n_actions) % (n_actions // self._binding.spec.branching), actions)

    def _allowed(self, world_obs: Any, configs: list[Config], offered: Mask | None) -> Mask | None:
        """Return those of the `offered` actions that the shield allows, as (configs, actions)."""
        if self._shield is None:
            if offered is None:
                return None
            return offered & self._binding.spec.steerable(configs, len(offered))
        allowed = self._aliasing.allowed_at(world_obs, configs)
        if offered is None:
            return allowed
        # Masks from outside the shield may leave only what it forbids, and will then replace.
        both = allowed & offered
        return np.where(both.any(axis=1, keepdims=True), both, offered)

    def _begin(self, obs: Any) -> None:
        """Note the first observation of an episode."""
        raise NotImplementedError

    def _act(self, step: int) -> int:
        """Return the index of the next action."""
        raise NotImplementedError

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        """Learn from the step just taken."""
        raise NotImplementedError

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        env, history, actions = (
            self._binding.env,
            self._knowledge.history,
            self._binding.actions.listed,
        )
        while (step := history.steps) < last_step and history.episodes < last_episode:
            if not self._running:
                obs, _ = reset_env(env, seed=self._seed)
                self._seed, self._running, self._violated = None, True, False
                self._length, self._total = 0, 0.0
                self._count_harm({"cost": 0.0})
                self._begin(obs)
            action = self._act(step)
            obs, reward, terminated, truncated, info = step_env(env, actions[action])
            # A quick test for the usual case: x - x is 0 unless x is infinite or NaN.
            if type(reward) is not float or reward - reward != 0:
                reward = _arguments.number("The environment's reward", reward_of(reward))
            self._count_harm(info)
            self._learn(action, reward - self._price, obs, terminated)
            history.counts[updates.STEPS] = step + 1
            self._length, self._total = self._length + 1, self._total + reward
            if terminated or truncated:
                if self._dual:
                    updates.dual_ascent(self._dual, history.episodes)
                history.finish(self._total, self._length)
                self._running = False
            elif self._endless and self._length >= limits.episode_steps:
                raise endless_training()
        if self._running:
            history.make_room()
            history.rewards[history.episodes] = self._total

    def _count_harm(self, info: dict[str, Any]) -> None:
        """Count the episode's first violation, and put a price on the step that gave `info`."""
        first = False
        if not self._violated and (tracker := self._binding.tracker) and tracker.ever_violated:
            self._violated = first = True
            self._knowledge.history.counts[updates.VIOLATIONS] += 1
        if dual := self._dual:
            cost = 0.0 if dual.on_risk else _arguments.number('info["cost"]', info.get("cost"), 0.0)
            self._price = updates.charge(dual, cost, first)


class TemporalDifferenceLoop(SteppingLoop):
    """Q-learning, SARSA or Expected SARSA, making the same draws as the compiled loop."""

    def __init__(self, knowledge: Knowledge, binding: Binding, by_episodes: bool) -> None:
        super().__init__(knowledge, binding, by_episodes)
        self._table, self._td = knowledge.table, knowledge.settings.td_rule()
        self._row, self._next_action = 0, -1
        self._alpha = self._epsilon = 0.0
        self._prepared: dict[int, bytes | None] = {}  # The world's mask that each row is marked by.
        self._unmasked: dict[int, Floats] = {}
        self._offered_before: Mask | None = None
        self._offered_now: Mask | None = None
        shield = None if binding.unknown_wrappers else self._shield
        self._budget = shield if binding.spec.budget else None
        self._level_rows: dict[tuple[object, ...], tuple[Indices, Levels] | None] = {}
        if shield and shield.tracked.task is binding.spec.task:
            self._mark_forbidden(*shield.pairs())

    def _row_of(self, obs: Any) -> int:
        """Return the row of the observation that the real environment has just given."""
        self._offered_now = offered = self._offered()
        if (tracker := self._binding.tracker) is None:
            return self._row_at(key_of(obs), obs, (), offered)
        if tracker.layout.rounds and not self._binding.unknown_wrappers:
            key_of(tracker.world_obs)  # This refuses a fraction, which rounding could make whole.
        return self._row_at(key_of(obs), tracker.world_obs, tracker.config, offered)

    def _row_at(self, key: Hashable, world_obs: Any, config: Config, offered: Mask | None) -> int:
        """Return the row of `key`, with minus infinity for the actions that are now forbidden."""
        row, mask = self._table.rows.get(key, -1), None if offered is None else offered.tobytes()
        if self._prepared.get(row, b"") != mask:
            row = self._table.row(key, initial := self._initial(config))
            values = self._table.values[row]
            if row in self._prepared:  # The observation does not settle the mask. Keep the values.
                unmasked = self._unmasked.setdefault(row, np.full(len(values), initial))
                np.copyto(unmasked, values, where=values > -np.inf)
                values[:] = unmasked
            shown = self._binding.spec.as_shown(config)
            forbid(values[None], self._allowed(world_obs, [shown], offered), initial)
            self._prepared[row] = mask
        return row

    def _choose(self, row: int) -> int:
        draw = self._knowledge.rng.random()
        return updates.epsilon_greedy(self._table.values, row, self._epsilon, draw)

    def _begin(self, obs: Any) -> None:
        self._row, self._next_action = self._row_of(obs), -1

    def _act(self, step: int) -> int:
        self._alpha = updates.rate_at(self._td.alpha, step)
        self._epsilon = updates.rate_at(self._td.epsilon, step)
        if self._dual and updates.is_trial(self._knowledge.history.episodes):
            self._epsilon = 0.0
        return self._choose(self._row) if self._next_action < 0 else self._next_action

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        algorithm, row, next_value = self._td.algorithm, self._row, 0.0
        self._offered_before = self._offered_now
        if not terminated:
            self._row = self._row_of(obs)
            if algorithm == updates.SARSA:
                self._next_action = self._choose(self._row)
            next_value = updates.bootstrap(
                self._table.values, self._row, algorithm, self._epsilon, self._next_action
            )
        spec, tracker, discount = (
            self._binding.spec,
            self._binding.tracker,
            self._td.gamma,
        )
        if spec.forever and tracker:
            move = spec.advance(tracker.previous_config, tracker.transition.labels)
            reward, discount = self._target_terms(move, reward)
        updates.td_update(
            self._table.values, row, action, reward, next_value, discount, self._alpha
        )
        if (moves := self._table.moves) is not None:
            stayed = not terminated and self._row == row
            updates.note_move(moves, row, action, stayed and reward == -self._price)
        if self._budget and tracker:
            configs, terms = (tracker.previous_config, tracker.config), (reward, discount)
            level = spec.level(tracker.previous_config)
            self._update_levels(
                tracker.transition, configs, self._offered_now, terms, bool(terminated), level
            )
        if self._alternatives is not None and tracker:
            for step in steerings(spec, tracker.transition, self._binding.actions.listed):
                self._replay(self._alternatives, step, terminated)

    def _target_terms(self, move: Move, reward: float) -> tuple[float, float]:
        """Return the reward and the discount in the TD target of a move."""
        if self._binding.spec.forever is None:
            return reward, self._td.gamma
        sequel, discount = updates.never_ending_terms(bool(move.pay), move.success, self._td.gamma)
        return reward + sequel, discount

    def _replay(self, alternatives: Alternatives, step: Transition, terminated: bool) -> None:
        """Learn from counterfactual experience: the same step in the task's other states."""
        binding, table, tracker = self._binding, self._table, self._binding.tracker
        assert tracker is not None
        shield = self._shield
        # A shield may have put it in place of the one asked for.
        action = binding.actions.index(step.action)
        # The world may go on where the real task has ended.
        offered = self._offered() if terminated and not step.terminated else self._offered_now
        for config, move, paid in alternatives.replay(binding.spec, tracker.previous_config, step):
            terms = reward, discount = self._target_terms(move, paid - self._price)
            if self._budget:
                ended = bool(move.ended or step.terminated)
                self._update_levels(step, (config, move.config), offered, terms, ended, -1)
                continue
            if shield and shield.row(binding.source.left(step.obs), config)[action] != action:
                continue
            key, next_key = binding.key(step.obs, config), binding.key(step.next_obs, move.config)
            if key is None or next_key is None:
                continue
            next_value = 0.0
            if not (move.ended or step.terminated):
                next_row = self._row_at(next_key, step.next_obs, move.config, offered)
                next_value = updates.max_q(table.values, next_row)
            row = self._row_at(key, step.obs, config, self._offered_before)
            updates.td_update(table.values, row, action, reward, next_value, discount, self._alpha)
            if table.moves is not None:
                stayed = not (move.ended or step.terminated) and next_key == key
                updates.note_move(table.moves, row, action, stayed and reward == -self._price)

    def _update_levels(
        self,
        step: Transition,
        configs: tuple[Config, Config],
        offered: Mask | None,
        terms: tuple[float, float],
        ended: bool,
        skipped: int,
    ) -> None:
        """Call `updates.update_levels` for the latest step, between two configurations."""
        assert self._budget is not None
        (config, next_config), (reward, discount), source = configs, terms, self._binding.source
        here = there = self._at_each_level(
            source.left(step.obs), step.obs, config, self._offered_before
        )
        if not ended:
            reached = source.locate(step.next_obs)
            there = self._at_each_level(reached, step.next_obs, next_config, offered)
        if here and there:
            rule = self._td.algorithm, discount, self._alpha, self._epsilon
            tables = self._table.values, self._table.moves
            action = self._binding.actions.index(step.action)
            sample = action, reward, ended, bool(reward == -self._price)
            updates.update_levels(
                *tables, here[0], there[0], here[1][action], sample, rule, skipped
            )

    def _at_each_level(
        self, state: int, world_obs: Any, config: Config, offered: Mask | None
    ) -> tuple[Indices, Levels] | None:
        """Return a pair's row at each level, and its next levels; None if it cannot be shown."""
        binding, shield = self._binding, self._budget
        assert shield is not None
        spec = shield.spec
        plain = spec.project(config, spec.without_budget)
        pair = state, plain, None if offered is None else offered.tobytes()
        if pair not in self._level_rows:
            self._level_rows[pair] = None
            if binding.key(world_obs, config) is not None:
                lifted = [spec.at_level(plain, level) for level in range(shield.n_levels)]
                rows = [
                    self._row_at(binding.key(world_obs, c), world_obs, c, offered) for c in lifted
                ]
                self._level_rows[pair] = indices(rows), shield.next_levels(state, [config])[0]
        return self._level_rows[pair]
