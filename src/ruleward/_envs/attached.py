"""The wrapper that adds any memory to an environment."""

from gymnasium.utils import RecordConstructorArgs

from ruleward._envs.comparing import with_comparisons
from ruleward._envs.tracking import Tracking, tracker_for
from ruleward._errors import InputError
from ruleward._extract.checks.reading import check_propositions
from ruleward._extract.gym.adapting import World, as_env, check_order
from ruleward._spec.machines.signals import without_signals
from ruleward._spec.memories.memory import Memory, Role


class Attached(Tracking, RecordConstructorArgs):
    """An environment with one more memory. It goes anywhere inside the clock and the shield.

    Args:
        env: A world, with or without other memories.
        memory: The memory, which must be shown.
        obs_type: How all the memories are shown. None keeps the form of those inside.
    """

    ruleward_layer = "memory"

    def __init__(self, env: World, memory: Memory, obs_type: str | None = None) -> None:
        RecordConstructorArgs.__init__(self, memory=memory, obs_type=obs_type)
        env = as_env(env)
        check_order(env, "clock")
        if Role.SHOWN not in memory.roles or not memory.fields:
            raise InputError(
                f"The memory {memory.name!r} needs Role.SHOWN and a field. Otherwise no policy "
                "could tell its states apart."
            )
        env = with_comparisons(env, list(without_signals(memory.propositions)))
        tracker = tracker_for(env, [memory], obs_type)
        check_propositions(env, {f"The memory {memory.name!r}": memory.propositions})
        Tracking.__init__(self, env, tracker)
