"""The kind of a weak reference, as from a helper object back to its environment."""

import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import gymnasium

from ruleward._extract.objects.kinds.kind import Classes, Kind, UnfreezableError

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer


class WeakReference(Kind):
    """A weak reference to an environment. Of any other object, a state cannot say when it dies."""

    classes: Classes = (weakref.ReferenceType,)
    has_attributes = False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        target = value()
        if value.__callback__ or not (isinstance(target, gymnasium.Env) and freezer.knows(target)):
            raise UnfreezableError(type(value))
        return WeakReference, freezer.freeze(target)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        return weakref.ref(thawer.thaw(frozen[1]))
