"""Numba's cache on disk, made so that a damaged or unwritable one costs only a compilation."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, serialize
from numba.core.runtime import rtsys


class _Sealed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores a checksum with each entry, since damaged machine code would load and then run."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        data = serialize.dumps(super().reduce(result))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, context: Any, entry: tuple[bytes, bytes]) -> Any:
        checksum, data = entry
        if hashlib.sha256(data).digest() != checksum:
            return None
        return super().rebuild(context, pickle.loads(data))


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """The compiled forms of one kernel. Raises RuntimeError if no cache folder is writable."""

    _impl_class = _Sealed

    def holds(self, types: tuple[Any, ...], context: Any) -> bool:
        """Return whether an entry is listed for arguments of these Numba types."""
        with suppress(Exception):
            return self._index_key(types, context.codegen()) in self._cache_file._load_index()  # noqa: SLF001
        return False

    def seconds_as_python(self, account: str) -> float:
        """Return the time as Python that earlier processes have charged to an `account`."""
        with suppress(OSError, ValueError):
            return max(0.0, float(self._path_of(account).read_bytes()))
        return 0.0

    def record_seconds_as_python(self, account: str, seconds: float) -> None:
        """Store that time. What a race loses here only puts compiling off a little."""
        with suppress(OSError):
            self._path_of(account).write_text(f"{seconds:.4f}", encoding="ascii")

    def _path_of(self, account: str) -> Path:
        return Path(self.cache_path, f"{self._impl.filename_base}.{account}.seconds")

    def load_overload(self, types: tuple[Any, ...], context: Any) -> Any:
        """Return the compiled form for arguments of these types, or None."""
        # Numba would first import all that its compiler knows, and SciPy's linear algebra with it.
        # That takes longer than loading every kernel, and compiled code needs only the allocator.
        rtsys.initialize(context)
        try:
            result = self._load_overload(types, context)
        except Exception:  # Unpickling damaged data can raise anything.
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save at once can give one file name to two entries.
        if result and result.signature.args == tuple(types):
            return result
        return None

    def save_overload(self, types: tuple[Any, ...], result: Any) -> None:
        """Store a compiled form, if the disk takes it."""
        with suppress(Exception):  # Saving reads the index, which may be damaged and read-only.
            super().save_overload(types, result)
