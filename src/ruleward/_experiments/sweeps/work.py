"""One run of a sweep, as a worker sees it: plain data comes in, and bytes go back."""

import os
import tempfile
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

from ruleward._errors import RulewardError
from ruleward._experiments import running
from ruleward._experiments.experiment import Experiment
from ruleward._experiments.folder import Destination
from ruleward._experiments.sweeps.sources import relocated, unpacked

# Workers fill the cores themselves, and a sum split among threads may round another way.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL")}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"


@dataclass(frozen=True)
class Job:
    """An experiment with its seed, and the text of its functions' files.

    The frontiers are the same for every seed, so only the `first` of a group finds them.
    """

    experiment: Experiment
    sources: dict[str, str]
    first: bool = False


@dataclass(frozen=True)
class Outcome:
    """The files of a run folder, or else the `error` that left no agent."""

    files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    warnings: tuple[str, ...] = ()


CRASHED = Outcome(error="The worker process died during this run. It may have run out of memory.")


def perform(job: Job) -> Outcome:
    """Train and check, in silence: a worker's progress bar would garble the sweep's."""
    with (
        # Windows cannot remove a file that the user's code has left open.
        tempfile.TemporaryDirectory(prefix="ruleward-", ignore_cleanup_errors=True) as scratch,
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
        warnings.catch_warnings(record=True) as caught,
    ):
        code = Path(scratch, "code")
        try:
            outcome = Outcome(files=_files(job, code, Path(scratch, "run")))
        except BaseException as error:  # The user's code may raise anything, even SystemExit.
            kind = "" if isinstance(error, RulewardError) else f"{type(error).__name__}: "
            outcome = Outcome(error=f"{kind}{error}".replace(f"{code}{os.sep}", ""))
    return replace(outcome, warnings=tuple(dict.fromkeys(str(each.message) for each in caught)))


def _files(job: Job, code: Path, folder: Path) -> dict[str, bytes]:
    with unpacked(job.sources, code):
        run = running.run(relocated(job.experiment, code), curve=True, frontiers=job.first)
    if isinstance(run.failure, KeyboardInterrupt):  # Half a run must not pass for a finished one.
        raise run.failure
    run = replace(run, experiment=run.experiment.with_functions(job.experiment.functions()))
    return {path.name: path.read_bytes() for path in Destination(folder).write(run).iterdir()}
