"""How mistakes, warnings and Ctrl-C reach the user: as plain lines and an exit status."""

import errno
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ruleward._errors import RulewardError
from ruleward._free_memory import within_memory
from ruleward._interrupts import interrupted_once

_MISTAKE = 2
INTERRUPTED = 130


def tell(message: str) -> None:
    """Print on standard error, which leaves standard output to the result."""
    typer.echo(message, err=True)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show each warning once on one line, and end without a traceback on a mistake or Ctrl-C."""
    shown: set[str] = set()

    def show(message: Warning | str, *_where: object, **_options: object) -> None:
        line = " ".join(str(message).split())
        if line not in shown:
            shown.add(line)
            tell(f"Warning: {line}")

    with interrupted_once(), warnings.catch_warnings():
        warnings.showwarning = show
        try:
            with within_memory("The command"):
                yield
        except RulewardError as error:
            tell(f"Error: {error}")
            raise typer.Exit(_MISTAKE) from None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            tell(f"Error: the output cannot be written: {error.strerror}.")
            raise typer.Exit(_MISTAKE) from None
        except KeyboardInterrupt:
            tell("Stopped by Ctrl-C.")
            raise typer.Exit(INTERRUPTED) from None
