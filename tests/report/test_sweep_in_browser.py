"""A sweep's page in real Chromium."""

import base64
import csv
import io
import re
from pathlib import Path
from xml.etree import ElementTree

from selenium.webdriver.support.wait import WebDriverWait

from ruleward._experiments.sweeps import sweep as running
from ruleward._experiments.sweeps.work import perform

HOSTILE = "</script><img src=a>'$x$"
# Through the lava the goal is two steps away, and round it four. The frontier joins those two.
STUDY = f"""
world = {{ map = ["SLg", "..."], labels = {{ L = "lava", g = "goal" }}, max_steps = 9 }}
task.formula = "F goal"
safety = {{ rules = ["G !lava"], max_risk = 0.1, shield = "none" }}
learner = {{ steps = 2000, gamma = 0.5, epsilon = 1, alpha = 1, checkpoints = 1000 }}

[sweep]
seeds = 2

[sweep.variants]
"{HOSTILE}" = {{}}
shield = {{ safety.shield = "mask" }}
broken = {{ learner.alpha = -1 }}
"""


def saved(element):
    """Return the content of each file that the links in `element` save."""
    links = [
        (x.get_attribute("download"), x.get_attribute("href"))
        for x in element.find_elements("css selector", "a[download]")
    ]
    return {name: base64.b64decode(address.partition(",")[2]) for name, address in links}


def lines(content):
    return list(csv.reader(io.StringIO(content.decode())))[1:]


def test_a_reader_sees_who_won_opens_a_run_and_saves_its_figures(browser, command, monkeypatch):
    def here(jobs, workers, keep):
        for name, job in jobs.items():
            keep(name, perform(job))

    monkeypatch.setattr(running, "run_in_processes", here)
    printed = command("sweep", experiment=STUDY, status=1)
    assert 'at most 10%: Only one kept within the bound in every run: "shield".\n' in printed
    browser.get(Path("out/report.html").resolve().as_uri())
    top = browser.find_element("tag name", "header").text
    for words in HOSTILE, "F goal", "G !lava", "10%", 'in every run: "shield"', '"broken" (2 of 2)':
        assert words in top

    files = saved(browser.find_element("tag name", "main"))
    points = [
        (name, float(x), float(y)) for name, x, y in lines(files["return_against_risk_1.csv"])
    ]
    assert set(points) == {
        ("frontier", 0, 0.125),
        ("frontier", 1, 0.5),
        (HOSTILE, 1, 0.5),
        ("shield", 0, 0.125),
    }
    assert {line[2] for line in lines(files["violations.csv"]) if line[0] == "shield"} == {"0.0"}

    first, *_, failed = browser.find_elements("css selector", ".run")
    assert "alpha" in failed.text
    first.find_element("tag name", "summary").click()
    own = WebDriverWait(browser, 30).until(lambda _: saved(first))
    assert "learner.epsilon" in first.text
    assert lines(own["001-seed-0-value.csv"]) == [["1000", "0.5"], ["2000", "0.5"]]
    for name, content in (files | own).items():
        if name.endswith(".svg"):
            assert ElementTree.fromstring(content).tag.endswith("svg")
        elif name.endswith(".pdf"):
            table = content[int(content.split()[-2]) :]
            assert table.startswith(b"xref")
            for number, offset in enumerate(re.findall(rb"(\d{10}) 00000 n", table), 1):
                assert content[int(offset) :].startswith(b"%d 0 obj" % number)

    narrow = {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", narrow)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 340
    assert browser.get_log("browser") == []
