"""A kernel is compiled anew when any code that it could call has changed."""

import shutil
from pathlib import Path

import pytest

from ruleward import _jit
from ruleward._learn.td import td_kernel


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("_learn/td/updates.py", True),
        ("_learn/schedules.py", True),  # Imported by a name inside it.
        ("_mdp/draws.py", True),  # Imported as a module.
        ("_experiments/cli/verdict.py", False),
    ],
)
def test_the_hash_follows_the_imports(edited, changes, tmp_path, monkeypatch):
    before, copy = _jit.source_hash("._learn.td.td_kernel"), tmp_path / "ruleward"
    shutil.copytree(Path(_jit.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / edited).write_text((copy / edited).read_text() + "# edited\n")
    monkeypatch.setattr(_jit, "__file__", str(copy / "_jit.py"))
    monkeypatch.setattr(_jit, "source_hash", _jit.cache(_jit.source_hash.__wrapped__))
    assert (_jit.source_hash("._learn.td.td_kernel") != before) == changes


def test_the_hash_is_in_the_name_under_which_a_kernel_is_cached():
    kernels = [each.py_func for each in vars(td_kernel).values() if hasattr(each, "py_func")]
    own = [each.__qualname__ for each in kernels if each.__module__ == td_kernel.__name__]
    assert {name.rpartition("_")[2] for name in own} == {_jit.source_hash("._learn.td.td_kernel")}
