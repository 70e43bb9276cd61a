"""The experiments that come with Ruleward. The first line of each file says what it is."""

import os
from pathlib import Path

from ruleward._errors import InputError, suggestion
from ruleward._files import as_path, entries_of, read_text


def examples() -> dict[str, Path]:
    """Return the file of each bundled experiment, by name."""
    files = sorted(entries_of(Path(__file__).with_name("examples")))
    return {path.stem: path for path in files if path.suffix == ".toml"}


def summary(path: Path) -> str:
    """Return the line that describes a bundled experiment."""
    return read_text(path).partition("\n")[0].removeprefix("# ")


def find(file_or_name: str) -> Path:
    """Return the user's file if it exists, and otherwise the bundled experiment of that name."""
    path = as_path(file_or_name)
    known = examples()
    name = file_or_name.strip().casefold()
    if name in known and not path.is_file():
        return known[name]
    if path.name == file_or_name and not path.suffix and not os.path.lexists(path):
        hint = suggestion(name, known) or f" The examples are {', '.join(known)}."
        raise InputError(f"{file_or_name}: there is no such file or bundled example.{hint}")
    return path
