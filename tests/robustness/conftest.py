import os
import subprocess
import sys
from textwrap import dedent

import pytest

PRELUDE = """
import resource
resource.setrlimit(resource.RLIMIT_AS, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
import ruleward as rw
"""


@pytest.fixture
def capped(tmp_path):
    """Return a function that runs code in a fresh Python, under caps on memory and CPU time.

    The default time leaves room to compile kernels, where no earlier test has cached them.
    """

    def run(code, *, memory=2 << 30, seconds=180, status=0, before=(), env=None):
        program = PRELUDE.format(memory=memory, seconds=seconds) + dedent(code)
        # Each thread reserves address space, and their number depends on the machine.
        threads = {"OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2", "MALLOC_ARENA_MAX": "2"}
        done = subprocess.run(
            [*before, sys.executable, "-c", program],
            cwd=tmp_path,
            env=os.environ | threads | (env or {}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
