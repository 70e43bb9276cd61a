"""Reading users' text files, and writing files so that a failure loses nothing."""

import io
import json
import os
import re
import shutil
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ruleward._errors import InputError, RulewardError
from ruleward._limits import limits

PathLike = str | os.PathLike[str]

_CHUNK = 1 << 20
_SCRATCH = re.compile(r"\.([^/\\]+)\.[0-9a-f]{8}\.partial")
# What the file managers of macOS, Windows and KDE leave in a folder that was only looked at.
_LITTER = re.compile(
    r"\.DS_Store|\._.*|\.localized|Icon\r|(eh)?thumbs\.db|desktop\.ini|\.directory", re.IGNORECASE
)


class NewerFormatError(InputError):
    """A file is from a later release, so it is unreadable without being damaged."""


def as_path(path: object) -> Path:
    """Return `path` with a leading ``~`` expanded, if it could name a file."""
    with suppress(UnicodeEncodeError):
        if isinstance(path, str | os.PathLike) and b"\0" not in os.fsencode(path):
            # Unlike Path's method, this leaves alone a name like ~draft, which is no user's.
            return Path(os.path.expanduser(path))  # noqa: PTH111
    raise InputError(f"Expected the name of a file, not {path!r:.60}.")


def is_litter(path: Path) -> bool:
    """Say whether `path` is a file that a file manager made for itself, and so of no worth."""
    return bool(_LITTER.fullmatch(path.name)) and path.is_file()


def entries_of(folder: Path) -> list[Path]:
    """Return what `folder` holds, apart from litter."""
    return [entry for entry in folder.iterdir() if not is_litter(entry)]


def read_bytes(path: PathLike) -> bytes:
    """Return the content of a file that is within the limit on size."""
    content = io.BytesIO()
    try:
        with as_path(path).open("rb") as file:
            # In pieces, since one read would reserve as much memory as the limit allows.
            while content.tell() <= limits.file_bytes:
                chunk = file.read(_CHUNK)
                if not chunk:
                    break
                content.write(chunk)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    if content.tell() > limits.file_bytes:
        raise limits.error("file_bytes", f"{path}: the file is too large")
    return content.getvalue()


def decode(content: bytes) -> str:
    """Return UTF-8 as text, without a byte-order mark and with plain line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: PathLike) -> str:
    """Return the text of a UTF-8 file, as `decode` gives it."""
    content = read_bytes(path)
    with located(path):
        return decode(content)


def parse_toml(text: str) -> dict[str, Any]:
    """Return the tables of a TOML document."""
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError("not valid TOML: its brackets are nested too deeply.") from None


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put `where` in front of the message of any user's mistake raised inside."""
    try:
        yield
    except RulewardError as error:
        raise type(error)(f"{where}: {error}") from None


def scratch_beside(path: Path) -> Path:
    """Return an unused hidden name on the same file system, from which a rename is atomic."""
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.partial")


def write_atomically(path: PathLike, content: bytes | str) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    target = as_path(path).resolve()
    if os.path.exists(target) and not target.is_file():  # noqa: PTH110
        raise InputError(f"{path}: cannot be written: it is a folder, a pipe or a device.")
    scratch = scratch_beside(target)
    try:
        with scratch.open("xb") as file:
            with suppress(OSError):  # There may be no earlier file, or no permissions on this disk.
                shutil.copymode(target, scratch)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        shown = _SCRATCH.sub(r"\1", str(path))  # A scratch folder is known by what it will become.
        # Windows does not replace a file that is open, as a table in a spreadsheet is.
        in_use = isinstance(error, PermissionError) and os.path.exists(scratch)  # noqa: PTH110
        advice = " If another program has it open, close it there." if in_use else ""
        raise InputError(f"{shown}: cannot be written: {error.strerror}.{advice}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def check_version(found: object, newest: int, kind: str) -> None:
    """Refuse a format version that this release does not know."""
    if type(found) is not int or found < 1:
        raise InputError(f"version must be a whole number from 1, not {found!r}.")
    if found > newest:
        raise NewerFormatError(
            f"this {kind} has format version {found}, and this release reads up to {newest}. "
            "Upgrade Ruleward."
        )


def read_versioned(path: Path, newest: int, kind: str) -> Any:
    """Return the content of a JSON file, unless its format is newer than `newest`."""
    text = read_text(path)
    with located(path):
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}.") from None
        if isinstance(data, dict):
            check_version(data.get("version"), newest, kind)
    return data


def json_text(document: object) -> str:
    """Return strict JSON, which has no NaN and no infinity."""
    return json.dumps(document, indent=2, allow_nan=False) + "\n"
