"""Single key presses from a terminal."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ruleward._errors import InputError

_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
_WINDOWS_ARROWS = {"H": "up", "P": "down", "M": "right", "K": "left"}
_KEY = re.compile(r"\x1b[\[O][0-9;]*([A-Z~])|(.)", re.DOTALL)


@contextmanager
def key_presses() -> Iterator[Iterator[str]]:
    """Yield the keys pressed: an arrow by its direction, and any other as its character."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("ruleward play needs a terminal, for both its input and its output.")
    if sys.platform == "win32":
        yield (_WINDOWS_ARROWS.get(key[1:], key.lower()) for key in iter(typer.getchar, ""))
        return
    import termios
    import tty

    # The mode is held throughout: switching it for each key would drop the keys typed meanwhile.
    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        yield _read(terminal)
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)


def _read(terminal: int) -> Iterator[str]:
    while typed := os.read(terminal, 4096):
        for sequence, plain in _KEY.findall(typed.decode(errors="replace")):
            yield _ARROWS.get(sequence, plain.lower())
