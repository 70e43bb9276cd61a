"""Filling the templates. All text is escaped, and only our own pictures are let through."""

import base64
import platform
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from ruleward import __version__
from ruleward._files import write_atomically
from ruleward._free_memory import OutOfMemoryError, within_memory
from ruleward._report.canvas import inline_svg, rendered
from ruleward._text import csv_text

_PACKAGES = ("gymnasium", "numpy", "scipy", "numba")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ruleward._report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, make: Callable[[], bytes]) -> bool:
    """Make a page and write it; or, since a page is never worth a failed run, warn."""
    try:
        with within_memory("Drawing"):
            write_atomically(path, make())
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        if isinstance(error, OutOfMemoryError):
            reason = str(error)
        warnings.warn(f"{path} could not be made. All else is saved. {reason}", stacklevel=2)
        return False
    return True


def filled(template: str, **content: Any) -> bytes:
    """Return a whole page, which needs no other file."""
    versions = {"ruleward": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _PACKAGES}
    page = _TEMPLATES.get_template(template).render(versions=versions, **content)
    return page.encode(errors="replace")  # A file's name may be no Unicode.


def embedded(figure: Figure) -> dict[str, Any]:
    """Return a picture for a template: its markup, and its own width in pixels."""
    return _inlined(figure, rendered(figure, ".svg"))


def _inlined(figure: Figure, svg: bytes) -> dict[str, Any]:
    return {"svg": Markup(inline_svg(svg)), "width": round(figure.get_figwidth() * 96)}


def saveable(
    figure: Figure, name: str, data: Sequence[Mapping[str, object]], *, pdf: bool = True
) -> dict[str, Any]:
    """Return `embedded`, with links that save the picture and its `data` under `name`.

    The `pdf` takes twice as long as the picture itself, and the others next to no time.
    """
    svg = rendered(figure, ".svg")
    contents = {("svg", "image/svg+xml"): svg}
    if pdf:
        contents["pdf", "application/pdf"] = rendered(figure, ".pdf")
    contents["csv", "text/csv"] = csv_text(data).encode(errors="replace")
    files = {
        f"{name}.{suffix}": f"data:{kind};base64,{base64.b64encode(content).decode()}"
        for (suffix, kind), content in contents.items()
    }
    return _inlined(figure, svg) | {"files": files}
