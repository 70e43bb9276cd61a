"""Unpacking a tar archive in memory, without trusting the sizes that it states."""

import gzip
import io
import lzma
import posixpath
import tarfile
import zlib
from typing import IO, Any, cast

from ruleward._errors import InputError
from ruleward._mdp.formats.explicit import check_bytes

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\0": lzma.open}
# A label takes three entries, and a header only a name: both are far beyond any real model.
_MOST_ENTRIES = 30_000
_LONGEST_HEADER = 1 << 14
_CHUNK = 1 << 20
_CONTENT = "the unpacked archive"


class _Headers:
    """The stream as `tarfile` sees it. It would read a header of any stated length at once."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.tell = stream.tell
        self._left = _MOST_ENTRIES * 4 * tarfile.BLOCKSIZE

    def read(self, size: int) -> bytes:
        self._left -= size
        if not 0 <= size <= _LONGEST_HEADER or self._left < 0:
            raise tarfile.ReadError("its headers are too long")
        return self._stream.read(size)

    def seek(self, position: int) -> int:
        check_bytes(position, _CONTENT)
        if position < self.tell():
            raise tarfile.ReadError("its entries overlap")
        return self._stream.seek(position)


def unpack(file: IO[bytes]) -> dict[str, bytes]:
    """Return the content of each file in a tar archive: plain, or compressed by gzip or xz."""
    magic = file.read(8)
    file.seek(0)
    opener = next((each for start, each in _DECOMPRESSORS.items() if magic.startswith(start)), None)
    try:
        with opener(file) if opener else file as stream:
            files = _entries(stream)
            while stream.read(_CHUNK):  # The checksum is at the very end.
                check_bytes(stream.tell(), _CONTENT)
    except (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"this is no UMB archive, or a damaged one: {error}.") from None
    except RecursionError:
        raise InputError("this archive is damaged: its headers are nested too deeply.") from None
    return files


def _entries(stream: IO[bytes]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    with tarfile.TarFile(fileobj=cast(io.BytesIO, _Headers(stream))) as archive:
        for count, entry in enumerate(archive):
            name = posixpath.normpath(entry.name).lstrip("/")
            if count >= _MOST_ENTRIES:
                raise tarfile.ReadError(f"it has more than {_MOST_ENTRIES:,} entries")
            if entry.isdir():
                continue
            if not entry.isfile() or entry.issparse() or entry.size < 0:
                raise tarfile.ReadError(f"{name!r:.80} is no plain file")
            if name in files:
                raise tarfile.ReadError(f"it holds {name!r:.80} twice")
            check_bytes(entry.offset_data + entry.size, _CONTENT)
            files[name] = stream.read(entry.size)
            if len(files[name]) < entry.size:
                raise tarfile.ReadError(f"it ends within {name!r:.80}")
    return files
