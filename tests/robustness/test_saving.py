"""Damaged agent files, a full disk and a kill while saving."""

import io
import os
import pickle
import random
import shutil
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ruleward as rw

TESTS = Path(__file__).parents[1]
AGENT = TESTS / "learn" / "agent_v1.npz"
MACHINE = TESTS / "spec" / "machines" / "machine_v1.toml"
RUN = TESTS / "experiments" / "run_v1"
DAMAGED = r"agent\.npz: this is not a Ruleward agent, or it is damaged"

SAVERS = (
    f"import sys; sys.path.append({str(TESTS)!r})"
    + """
import os, signal
from pathlib import Path
from ruleward._experiments.folder import Destination
from specimens import read_run
run, machine = read_run(Path("run")), rw.RewardMachine.load("machine.toml")
savers = {
    "agent.npz": lambda: run.agent.save("agent.npz"),
    "machine.toml": lambda: machine.save("machine.toml"),
    "run": lambda: Destination(Path("run"), replace=True).write(run),
}
"""
)


def with_q(path, content):
    with zipfile.ZipFile(AGENT) as good, zipfile.ZipFile(path, "w") as changed:
        for name in good.namelist():
            changed.writestr(name, content if name == "q.npy" else good.read(name))
    return path


def header(descr, shape):
    stream = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


def test_an_agent_cut_short_anywhere_is_refused(tmp_path):
    content = AGENT.read_bytes()
    for length in range(0, len(content), len(content) // 100):
        (tmp_path / "agent.npz").write_bytes(content[:length])
        with pytest.raises(rw.RulewardError, match=DAMAGED):
            rw.load_agent(tmp_path / "agent.npz")


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    content, good, rng = AGENT.read_bytes(), rw.load_agent(AGENT), random.Random(0)
    directory, refusals = range(len(content) - 260, len(content)), set()
    for at in [*directory, *rng.sample(range(len(content)), 300)]:
        flipped = bytearray(content)
        flipped[at] ^= 1 << rng.randrange(8)
        (tmp_path / "agent.npz").write_bytes(flipped)
        try:
            agent = rw.load_agent(tmp_path / "agent.npz")
        except rw.RulewardError as error:
            refusals.add(str(error).partition(": ")[2])
            continue
        assert np.array_equal(agent.q_table, good.q_table)
        assert np.array_equal(agent.rewards, good.rewards)
    assert refusals == {"this is not a Ruleward agent, or it is damaged or cut short."}


def test_a_pickle_is_never_run(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    pickled, path = pickle.dumps(Touching()), tmp_path / "agent.npz"
    path.write_bytes(pickled)
    with pytest.raises(rw.RulewardError, match=DAMAGED):
        rw.load_agent(path)
    with pytest.raises(rw.RulewardError, match=DAMAGED):
        rw.load_agent(with_q(path, header("|O", (1,)) + pickled))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    "content",
    [
        header("<f8", (10**14, 4)),
        header("<U2", (1, 1)) + bytes(8),
        header("<f8", (0, 4)).replace(b"}", b"("),
        b"not an array",
    ],
    ids=["huge", "text", "unclosed header", "no header"],
)
def test_a_foreign_array_is_refused(tmp_path, content):
    with pytest.raises(rw.RulewardError, match=DAMAGED):
        rw.load_agent(with_q(tmp_path / "agent.npz", content))


def test_another_programs_archive_is_refused(tmp_path):
    np.savez(tmp_path / "agent.npz", weights=np.ones(3))
    with pytest.raises(rw.RulewardError, match=DAMAGED):
        rw.load_agent(tmp_path / "agent.npz")


@pytest.fixture
def earlier(tmp_path):
    """Put earlier results in the working folder, and return their contents."""
    shutil.copy(AGENT, tmp_path / "agent.npz")
    shutil.copy(MACHINE, tmp_path / "machine.toml")
    shutil.copytree(RUN, tmp_path / "run")
    return contents(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_full_disk_is_named_and_costs_nothing_saved(capped, tmp_path, earlier):
    code = """
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for save in savers.values():
    try:
        save()
    except rw.RulewardError as error:
        print(error)
"""
    said = capped(SAVERS + code).splitlines()
    assert contents(tmp_path) == earlier
    names = ["agent.npz", "machine.toml", tmp_path / "run" / "experiment.toml"]
    assert said == [f"{name}: cannot be written: File too large." for name in names]


def test_a_kill_while_writing_costs_nothing_saved(capped, tmp_path, earlier):
    code = """
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
for save in savers.values():
    if os.fork() == 0:
        save()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
    assert capped(SAVERS + code).split()[-3:] == [str(-signal.SIGKILL)] * 3
    after = contents(tmp_path)
    assert {path: after[path] for path in earlier} == earlier
    assert all(".partial" in str(path) for path in after.keys() - earlier.keys())


def test_a_kill_between_the_renames_of_a_replacement_leaves_both_runs(capped, tmp_path, earlier):
    code = """
rename = Path.rename
Path.rename = lambda *paths: (rename(*paths), os.kill(os.getpid(), signal.SIGKILL))
savers["run"]()
"""
    capped(SAVERS + code, status=-signal.SIGKILL)
    agents = list(tmp_path.glob("*/agent.npz"))
    assert [rw.load_agent(path).steps for path in agents] == [
        rw.load_agent(RUN / "agent.npz").steps
    ] * 2
    assert earlier[tmp_path / "run" / "agent.npz"] in [path.read_bytes() for path in agents]


def test_saving_keeps_permissions_and_replaces_no_pipe(tmp_path):
    agent, private, pipe = rw.load_agent(AGENT), tmp_path / "agent.npz", tmp_path / "pipe"
    private.touch(0o600)
    agent.save(private)
    assert (private.stat().st_mode & 0o777, rw.load_agent(private).steps) == (0o600, agent.steps)
    os.mkfifo(pipe)
    with pytest.raises(rw.RulewardError, match="a pipe"):
        agent.save(pipe)
    assert pipe.is_fifo()


@pytest.mark.parametrize("path", [None, 3, "a\0b", "\ud800"], ids=ascii)
def test_what_names_no_file_is_refused(path):
    for use in rw.load_agent, rw.load_agent(AGENT).save, rw.RewardMachine.load:
        with pytest.raises(rw.RulewardError, match="the name of a file"):
            use(path)
