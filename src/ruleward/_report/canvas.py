"""Figures measured in points, in one style, and saving them. Nothing here touches pyplot."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection as Shapes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from ruleward._errors import InputError
from ruleward._files import PathLike, as_path, write_atomically
from ruleward._text import printable
from ruleward.worlds._board import INK, PAPER

MUTED = "#5b6472"
BLUE, PALE, AMBER, DANGER = "#1f5fa8", "#e9f0f9", "#ffcf5c", "#b3261e"

_FORMATS: dict[str, dict[str, None]] = {
    ".svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    ".png": {"Software": None},
    ".pdf": {"CreationDate": None},
}
"""With the metadata that is left out, so that the same picture gives the same bytes."""

_DPI, _LONGEST_SIDE = 200, 8000  # A picture that would be more pixels long gets a lower DPI.
_STYLE = {
    "text.parse_math": False,  # Users' "$x$" is text.
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "ruleward",
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "hatch.linewidth": 1.1,
    "legend.frameon": False,
}


class Picture(Figure):
    """A figure that a notebook shows even though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        return rendered(self, ".png", dpi=110)

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add bare axes, by their distance in points from the top left corner."""
        across, down = self.get_size_inches() * 72
        axes = self.add_axes(
            (left / across, 1 - (top + height) / down, width / across, height / down)
        )
        axes.set_axis_off()
        return axes

    def write(self, left: float, top: float, text: str, **style: Any) -> Any:
        """Add a line of text, by the position in points of its left middle."""
        across, down = self.get_size_inches() * 72
        return self.text(left / across, 1 - top / down, printable(text), va="center", **style)


def blank(width: float, height: float) -> Picture:
    """Return an empty picture of that size in points."""
    return Picture((width / 72, height / 72), facecolor=PAPER)


class Inset:
    """A picture on a user's axes. It is laid out as a `Picture` is, and then scaled to fit."""

    def __init__(self, axes: Axes, width: float, height: float) -> None:
        self._axes = axes
        self._width = width
        self._height = height
        self._parts: list[Axes | Text] = []
        axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
        axes.set_axis_off()

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add bare axes, as `Picture.place` does."""
        across = self._width
        down = self._height
        axes = self._axes.inset_axes(
            (left / across, 1 - (top + height) / down, width / across, height / down)
        )
        axes.set_axis_off()
        self._parts.append(axes)
        return axes

    def write(self, left: float, top: float, text: str, **style: Any) -> Any:
        """Add a line of text, as `Picture.write` does."""
        self._parts.append(self._axes.text(left, top, printable(text), va="center", **style))
        return self._parts[-1]

    def fitted(self) -> Figure:
        """Scale all that is measured in points to the size of the axes; return their figure."""
        figure = figure_of(self._axes)
        engine = figure.get_layout_engine()
        if engine:
            for part in self._parts:  # At their first size they would squeeze the axes.
                part.set_in_layout(False)
            engine.execute(figure)
        self._axes.apply_aspect()
        scale = self._axes.bbox.width * 72 / figure.dpi / self._width
        for artist in {each for part in self._parts for each in part.findobj()}:
            if isinstance(artist, Text):
                artist.set_fontsize(scale * float(artist.get_fontsize()))
            elif isinstance(artist, Line2D | Patch | Shapes):
                artist.set_linewidth(np.multiply(scale, artist.get_linewidth()).tolist())
            if isinstance(artist, Line2D):
                artist.set_markersize(scale * artist.get_markersize())
                artist.set_markeredgewidth(scale * artist.get_markeredgewidth())
        return figure


def surface(width: float, height: float, ax: Axes | None) -> Picture | Inset:
    """Return an empty picture of that size in points, or else one on the user's axes."""
    if ax is None:
        return blank(width, height)
    return Inset(ax, width, height)


def finished(drawn: Picture | Inset) -> Figure:
    """Return the figure that holds a `surface`."""
    if isinstance(drawn, Inset):
        return drawn.fitted()
    return drawn


def figure_of(axes: Axes) -> Figure:
    """Return the whole figure, even if the axes are in a subfigure."""
    return axes.figure.figure


def check_axes(ax: object) -> None:
    """Refuse an `ax` that is not one pair of Matplotlib's axes."""
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")


@contextmanager
def styled() -> Iterator[None]:
    """Use our style whatever the user's is, and put theirs back. It also decorates."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def width_of(text: str, size: float, weight: str = "normal") -> float:
    """Return the width in points of a line of text."""
    font = FontProperties(family="DejaVu Sans", size=size, weight=weight)
    with warnings.catch_warnings(action="ignore"):  # Saving says so if a glyph is missing.
        return float(text_to_path.get_text_width_height_descent(printable(text), font, False)[0])


def checked_path(path: object, suffixes: Collection[str] = tuple(_FORMATS)) -> None:
    """Refuse, before any work, a file whose name does not say a format that can be written."""
    if path is None:
        return
    if as_path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name of this file must end in {' or '.join(suffixes)}.")


@styled()
def rendered(figure: Figure, suffix: str, dpi: float = _DPI) -> bytes:
    """Return the content of a picture's file."""
    content = io.BytesIO()
    dpi = min(dpi, _LONGEST_SIDE / max(figure.get_size_inches()))
    with warnings.catch_warnings():
        if suffix == ".svg":  # Its text is set by the viewer, which has more fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(content, format=suffix[1:], dpi=dpi, metadata=_FORMATS[suffix])
    return content.getvalue()


def saved(figure: Figure, path: PathLike | None) -> Figure:
    """Write the picture if there is a `path`, and return it."""
    if path is not None:
        write_atomically(path, rendered(figure, Path(path).suffix.lower()))
    return figure


def inline_svg(content: bytes) -> str:
    """Return the ``<svg>`` of a file. Ids become ``data-part``, as several share one page."""
    text = content.decode()
    text = re.sub(r'<g id="[\w.]+_\d+"', "<g", text[text.index("<svg") :])
    return text.replace('<g id="', '<g data-part="')
