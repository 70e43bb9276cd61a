import pytest
from typer.testing import CliRunner

from ruleward._cli.commands import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command in an empty folder, on an experiment if one is given; return its output."""
    monkeypatch.chdir(tmp_path)

    def run(name, *options, experiment=None, file="mine.toml", status=0):
        if experiment is not None:
            (tmp_path / file).write_text(experiment, encoding="utf-8")
            options = (file, "--out", "out", *options)
        done = CliRunner().invoke(app, [name, *options], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    return run
