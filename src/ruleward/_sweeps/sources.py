"""The Python files of a label function, carried to workers that share no disk with the user."""

import ast
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ruleward._experiments.experiment import Experiment
from ruleward._experiments.labelling import split_reference
from ruleward._files import located, read_text


def label_file(experiment: Experiment) -> Path | None:
    """Return the user's file that holds the label function, if there is one."""
    if not isinstance(experiment.world.labels, str):
        return None
    module, _ = split_reference(experiment.world.labels)
    return Path(module) if module.endswith(".py") else None


def relocated(experiment: Experiment, folder: Path) -> Experiment:
    """Return the experiment with its label function's file in `folder`."""
    if (file := label_file(experiment)) is None:
        return experiment
    labels = f"{folder / file.name}:{split_reference(experiment.world.labels)[1]}"
    world = experiment.world.model_copy(update={"labels": labels})
    return experiment.model_copy(update={"world": world})


def gather(experiment: Experiment) -> dict[str, str]:
    """Return the text of the label function's file and of all that it imports from its folder."""
    if (file := label_file(experiment)) is None:
        return {}
    folder, waiting, found = file.parent, [file], {}
    while waiting:
        path = waiting.pop()
        if (name := path.relative_to(folder).as_posix()) in found:
            continue
        with located("world.labels"):
            found[name] = read_text(path)
        for module in _imported_names(found[name]):
            waiting += [*folder.glob(f"{module}.py"), *folder.glob(f"{module}/**/*.py")]
    return found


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
    own = {name.partition("/")[0].removesuffix(".py") for name in sources}
    before = set(sys.modules)
    try:
        yield
    finally:
        for module in set(sys.modules) - before:
            if module.partition(".")[0] in own:
                del sys.modules[module]
