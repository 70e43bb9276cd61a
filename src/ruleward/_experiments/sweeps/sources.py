"""The Python files of worlds, labels, costs and wrappers, carried to workers that share no disk."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ruleward._experiments.experiment import Experiment
from ruleward._experiments.functions import split_reference
from ruleward._experiments.world_module import split_id
from ruleward._files import is_litter, located, read_text

_SUBFOLDER = re.compile(r"^(world|safety)\.[^/]*/")


def _subfolder(key: str) -> str:
    """Return where a function's files go, below one folder. No module can have a key's name."""
    return "" if key == "world.labels" else f"{key}/"


def _files(experiment: Experiment) -> Iterator[tuple[str, Path, str]]:
    """Yield the key, the file and the name of each function that is in a file of the user's.

    For a world, they are its anchored module and its id.
    """
    for key, reference in experiment.functions().items():
        if key == "world.id":
            place, name = split_id(reference)
            if place:
                yield key, place, name
            continue
        module, function = split_reference(reference)
        if module.endswith(".py"):
            yield key, Path(module), function


def relocated(experiment: Experiment, folder: Path) -> Experiment:
    """Return the experiment with its functions' files where `unpacked` puts them in `folder`."""
    return experiment.with_functions(
        {
            key: f"{folder / _subfolder(key) / file.name}:{function}"
            for key, file, function in _files(experiment)
        }
    )


def gather(experiment: Experiment) -> dict[str, str]:
    """Return the text of each function's file and of all that it imports from its folder."""
    found: dict[str, str] = {}
    for key, file, _ in _files(experiment):
        folder = file.parent
        waiting = _module_files(folder, file.name) if key == "world.id" else [file]
        while waiting:
            path = waiting.pop()
            name = _subfolder(key) + path.relative_to(folder).as_posix()
            if name in found:
                continue
            with located(key):
                found[name] = read_text(path)
            for module in _imported_names(found[name]):
                waiting += _module_files(folder, module)
    return found


def _module_files(folder: Path, module: str) -> list[Path]:
    """Return the file of a module in `folder`, or all those of its package."""
    top = module.partition(".")[0]
    files = [*folder.glob(f"{top}.py"), *folder.glob(f"{top}/**/*.py")]
    return [each for each in files if not is_litter(each)]


def _imported_names(source: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Running it will say what is wrong.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


@contextmanager
def unpacked(sources: Mapping[str, str], folder: Path) -> Iterator[None]:
    """Write the files into `folder`. Afterwards forget their modules, so no run sees another's."""
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    inside = (_SUBFOLDER.sub("", name) for name in sources)
    own = {name.partition("/")[0].removesuffix(".py") for name in inside}
    before = set(sys.modules)
    try:
        yield
    finally:
        for module in set(sys.modules) - before:
            if module.partition(".")[0] in own:
                del sys.modules[module]
