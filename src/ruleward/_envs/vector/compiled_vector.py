"""The vector environment that steps all its copies in one compiled call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ruleward._arrays import Array, Floats, Integers, Mask
from ruleward._envs.binding import Binding
from ruleward._envs.start_draw import task_number
from ruleward._envs.vector import batch_step
from ruleward._envs.vector.batch_step import CONFIG, OVER, ROW, SHIELD_STATE, STATE
from ruleward._envs.vector.batch_tables import Tables
from ruleward._envs.vector.infos import Info, Infos, masked, objects
from ruleward._envs.vector.observations import Observations, of_copies
from ruleward._errors import InputError
from ruleward._mdp.model_env import plain_seed


class CompiledVectorEnv(VectorEnv[Any, Any, Any]):
    """Draws from the world's model as it was when this was made.

    Args:
        binding: One copy, with an exact model.
        num_envs: The number of copies.
        mode: When a copy whose episode is over is reset.
        advice: As in `Infos`, and so is `with_prob`.
    """

    compiled = True

    def __init__(
        self,
        binding: Binding,
        num_envs: int,
        mode: AutoresetMode,
        advice: Array | None,
        *,
        with_prob: bool,
    ) -> None:
        env = binding.env
        self.num_envs = num_envs
        self.autoreset_mode = mode
        self.metadata = {**env.metadata, "render_modes": [], "autoreset_mode": mode}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)
        self.binding = binding
        self._tables = Tables(binding)
        self._observations = Observations(binding, self._tables.configs[0])
        self._infos = Infos(binding, self._tables.simulator.table, advice, with_prob=with_prob)
        self._take_in_configs()
        self._copies = np.zeros((7, num_envs), np.int32, order="F")
        self._seen = np.zeros((4, num_envs), np.int64)  # NumPy indexes by these without a copy.
        self._everyone = np.ones(num_envs, np.bool_)
        self._started = np.zeros(num_envs, np.bool_)
        self._running = False

    def _take_in_configs(self) -> None:
        self._observations.extend(self._tables.configs)
        self._infos.extend(self._tables.configs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, Info]:
        """Start an episode in every copy, or in those that ``options["reset_mask"]`` marks.

        Args:
            seed: Seeds the one generator that all copies share. It may be a list.
            options: Among several tasks, "task" picks one for these episodes.
        """
        if isinstance(seed, Sequence):
            seeds = [plain_seed(each) for each in seed if each is not None]
            seed = int(np.random.SeedSequence(seeds).generate_state(1)[0]) if seeds else None  # type: ignore[arg-type]
        super().reset(seed=plain_seed(seed))
        options = dict(options or {})
        names = self.binding.spec.task_names
        which = np.asarray(options.pop("reset_mask", self._everyone))
        if (
            which.dtype != np.bool_
            or which.shape != (self.num_envs,)
            or not (which | self._started).all()
        ):
            raise InputError(
                f"reset_mask must be {self.num_envs} truth values, all true the first time."
            )
        wanted = options.pop("task", None) if names else None
        if options:
            raise InputError(
                f"A compiled vector environment takes no reset option {next(iter(options))!r}."
            )
        task = -1
        if wanted is not None:
            task = task_number(names, wanted)
        self._restart(np.flatnonzero(which), task)
        self._started = self._everyone
        self._running = True
        flags = np.zeros((4, self.num_envs), np.bool_)
        return self._observe(), masked(self._entries(flags), which, blank=not which.all())

    def _restart(self, which: Integers, task: int) -> None:
        simulator = self._tables.simulator
        uniforms = self.np_random.random(len(which))
        batch_step.reset(
            tuple(simulator.starts),
            simulator.n_shield_states,
            self._copies,
            self._seen,
            which,
            uniforms,
            task,
        )

    def _observe(self) -> Any:
        return self._observations.of(self._copies[STATE], self._seen[CONFIG], self._tables.configs)

    def _entries(self, flags: Mask) -> Info:
        allowed = None
        if self._infos.advice is not None and self.binding.shield is not None:
            allowed = self.action_masks()
        return self._infos.of(self._copies, self._seen, flags, allowed)

    def step(self, actions: Any) -> tuple[Any, Floats, Mask, Mask, Info]:
        """Take one action in each copy. `actions` has the shape (copies,)."""
        obs, rewards, flags, entries = self.advance(actions)
        terminated = flags[batch_step.TERMINATED]
        truncated = flags[batch_step.TRUNCATED]
        same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        if not (same_step and (terminated | truncated).any()):
            return obs, rewards, terminated, truncated, masked(entries, self._everyone, blank=False)
        over = terminated | truncated
        last = np.full(self.num_envs, None, object)
        last[over] = objects(of_copies(obs, np.flatnonzero(over)))
        final = {
            "final_obs": last,
            "_final_obs": over,
            "final_info": masked(entries, over, blank=True),
        }
        obs, entries = self.restart(over, flags)
        info = final | {"_final_info": over.copy()} | masked(entries, self._everyone, blank=False)
        return obs, rewards, terminated, truncated, info

    def advance(self, actions: Any) -> tuple[Any, Floats, Mask, Info]:
        """Step without resetting what ends. Return observations, rewards, `flags` and entries."""
        actions = self._checked(actions)
        uniforms = self.np_random.random(self.num_envs)
        rewards = np.zeros(self.num_envs)
        flags = np.zeros((4, self.num_envs), np.bool_)
        while True:
            status, copy = batch_step.step(
                *self._tables.arguments, self._copies, self._seen, actions, uniforms, rewards, flags
            )
            if status == batch_step.STEPPED:
                return self._observe(), rewards, flags, self._entries(flags)
            table = self._tables.simulator.table
            if status == batch_step.NO_SUCH_ACTION:
                action = self.binding.actions.action(actions[copy])
                raise InputError(f"Copy {copy} is in a state that has no action {action}.")
            if status == batch_step.NEGATIVE_COUNTER:
                self._running = False
                self._started = ~self._everyone
                table.raise_negative(self._copies[ROW, copy], self._seen[batch_step.REPORT, copy])
            for row in np.unique(self._copies[ROW, self._copies[OVER] == 0]).tolist():
                if not table.filled[row]:
                    self._tables.fill(row)
            self._take_in_configs()

    def restart(self, over: Mask, flags: Mask) -> tuple[Any, Info]:
        """Reset the copies that are `over` after a step; return all observations and entries."""
        self._restart(np.flatnonzero(over), -1)
        return self._observe(), self._entries(flags & ~over)

    def _checked(self, actions: Any) -> Integers:
        """Kernels check no index, so nothing outside the action space may reach them."""
        if not self._running or (
            self.autoreset_mode is AutoresetMode.DISABLED and self._copies[OVER].any()
        ):
            raise ResetNeeded("A copy's episode has ended or has not begun. Call reset() first.")
        return self.binding.actions.checked_indices(actions, self.num_envs)

    def action_masks(self) -> Mask:
        """Return which actions each copy allows now, as (copies, actions)."""
        if not self._running:
            raise ResetNeeded("There is no episode yet. Call reset() first.")
        state = self._copies[STATE]
        shield = self._tables.simulator.shield
        if shield is not None:
            place = shield.place[self._copies[ROW], state]
            if place.min() >= 0:
                allowed: Mask = shield.next_state[place, :, self._copies[SHIELD_STATE]] >= 0
                return allowed
        numbers, which = np.unique(self._seen[CONFIG], return_inverse=True)
        return self.binding.allowed_actions(
            state, [self._tables.configs[n] for n in numbers], which
        )

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Answer "action_masks" for each copy, as `SyncVectorEnv` would. They have nothing else."""
        if name != "action_masks" or args or kwargs:
            raise AttributeError(f"The copies of a compiled vector environment have no {name!r}.")
        return tuple(self.action_masks())
