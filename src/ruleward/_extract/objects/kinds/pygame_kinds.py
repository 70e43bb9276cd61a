"""The objects of pygame, and others that draw. They are known without importing their libraries."""

import sys
import zlib
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NoReturn

from ruleward._errors import NotExactError
from ruleward._extract.objects.chance import Placeholder
from ruleward._extract.objects.kinds.kind import (
    Keyed,
    OnlyPickled,
    UnfreezableError,
    WithSubclasses,
)
from ruleward._extract.objects.omissions import Pictures

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer


def _base_in(candidate: type, package: str, names: tuple[str, ...]) -> Any:
    """Return the class of a `package` with one of these `names` that a class derives from."""
    for base in candidate.__mro__:
        if str(base.__module__).partition(".")[0] == package and base.__name__ in names:
            return base
    return None


class Geometry(WithSubclasses):
    """A rectangle, a vector or a colour: a few numbers, in which games keep their state."""

    is_mutable = True
    _NAMES = ("Rect", "FRect", "Vector2", "Vector3", "Color")

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return _base_in(candidate, "pygame", cls._NAMES) is not None

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return not getattr(candidate, "__slots__", ())

    @staticmethod
    def save(value: Any) -> Any:
        return tuple(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        # A subclass may have an `update` of its own, as sprites do.
        _base_in(type(value), "pygame", Geometry._NAMES).update(value, *saved)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        freezer.opaque = True
        made: type = type(value)
        attributes = getattr(value, "__dict__", {})
        return (
            Geometry,
            made,
            tuple(value),
            tuple(attributes),
            freezer.freeze_all(attributes.values()),
        )

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, made, numbers, names, attributes = frozen
        value = thawer.note(made.__new__(made))
        Geometry.put_back(value, numbers)
        for name, attribute in zip(names, thawer.thaw_all(attributes), strict=True):
            vars(value)[name] = attribute
        return value


class Picture(WithSubclasses):
    """What a world makes in order to be rendered. It is frozen as if it had not been made.

    If steps turn out to need it, `Omissions.pictures` comes to say how much more to freeze.
    """

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return any(_base_in(candidate, *each) for each in _PICTURES.items())

    @staticmethod
    def can_restore(candidate: type) -> bool:
        return False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        omissions = freezer.omissions
        if omissions is None:
            return None
        freezer.opaque = True  # Even as a constant, it could keep what a step draws.
        omissions.note_picture()
        if omissions.pictures is Pictures.NOTHING:
            return None
        made: type = type(value)
        if _base_in(made, "pygame", ("Surface",)):
            return _Pixels.freeze_once(freezer, value, omissions.pictures)
        if _base_in(made, "pygame", ("Clock",)):
            return (FrameClock,)
        if _base_in(made, "pygame", ("Font",)):
            style = value.bold, value.italic, value.underline
            return Picture, Keyed((made, value.size("Sample text"), style), value)
        if _base_in(made, "pygame", ("Sound",)):
            return Picture, Keyed((made, value.get_length()), value)
        raise UnfreezableError(made)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        return frozen[1].value


_PICTURES = {
    "pygame": ("Surface", "Clock", "Font", "Sound", "Window"),
    "matplotlib": ("Artist", "FigureCanvasBase"),
    "PIL": ("FreeTypeFont", "ImageFont"),
}


class _Pixels(WithSubclasses):
    """The frozen form of a surface that steps use."""

    @staticmethod
    def freeze_once(freezer: "Freezer", value: Any, kept: Pictures) -> Hashable:
        """Return the shape and any pixels, or a reference if the surface has been met before."""
        reference = freezer.reference_to(value)
        if reference is not None:
            return reference
        is_simple = value.get_parent() is None and value.get_bytesize() > 1  # It has no palette.
        if not is_simple or getattr(value, "__dict__", None):
            raise UnfreezableError(type(value))
        freezer.note(value)
        pixels = b""
        if kept is Pictures.PIXELS:
            pixels = zlib.compress(value.get_buffer().raw, 1)
        freezer.size += len(pixels) // 8
        alpha = value.get_flags() & sys.modules["pygame"].SRCALPHA
        form = value.get_size(), alpha, value.get_bitsize(), value.get_masks()
        return (
            _Pixels,
            form,
            pixels,
            value.get_colorkey(),
            value.get_alpha(),
            tuple(value.get_clip()),
        )

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, form, pixels, colour_key, alpha, clip = frozen
        value = thawer.note(sys.modules["pygame"].Surface(*form))
        if pixels:
            value.get_buffer().write(zlib.decompress(pixels))
        value.set_colorkey(colour_key)
        if value.get_alpha() != alpha:
            value.set_alpha(alpha)
        value.set_clip(clip)
        return value


class _Elapsed(Placeholder):
    """The time that a `_QuickClock` gives. It may be dropped, and any use of it is refused."""

    def stands_for(self, *operands: Any) -> NoReturn:
        """Refuse."""
        raise NotExactError("its steps use the time from a pygame Clock. Count steps instead")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = stands_for
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = stands_for
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = stands_for
    __bool__ = __int__ = __float__ = __hash__ = stands_for


class _QuickClock:
    """Stands in for a clock that steps use to keep a frame rate. It never waits."""

    def tick(self, framerate: float = 0) -> _Elapsed:
        """Return a time that may not be used."""
        return _Elapsed()

    tick_busy_loop = get_time = get_rawtime = get_fps = tick


class FrameClock(WithSubclasses):
    """A `_QuickClock`, and the frozen form of a clock that steps use."""

    classes = (_QuickClock,)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        return (FrameClock,)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        return _QuickClock()


class Image(OnlyPickled):
    """One of Pillow's images. It may be a map, so its pixels count."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return _base_in(candidate, "PIL", ("Image",)) is not None

    @staticmethod
    def can_restore(candidate: type) -> bool:
        return False
