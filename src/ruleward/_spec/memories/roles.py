"""Whether a memory keeps to what it declares, and which memories can go together."""

import math
from collections.abc import Sequence

from ruleward._errors import InputError
from ruleward._spec.machines.edges import Reward
from ruleward._spec.memories.memory import Memory, MemoryState, Role

_SINGLE = Role.SUCCEEDS, Role.ACCEPTS, Role.TIMES, Role.GUARDS


def undeclared(memory: Memory, role: Role) -> InputError:
    """Return the error for a memory that does what it has not declared."""
    return InputError(f"The memory {memory.name!r} needs Role.{role.name} among its roles.")


def check_state(memory: Memory, state: MemoryState) -> None:
    """Refuse a state that does not fit the fields, since its observation could be another's."""
    if len(state) != len(memory.fields):
        raise InputError(
            f"The memory {memory.name!r} moved to {state}, but its state must have one number "
            f"for each of its fields, of which it has {len(memory.fields)}."
        )
    for value, field in zip(state, memory.fields, strict=True):
        if field.size is not None and not 0 <= value < field.size:
            raise InputError(
                f"The memory {memory.name!r} moved to {state}, but its field {field.key!r} must "
                f"lie in range({field.size}). Give the field a larger size, or keep within it."
            )


def check_pay(memory: Memory, pay: Reward) -> None:
    """Refuse what tables could not hold: a function that was not listed, or no finite number."""
    if callable(pay):
        if pay not in memory.reward_functions:
            raise InputError(f"The memory {memory.name!r} must list {pay} in its reward_functions.")
    elif not math.isfinite(pay):
        raise InputError(f"The memory {memory.name!r} pays {pay}, which is no finite number.")


def check_together(memories: Sequence[Memory]) -> None:
    """Refuse memories that would compete for something of which there is only one."""
    for place, memory in enumerate(memories):
        if any(memory is earlier for earlier in memories[:place]):
            raise InputError(f"The memory {memory.name!r} is attached twice. Make a second one.")
        # An `offers` that nobody calls would go unnoticed, unlike any other role's deed.
        overrides = getattr(memory.offers, "__func__", None) is not Memory.offers
        if overrides and Role.NARROWS not in memory.roles and Role.ACCEPTS not in memory.roles:
            raise undeclared(memory, Role.NARROWS)
    for role in _SINGLE:
        _at_most_one(f"have Role.{role.name}", [m for m in memories if role in m.roles])
    _at_most_one("add options", [m for m in memories if m.n_options > 1])
    _at_most_one("draw its start", [m for m in memories if m.start_names])
    _at_most_one("pay by a function", [m for m in memories if m.reward_functions])
    if any(Role.ACCEPTS in memory.roles for memory in memories):
        # The reward of a never-ending task only marks its accepting steps.
        paying = [m for m in memories if Role.PAYS in m.roles]
        _at_most_one("pay where the task never ends", paying)


def _at_most_one(deed: str, memories: Sequence[Memory]) -> None:
    if len(memories) > 1:
        names = " and ".join(repr(memory.name) for memory in memories)
        raise InputError(f"Only one memory can {deed}, and {names} do.")
