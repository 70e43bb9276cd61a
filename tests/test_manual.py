"""The programs in the README and the docs run, and the manual covers the public API."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ruleward as rw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def programs(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(programs, PAGES)), ids=lambda page: page.name)
def test_the_programs_on_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for program in programs(page):
        if re.match(r"# \w+\.py\n", program):  # One that names its file is a process of its own.
            subprocess.run([sys.executable, "-c", program], check=True, timeout=300)
        else:
            exec(compile(program, page.name, "exec"), names)
    assert names["rw"] is rw


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == ["index.md"]


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    public = [*rw.__all__, *rw.worlds.__all__]
    assert [name for name in public if not re.search(rf"[`.]{name}\b", reference)] == []
