"""The kind of a `defaultdict`, which gains an entry whenever a new key is looked up.

An entry that equals the default gives what no entry gives. So such entries, and the order of the
keys, are no part of a state unless the code asks which keys there are. It thaws as a `Watched`
dict, which reports any such question. The search then begins again, and keeps every entry.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from ruleward._extract.objects.factories import identity_of, real_class
from ruleward._extract.objects.kinds.containers import Dict
from ruleward._extract.objects.kinds.instances import Pickled
from ruleward._extract.objects.kinds.kind import PLAIN, Classes, Keyed
from ruleward._extract.objects.omissions import Omissions

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer


class Watched(defaultdict[Any, Any]):
    """A `defaultdict` that tells its variable's `omissions` if code could see which keys it has."""

    __slots__ = ("factory", "omissions")
    factory: Hashable
    omissions: Omissions

    def __missing__(self, key: Any) -> Any:
        if identity_of(self.default_factory) != self.factory:  # What it names has changed.
            self.omissions.keep_default_entries()
        return super().__missing__(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        """Return an entry. With the dict's own default, a missing key cannot be told."""
        if not _is_same_plain(default, self.omissions.defaults[self.factory]):
            self.omissions.keep_default_entries()
        return super().get(key, default)


def _is_same_plain(one: Any, other: Any) -> bool:
    return type(one) in PLAIN and type(one) is type(other) and one == other


def _telling(name: str) -> Callable[..., Any]:
    def method(self: Watched, *arguments: Any) -> Any:
        self.omissions.keep_default_entries()
        if name in _COPYING:  # A copy is an ordinary one.
            return getattr(defaultdict(self.default_factory, dict.items(self)), name)(*arguments)
        return getattr(defaultdict, name)(self, *arguments)

    return method


_COPYING = ("copy", "__copy__", "__reduce_ex__", "__or__", "__ror__", "__repr__")
_READING = ("__len__", "__iter__", "__reversed__", "__contains__", "__eq__", "__ne__")
for _name in (
    *_COPYING,
    *_READING,
    *("keys", "values", "items", "setdefault", "pop", "popitem", "__delitem__"),
):
    setattr(Watched, _name, _telling(_name))


class DefaultDict(Dict):
    """A `defaultdict`. It is frozen in full unless its variable has `Omissions` that allow less."""

    classes: Classes = (defaultdict, Watched)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        omissions = freezer.omissions
        factory = identity_of(value.default_factory)
        if omissions is None or factory is None:
            return Pickled.freeze(freezer, value)
        freezer.note(value)
        freezer.opaque = True
        entries = list(dict.items(value))
        watcher = None
        if omissions.default_entries:
            watcher = omissions
            default = _frozen_default(freezer, value.default_factory, factory)
            entries = [(key, item) for key, item in entries if not freezer.omits(item, default)]
            entries.sort(key=_place_of)
        if type(value) is Watched and (value.factory != factory or watcher is None):
            value.omissions.keep_default_entries()  # What it lacks would now be missed.
        keys = freezer.freeze_all(key for key, _ in entries)
        if watcher and any(_goes_by_address(key) for key, _ in entries):
            watcher.keep_default_entries()
        items = freezer.freeze_all(item for _, item in entries)
        maker = Keyed(factory, real_class(value.default_factory))
        return DefaultDict, watcher, maker, keys, items

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, watcher, factory, keys, items = frozen
        if watcher is None:
            value = thawer.note(defaultdict(factory.value))
        else:
            value = thawer.note(Watched(factory.value))
            value.omissions = watcher
            value.factory = factory.key
        value.update(zip(thawer.thaw_all(keys), thawer.thaw_all(items), strict=True))
        return value


def _frozen_default(freezer: "Freezer", make: Callable[[], Any], factory: Hashable) -> Hashable:
    """Return the frozen form of what a factory makes. It is only made once."""
    assert freezer.omissions is not None
    defaults = freezer.omissions.defaults
    if factory not in defaults:
        defaults[factory] = None  # In a tree, the default is another dict with this factory.
        defaults[factory] = freezer.apart().freeze(make())
    return defaults[factory]


def _goes_by_address(key: Any) -> bool:
    """Return whether a copy of a key would have another hash, and so another place in the order."""
    if isinstance(key, tuple | frozenset):
        return any(map(_goes_by_address, key))
    hasher: object = type(key).__hash__
    return key is not None and hasher is object.__hash__


def _place_of(entry: tuple[Any, Any]) -> tuple[int, str]:
    """Order the keys in a way that does not depend on which was looked up first."""
    return hash(entry[0]), repr(entry[0])
