"""The ``ruleward`` command."""

from ruleward._cli.commands import app


def main() -> None:
    """Run the command line."""
    app(prog_name="ruleward")
