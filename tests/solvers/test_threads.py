import multiprocessing
import threading

import numpy as np
import pytest

import ruleward as rw
from ruleward import _threads
from ruleward._envs.bind import bind
from ruleward._experiments.sweeps.work import ONE_THREAD
from ruleward._product.targets import Total
from ruleward._solvers import sweep_order
from ruleward._solvers.graph import Graph


def field(side=60):
    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.1, "P", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    rows = ["".join(row) for row in cells]
    return rw.GridWorld(rows, rewards={"G": 1, "P": -1}, terminal="GP", slip=0.2)


@pytest.fixture
def small_shares(monkeypatch):
    monkeypatch.setattr(sweep_order, "_LANE", 10)
    monkeypatch.setattr(_threads, "_SPAN", 500)


def solved():
    plan = rw.solve(field(), 0.98)
    return plan.value.low, plan.value.high, [plan.predict(cell) for cell in range(0, 3600, 7)]


def test_results_do_not_depend_on_the_threads(monkeypatch, request):
    undivided = solved()
    request.getfixturevalue("small_shares")
    found = []
    for count in "125":
        monkeypatch.setenv("NUMBA_NUM_THREADS", count)
        found.append(solved())
    assert found[0] == found[1] == found[2]
    assert max(found[0][0], undivided[0]) <= min(found[0][1], undivided[1])


def test_lanes_hold_every_tile_once_and_read_no_other_lane(small_shares):
    problem = bind(field())
    process = Total().process(product := problem.products.first(), problem.allowed(product))
    order = sweep_order.tiles_of(process, sweep_order.ideal_order(process, Graph(process)))
    mdp = process.mdp
    lanes, seam = sweep_order.lanes_of(order, len(order.number), 0)
    assert sum(len(lane) > 0 for lane in lanes) >= 4
    assert sorted(np.concatenate([*lanes, seam])) == list(range(len(order.number)))
    lane_of = np.full(process.n_states, -1)
    for number, lane in enumerate(lanes):
        for place in lane:
            lane_of[order.states[order.begins[place] : order.begins[place + 1]]] = number
    reader = lane_of[np.repeat(mdp.choice_states(), np.diff(mdp.first_outcome))]
    read = lane_of[mdp.successor]
    assert ((reader == read) | (reader < 0) | (read < 0)).all()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_no_thread_is_left_and_a_fork_can_solve(small_shares):
    before, expected = set(threading.enumerate()), solved()
    assert set(threading.enumerate()) <= before
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(solved).get(120) == expected


def test_a_worker_of_a_sweep_has_one_thread(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")
    assert _threads.thread_count() == 4
    for name, value in ONE_THREAD.items():
        monkeypatch.setenv(name, value)
    assert _threads.thread_count() == 1


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert _threads._quota(tmp_path) == cores
