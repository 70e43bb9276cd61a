"""The user's functions that an experiment file names, as ``module:function``."""

import importlib
import importlib.util
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from ruleward._errors import InputError, suggestion
from ruleward._files import as_path


def split_reference(reference: str) -> tuple[str, str]:
    """Return the module or the file, and the function, that `reference` names."""
    module, _, function = (part.strip() for part in reference.rpartition(":"))
    if not module or not function.isidentifier():
        raise InputError(f'expected "module:function", not {reference!r}.')
    return module, function


def anchored(reference: str, folder: Path) -> str:
    """Name a module that lies in `folder` by its full path, so that it is found from anywhere."""
    module, function = split_reference(reference)
    path = folder / as_path(module if module.endswith(".py") else module.replace(".", "/") + ".py")
    if module.endswith(".py") or (not module.startswith(".") and path.is_file()):
        module = str(path.resolve())
    return f"{module}:{function}"


def imported(reference: str, key: str) -> Callable[..., Any]:
    """Return the function that `reference` names under `key`, such as "world.labels"."""
    name, function = split_reference(reference)
    try:
        module = (
            _run_file(Path(name), key) if name.endswith(".py") else importlib.import_module(name)
        )
    except Exception as error:  # The module is the user's, and may raise anything.
        raise InputError(f"{name} cannot be imported: {type(error).__name__}: {error}") from None
    found = getattr(module, function, None)
    if not callable(found):
        others = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{name} has no function {function!r}.{suggestion(function, others)}")
    return _blamed(found, key)


def _blamed(function: Callable[..., Any], key: str) -> Callable[..., Any]:
    """Return `function`, with whatever it raises turned into a message that names the line."""

    @wraps(function, updated=())
    def blamed(*step: Any, **options: Any) -> Any:
        try:
            return function(*step, **options)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[:2][-1]
            raise InputError(
                f"the function in {key} raised {error!r} at {place.filename}, line {place.lineno}."
            ) from error

    return blamed


@contextmanager
def quietly_registering() -> Iterator[None]:
    """A file is run once for each key that names it, and so registers its worlds again."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        yield


def _run_file(path: Path, key: str) -> ModuleType:
    """Import a file afresh, since two experiments may each have a module of the same name."""
    name = f"_ruleward_{key.rpartition('.')[2]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None  # noqa: PT018
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = str(path.parent)
    sys.path.insert(0, folder)
    try:
        with quietly_registering():
            spec.loader.exec_module(module)
    finally:
        sys.path.remove(folder)
    return module
