"""The one way in which kernels are compiled.

Numba's cache watches a function's own file only, so a kernel calls no kernel of another file and
reads no constant of another file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def _compile(function: Kernel, **options: Any) -> Kernel:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Kernel, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable, as in a read-only installation.
        return cast(Kernel, numba.njit(**options)(function))


def kernel(function: Kernel) -> Kernel:
    """Compile `function` on first use. It has no bounds checks: validate its input in Python."""
    return _compile(function)


def inlined(function: Kernel) -> Kernel:
    """Compile a small `function` into the kernels that call it. Python can call it too."""
    return _compile(function, inline="always")


def interpreted(function: Kernel) -> Kernel:
    """Return the Python original of a kernel, which also runs on arrays of Decimal."""
    return cast(Kernel, getattr(function, "py_func", function))
