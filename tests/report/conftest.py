import os
import shutil

import pytest
from selenium import webdriver
from typer.testing import CliRunner

from ruleward._experiments.cli.commands import app

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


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


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver: apt-get install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        started.get("about:blank")
        started.get_log("performance")
        yield started
