"""Writing a sweep's folder: one writer at a time, and each run whole or not at all."""

import itertools
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ruleward._errors import InputError
from ruleward._experiments.folder import RESULT
from ruleward._experiments.result import Result
from ruleward._experiments.sweeps.manifest import (
    DAMAGED,
    MANIFEST,
    RUNS,
    Group,
    Manifest,
    failure_file,
)
from ruleward._experiments.sweeps.work import Outcome
from ruleward._files import NewerFormatError, entries_of, scratch_beside, write_atomically
from ruleward._interrupts import uninterrupted
from ruleward._text import printable, setting_text

_LOCK = ".lock"


@contextmanager
def claimed(folder: Path, wanted: Manifest) -> Iterator[Manifest]:
    """Make `folder` this sweep's, and keep other writers out until the block ends.

    It yields the manifest with the numbers that the groups have in this folder.
    """
    lock = FileLock(folder / _LOCK)
    try:
        with _writing(folder):
            _placed(folder, wanted)
            folder.mkdir(parents=True, exist_ok=True)
            _acquire(lock, folder)
            manifest, dropped = _placed(folder, wanted)  # Another sweep may have been quicker.
            for name in dropped:
                failure_file(folder, name).unlink(missing_ok=True)
            write_atomically(folder / MANIFEST, manifest.to_json())
            for half_written in folder.glob(f"{RUNS}/.*.partial"):
                shutil.rmtree(half_written, ignore_errors=True)
            for name, _, _ in manifest.runs():
                if is_stored(folder, name):
                    _set_aside_if_damaged(folder, name)
        yield manifest
    finally:
        lock.release()


def is_stored(folder: Path, name: str) -> bool:
    """Say whether the run of that name has finished."""
    return (folder / RUNS / name).is_dir()


def store(folder: Path, name: str, outcome: Outcome) -> None:
    """Keep a run as a run folder, or record why there is none."""
    target = folder / RUNS / name
    failure = failure_file(folder, name)
    with uninterrupted(), _writing(folder):
        if outcome.error is not None:
            failure.parent.mkdir(exist_ok=True)
            write_atomically(failure, f"{outcome.error}\n".encode(errors="replace"))
            return
        scratch = scratch_beside(target)
        scratch.mkdir(parents=True)
        for file, content in outcome.files.items():
            write_atomically(scratch / file, content)
        scratch.rename(target)  # Atomic, so `is_stored` never sees half a run.
        failure.unlink(missing_ok=True)


def _set_aside_if_damaged(folder: Path, name: str) -> None:
    """Move a run whose result cannot be read, with its agent, so that it is done again."""
    run = folder / RUNS / name
    try:
        Result.load(run / RESULT)
    except NewerFormatError:
        raise
    except InputError as error:
        places = (folder / DAMAGED / f"{name}-{number}" for number in itertools.count(1))
        place = next(each for each in places if not each.exists())
        place.parent.mkdir(exist_ok=True)
        run.rename(place)
        warnings.warn(
            f"{error} This run is done again. What it held is kept in {place}.", stacklevel=2
        )


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from None


def _acquire(lock: FileLock, folder: Path) -> None:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        warnings.warn(f"{folder}: a sweep is running here. Waiting for it to end.", stacklevel=2)
        lock.acquire()


def _placed(folder: Path, wanted: Manifest) -> tuple[Manifest, list[str]]:
    """Return `wanted` as numbered in `folder`, and the names of the runs there that it drops.

    A sweep may change in any way that leaves a place for every finished run.
    """
    stored = _held(folder)
    if stored is None:
        return wanted.numbered(), []
    held = stored.migrated(wanted)
    manifest = wanted.numbered(held)
    dropped = []
    digests = {name: manifest.groups[group].digest for name, group, _ in manifest.runs()}
    for name, group, seed in held.runs():
        if digests.get(name) == held.groups[group].digest:
            continue
        if is_stored(folder, name):
            _refuse_if_outdated(folder, stored.groups[group], wanted)
            raise InputError(
                f"{folder}: this folder holds a different sweep, with "
                f"{_difference(held.groups[group], seed, manifest)}. A sweep can gain seeds, "
                "variants and values, but must keep those of its finished runs. Give a new folder."
            )
        dropped.append(name)
    return manifest, dropped


def _refuse_if_outdated(folder: Path, stored: Group, wanted: Manifest) -> None:
    for group in wanted.groups:
        if stored.digest in group.outdated:
            raise InputError(
                f"{folder}: the runs here were made when this file was read as version 1, and it "
                f"now means something else. To resume, write {group.outdated[stored.digest]}. "
                "Or give a new folder."
            )


def _held(folder: Path) -> Manifest | None:
    """Return the sweep in `folder`, if any. Refuse a place that holds anything else of worth."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise InputError(f"{folder}: this is a file. Give the sweep a new folder.")
    # Listed first, because a sweep that starts meanwhile writes its manifest before the rest.
    occupied = any(not entry.name.startswith(".") for entry in entries_of(folder))
    if (folder / MANIFEST).exists():
        try:
            return Manifest.load(folder)
        except NewerFormatError:
            raise
        except InputError as error:
            raise InputError(
                f"{error} Only this file says which sweep the runs here belong to. Restore it, or "
                "give the sweep a new folder."
            ) from None
    if occupied:
        raise InputError(f"{folder}: this holds something other than a sweep. Give a new one.")
    return None


def _difference(group: Group, seed: int, wanted: Manifest) -> str:
    if seed not in wanted.seeds:
        return f"other seeds, such as {seed}"
    if all(each.settings != group.settings for each in wanted.groups):
        return f"other settings, such as {printable(setting_text(group.settings))}"
    return "another experiment or label function"
