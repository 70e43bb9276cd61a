"""Making a vector environment: a compiled one where the model says all, and else a plain one."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from ruleward import _arguments
from ruleward._arrays import Array, Mask
from ruleward._envs.bind import bind
from ruleward._envs.binding import Binding
from ruleward._envs.layout import is_numeric
from ruleward._envs.make_env import make_env
from ruleward._envs.vector.compiled_vector import CompiledVectorEnv
from ruleward._envs.vector.copying import Twin, refuse_functions_of_original
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env, World, innermost, masks_of
from ruleward._extract.gym.conventions import Conforming
from ruleward._extract.objects.borrowing import restoring

_MOST_COPIES = 10_000_000
_TRIAL_STEPS = 1_000  # Several episodes of most worlds, in some hundredths of a second.
_OUR_KEYS = {"labels", "cost", "is_success", "task", "accepting", "shield"}
_RULE_KEYS = {"automaton_state", "violated_rules", "constraint"}


class PlainVectorEnv(SyncVectorEnv[Any, Any]):
    """Steps each copy in turn."""

    compiled = False
    twins: Sequence[Twin] = ()

    def seed_twins(self, seeds: Sequence[int | None]) -> None:
        """Seed the generators that copies of a built world hold. None leaves one as it is."""
        for twin, seed in zip(self.twins, seeds, strict=False):
            if seed is not None:
                twin.seed(seed)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start episodes with `seed` and `options`, which are those of `SyncVectorEnv`."""
        if seed is not None:
            seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
            chosen = (options or {}).get("reset_mask", [True] * self.num_envs)
            self.seed_twins([each if on else None for each, on in zip(seeds, chosen, strict=False)])
        return super().reset(seed=seed, options=options)

    def checked(self, actions: Any) -> Any:
        """Return `actions`, or refuse discrete ones outside the space before any copy moves."""
        space = self.single_action_space
        if isinstance(space, Discrete):
            known = Actions.of(space)
            return known.batch(known.checked_indices(actions, self.num_envs))
        return actions

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take one action in each copy."""
        return super().step(self.checked(actions))

    def action_masks(self) -> Mask:
        """Return which actions each copy allows now, as (copies, actions)."""
        everything = np.ones(getattr(self.single_action_space, "n", 0), np.bool_)
        return np.array(
            [masks() if (masks := masks_of(env)) else everything for env in self.envs], np.bool_
        )


def make_vec(
    world: str | World,
    num_envs: int,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **arguments: Any,
) -> VectorEnv[Any, Any, Any]:
    """Return many copies of an environment as a Gymnasium `VectorEnv`, with ``action_masks()``.

    Where the world has an exact model, one compiled call steps them all. Otherwise it is a
    `SyncVectorEnv`. Its `compiled` says which. Both give the same spaces, rewards, ends, masks and
    keys of `info`, but not the same random draws.

    Args:
        world: As in `make_env`. One that is already built is copied.
        num_envs: The number of copies.
        autoreset_mode: Gymnasium's: "NextStep", "SameStep" or "Disabled".
        arguments: The other arguments of `make_env`.

    >>> import ruleward as rw
    >>> envs = rw.make_vec("bridge", 3, task="F goal", rules="G !pit", max_steps=20)
    >>> _ = envs.reset(seed=0)
    >>> envs.compiled, envs.step([0, 1, 1])[0][:, 0].tolist()
    (True, [7, 15, 15])
    """
    num_envs = _arguments.integer("num_envs", num_envs, 1, _MOST_COPIES)
    if not isinstance(autoreset_mode, AutoresetMode):
        modes = [each.value for each in AutoresetMode]
        autoreset_mode = AutoresetMode(_arguments.option("autoreset_mode", autoreset_mode, modes))
    # Each copy reads the arguments again, and would find a generator of rules empty.
    arguments |= {
        name: list(each) for name, each in arguments.items() if isinstance(each, Iterator)
    }
    binding = bind(make_env(world, **arguments))
    if (own := _own_info(binding)) is not None:
        advice = _advice(binding) if "action_mask" in own else None
        if advice is not None or "action_mask" not in own:
            return CompiledVectorEnv(
                binding, num_envs, autoreset_mode, advice, with_prob="prob" in own
            )
    twins = []
    if isinstance(world, str):
        envs = [make_env(world, **arguments) for _ in range(num_envs)]
    else:
        # A table's functions have been tested to depend on their arguments alone.
        if not binding.is_exact or not binding.source.shows_state:
            refuse_functions_of_original(binding.env)
        twins = [Twin(binding.env) for _ in range(num_envs)]
        envs = [twin.env for twin in twins]
    if binding.tracker is None:
        envs = [Conforming(env) for env in envs]
    makers = [partial(envs.__getitem__, at) for at in range(num_envs)]
    vector = PlainVectorEnv(makers, autoreset_mode=autoreset_mode)
    vector.twins = twins
    return vector


def _own_info(binding: Binding) -> set[str] | None:
    """Return the world's own keys of `info`; None unless the model can stand in for its steps."""
    env, cost, tracker = binding.env, binding.spec.cost, binding.tracker
    if (
        not binding.is_exact
        or binding.needs_real_steps
        or env.render_mode is not None
        or binding.world.cut  # The model cannot tell such a truncation from an end.
        or (cost and cost.from_info)
        or (tracker and tracker.alternatives)
        or not is_numeric(env.observation_space)
        or not binding.fits_in_tables
    ):
        return None
    if binding.source.draws_from_model:
        return set()
    keys = _keys_seen(env, binding.actions)
    own = keys - _OUR_KEYS - _RULE_KEYS
    stray = ("cost" in keys and not cost) or ("is_success" in keys and not binding.spec.task)
    return own if own <= {"prob", "action_mask"} and not stray else None


def _keys_seen(env: Env, actions: Actions) -> set[str]:
    """Return the keys of `info` in some random episodes. Many worlds add one only at the end."""
    rng = np.random.default_rng(0)
    with restoring(env) as real:
        keys, masks = set(real.reset(seed=0)[1]), masks_of(real)
        for _ in range(_TRIAL_STEPS):
            action = rng.choice(np.flatnonzero(masks()) if masks else actions.n)
            _, _, terminated, truncated, info = real.step(actions.action(action))
            keys.update(info, real.reset()[1] if terminated or truncated else ())
    return keys


def _advice(binding: Binding) -> Array | None:
    """Return ``info["action_mask"]`` for each state, if a method gives it, as Taxi's does."""
    world, inner = binding.world, innermost(binding.env)
    if binding.spec.n_options > 1 or not callable(advise := getattr(inner, "action_mask", None)):
        return None
    return np.array(
        [advise(binding.source.observe(state)) for state in range(world.model.n_states)]
    )
