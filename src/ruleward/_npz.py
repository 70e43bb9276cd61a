"""NumPy archives of plain arrays, which agents and shields are saved as. None holds a pickle."""

import io
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ruleward._arrays import Array
from ruleward._errors import InputError, LimitError, RulewardError
from ruleward._files import PathLike, as_path, located

# What zipfile, NumPy, json and our own reading raise on a damaged file.
_READ_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def opened_archive(path: PathLike, kind: str) -> Iterator[zipfile.ZipFile]:
    """Yield the archive at `path`. Whatever goes wrong in the block refuses it as no `kind`."""
    with located(path):
        try:
            with as_path(path).open("rb") as file, zipfile.ZipFile(file) as archive:
                yield archive
        except RulewardError:
            raise
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror or error}.") from None
        except MemoryError:
            raise LimitError("there is not enough memory for what this file holds.") from None
        except _READ_ERRORS:
            raise InputError(
                f"this is not a Ruleward {kind}, or it is damaged or cut short."
            ) from None


def read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read an array of numbers. Unlike `np.load`, this reserves no memory on its header's word."""
    entry = archive.getinfo(f"{name}.npy")
    if (
        entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        or entry.header_offset < 0
    ):
        raise ValueError
    content = archive.read(entry)
    head = io.BytesIO(content)
    np.lib.format.read_magic(head)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(head)
    if dtype.kind not in "iuf":
        raise ValueError
    values = np.frombuffer(content, dtype, offset=head.tell())
    return values.reshape(shape, order="F" if by_columns else "C")
