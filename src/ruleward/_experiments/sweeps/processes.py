"""Running jobs on this machine's cores, in joblib's worker processes.

Each worker has an executor to itself. With `joblib.Parallel`, or any shared pool, one crash would
end every run in progress and leave no way to tell which of them caused it.

joblib needs psutil to end a worker, which is why Ruleward depends on it. Without it joblib runs
pgrep, and where that is missing too it leaves the worker running and the sweep waiting.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from ruleward._experiments.sweeps.work import CRASHED, ONE_THREAD, Job, Outcome, perform

_WAKE_SECONDS = 0.5  # On Windows, Ctrl-C does not end a wait on a lock.


def run_in_processes(
    jobs: Mapping[str, Job], workers: int | None, keep: Callable[[str, Outcome], None]
) -> None:
    """Perform each job, and call `keep` with its name and outcome as soon as it ends."""
    waiting = list(jobs)[::-1]
    pool = [_Worker() for _ in range(min(workers or joblib.cpu_count(), len(jobs)))]
    busy: dict[Future[Outcome], tuple[str, _Worker]] = {}

    def occupy(worker: _Worker) -> None:
        if waiting:
            name = waiting.pop()
            busy[worker.begin(jobs[name])] = name, worker

    with warnings.catch_warnings():
        # Between two runs, joblib replaces a worker whose memory has grown. That loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        try:
            for worker in pool:
                occupy(worker)
            while busy:
                for future in wait(busy, _WAKE_SECONDS, FIRST_COMPLETED).done:
                    name, worker = busy.pop(future)
                    died = isinstance(future.exception(), BrokenProcessPool)
                    occupy(worker)
                    keep(name, CRASHED if died else future.result())
        finally:
            for worker in pool:
                worker.stop()


class _Worker:
    """One process, which is replaced if it dies."""

    def __init__(self) -> None:
        self._executor = _executor()

    def begin(self, job: Job) -> Any:
        try:
            return self._executor.submit(perform, job)
        except BrokenProcessPool:
            self.stop()
            self._executor = _executor()
            return self._executor.submit(perform, job)

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)


def _executor() -> Any:
    return ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=ONE_THREAD)


def _serve(parent: int) -> None:
    """Leave Ctrl-C and standard output to the sweep, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def watch() -> None:
        if sys.platform == "win32":  # There an orphan keeps its parent's number.
            sweep = multiprocessing.parent_process()
            if sweep:
                sweep.join()
        else:
            while os.getppid() == parent:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
