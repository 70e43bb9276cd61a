"""The ``ruleward`` command."""

import gc
import io
import signal
import sys

from ruleward._experiments.cli.commands import app
from ruleward._experiments.cli.terminal import INTERRUPTED


def main() -> None:
    """Run the command line."""
    # Importing and compiling make many objects and little garbage. At Python's own pace, searching
    # them takes a sixth of a short run, and as the process ends there is no need to at all.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What the console cannot encode is spelt out, as Python does on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # On Windows, Typer would else take the formula ~a for somebody's home folder.
        app(prog_name="ruleward", windows_expand_args=False)
    except SystemExit as end:
        if end.code == INTERRUPTED:  # A further press would print a traceback from an exit hook.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise
    finally:
        gc.freeze()
