"""``id = "module:id"``, where the module that registers the world lies beside the experiment file.

Its folder is written before its name, as in ``/lab/lakes.deep:Lake-v0``. Unlike a function's file,
it is imported under its own name, since an entry point such as "lakes.deep:Lake" asks for that.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ruleward._errors import InputError
from ruleward._experiments.functions import quietly_registering
from ruleward._files import as_path


def anchored_id(reference: str, folder: Path) -> str:
    """Name a module that lies in `folder` by its full path. Leave any other id as it is."""
    module, _, name = (part.strip() for part in reference.rpartition(":"))
    if not module:
        return reference
    given = folder / as_path(module.removesuffix(".py"))
    stem = given.parent.joinpath(*given.name.split("."))
    files = Path(f"{stem}.py"), stem / "__init__.py"
    if module.endswith(".py") or any(each.is_file() for each in files):
        return f"{given.parent.resolve() / given.name}:{name}"
    return reference


def split_id(reference: str) -> tuple[Path | None, str]:
    """Return an anchored module and the id that it registers; or None, and any other id whole."""
    module, _, name = reference.rpartition(":")
    if Path(module).name != module:
        return (Path(module), name)
    return (None, reference)


@contextmanager
def registered(reference: str) -> Iterator[str]:
    """Yield the id to give Gymnasium, while the module that registers it can be imported."""
    module, name = split_id(reference)
    if module is None:
        yield name
        return
    # It is imported afresh, since two experiments may each have a module of the same name.
    package = module.name.partition(".")[0]
    namesakes = [each for each in sys.modules if each.partition(".")[0] == package]
    hidden = {each: sys.modules.pop(each) for each in namesakes}
    folder = str(module.parent)
    sys.path.insert(0, folder)
    try:
        _import(module)
        yield name
    finally:
        sys.path.remove(folder)
        sys.modules.update(hidden)


def _import(module: Path) -> None:
    importlib.invalidate_caches()  # A sweep's worker has only just written the file.
    try:
        with quietly_registering():
            importlib.import_module(module.name)
    except Exception as error:  # The module is the user's, and may raise anything.
        raise InputError(f"{module} cannot be imported: {type(error).__name__}: {error}") from None
