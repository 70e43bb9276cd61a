"""The kind of NetworkX's graphs, which are known without importing it."""

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ruleward._extract.objects.kinds.instances import Instance

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer


class Graph(Instance):
    """A graph. It keeps a view such as `nodes` once that is used, which changes nothing."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return str(candidate.__module__).startswith("networkx.classes.") and hasattr(
            candidate, "add_edge"
        )

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        made: type = type(value)
        attributes = {
            name: attribute
            for name, attribute in vars(value).items()
            if not isinstance(getattr(made, name, None), cached_property)
        }
        return Instance, made, tuple(attributes), freezer.freeze_all(attributes.values())
