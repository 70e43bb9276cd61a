"""The private paths that specs saved by earlier releases name, and what each means today.

Gymnasium makes an environment again by importing each ``module:name`` in its spec. Today's specs
name public paths alone, so the table here never grows. No module of ours may take a name from it
unless the class there means exactly the same.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


def _public(name: str, /, **arguments: Any) -> Any:
    return resolve_name(f"ruleward:{name}")(**arguments)


def _cross_product(machine: Any, **arguments: Any) -> Any:
    from ruleward._spec.logic.former_meanings import task_as_meant

    if isinstance(machine, Mapping):
        machine = {name: task_as_meant(task) for name, task in machine.items()}
    elif isinstance(machine, list | tuple):
        machine = list(map(task_as_meant, machine))
    else:
        machine = task_as_meant(machine)
    return _public("CrossProduct", machine=machine, **arguments)


def _safety_monitor(rules: list[Any], **arguments: Any) -> Any:
    from ruleward._spec.logic.former_meanings import rule_as_meant

    meant = []
    for rule in rules:
        rewritten = rule_as_meant(rule)
        if rewritten is not rule:
            rewritten = str(rewritten)  # As text, so that the new spec can be saved as JSON too.
        meant.append(rewritten)
    return _public("SafetyMonitor", rules=meant, **arguments)


_shield = partial(_public, "Shield", kind="mask")  # What a spec that names no kind had.
_restored = partial(_public, "restore_wrapper")

RELEASED_PATHS: dict[str, Callable[..., Any]] = {
    # Both releases.
    "ruleward._envs.labelled:Labelled": partial(_public, "Labelled"),
    "ruleward.worlds._grid:GridWorld": partial(_public, "GridWorld"),
    # Release 4a80dfb.
    "ruleward._envs.cross_product:CrossProduct": _cross_product,
    "ruleward._envs.monitor:SafetyMonitor": _safety_monitor,
    "ruleward._envs.shield:Shield": _shield,
    # Release 378d71f.
    "ruleward._envs.costs:Costs": partial(_restored, name="Costs"),
    "ruleward._envs.specs:TimeLimit": partial(_restored, name="TimeLimit"),
    "ruleward._explore.explored:Explored": partial(_public, "Explored"),
    "ruleward._shields.shield:Shield": _shield,
    "ruleward._wrappers.clock:Clock": partial(_restored, name="Clock"),
    "ruleward._wrappers.cross_product:CrossProduct": _cross_product,
    "ruleward._wrappers.monitor:SafetyMonitor": _safety_monitor,
}


class ReleasedModules:
    """A finder and loader for those modules. Python asks it last, once it has found no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return how to load `name`, if it is a module in the table or a package above one."""
        for released in RELEASED_PATHS:
            if released.startswith((f"{name}:", f"{name}.")):
                return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        """Give `module` the names that the table lists for it."""
        for released, maker in RELEASED_PATHS.items():
            module_name, name = released.split(":")
            if module_name == module.__name__:
                setattr(module, name, maker)


def serve_released_paths() -> None:
    """Make the paths importable. Nothing is imported until a spec is used."""
    sys.meta_path.append(ReleasedModules())
