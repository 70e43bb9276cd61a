"""The objects of pygame, which are known without importing it."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from ruleward._extract.objects.kinds.kind import WithSubclasses

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer


class Window(WithSubclasses):
    """What pygame makes as a world is rendered. It is frozen as if it had not been opened."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        # Games keep their state in the others, such as a Rect, a Vector2 or a group of sprites.
        is_pygames = str(candidate.__module__).partition(".")[0] == "pygame"
        return is_pygames and candidate.__name__ in ("Surface", "Clock", "Font", "Sound", "Window")

    @staticmethod
    def can_restore(candidate: type) -> bool:
        return False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        return None
