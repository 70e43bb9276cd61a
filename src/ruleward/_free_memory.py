"""How much memory this process may still take, and refusing work that needs more."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ruleward._errors import LimitError

_SMALL = 20_000_000  # Asking the system takes longer than filling so few bytes is worth.
_RESERVE = 150_000_000  # For threads and the compiler, which abort if they get no memory.
_WAY_OUT = "Use a smaller world or fewer rules, or a machine with more memory"

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


class OutOfMemoryError(LimitError):
    """The work needs more memory than the machine, the container or the process has left."""


def free_bytes() -> int:
    """Return the least of what the machine, the control groups and the resource limits leave."""
    import psutil

    return min([int(psutil.virtual_memory().available), *_left_in_groups(), *_left_by_rlimits()])


def _left_by_rlimits() -> Iterator[int]:
    if sys.platform != "linux":  # Others have no such limits, or do not enforce them.
        return
    import resource

    import psutil

    used = psutil.Process().memory_info()
    for kind, taken in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield limit - taken


def _left_in_groups() -> Iterator[int]:
    """Yield what is left in this process's control group, and in each that contains it."""
    try:
        lines = _OWN_GROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2.
            root = _GROUPS
            names = "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            root = _GROUPS / "memory"
            names = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:  # A container may see its own group as the root.
            try:
                yield _left_in(root / group, *names)
            except (OSError, ValueError):  # It is not visible, or its limit is "max".
                continue


def _left_in(group: Path, limit: str, usage: str, prefix: str) -> int:
    left = int((group / limit).read_text()) - int((group / usage).read_text())
    for line in (group / "memory.stat").read_text().splitlines():
        name, amount = line.split()
        if name in (f"{prefix}inactive_file", f"{prefix}active_file"):
            left += int(amount)  # Cached files count as used, but give way.
    return left


def require_memory(needed: float, what: str, way_out: str = _WAY_OUT) -> None:
    """Refuse to go on unless `needed` more bytes are free.

    Args:
        needed: An estimate that errs low, so that only what cannot fit is refused.
        what: What needs them, as the subject of a sentence.
        way_out: What the user can do.
    """
    if needed < _SMALL:
        return
    free = max(free_bytes() - _RESERVE, 0)
    if needed > free:
        raise OutOfMemoryError(
            f"{what} needs at least {_size(needed)} of memory, and {_size(free)} is free. "
            f"{way_out}."
        )


def _size(n_bytes: float) -> str:
    if n_bytes < 1e9:
        return f"{n_bytes / 1e6:.0f} MB"
    return f"{n_bytes / 1e9:,.1f} GB"


@contextmanager
def within_memory(what: str) -> Iterator[None]:
    """Turn running out of memory in the block into a refusal, which says `what` ran out."""
    try:
        yield
    except MemoryError:
        raise OutOfMemoryError(f"{what} ran out of memory. {_WAY_OUT}.") from None
