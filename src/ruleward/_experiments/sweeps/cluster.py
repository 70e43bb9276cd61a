"""Running jobs on Ray. Nothing else imports Ray, which is an extra."""

import ipaddress
import logging
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray.exceptions import OutOfMemoryError, RayError, WorkerCrashedError

from ruleward._errors import InputError
from ruleward._experiments.sweeps.work import CRASHED, ONE_THREAD, Job, Outcome, perform

_MOST_QUEUED = 2_000  # Each `ray.wait` is given all the queued runs, so their number is bounded.
_RETRIES = 2  # After the loss of a worker or a node. An error in the run is an `Outcome` instead.
_CONNECT_SECONDS = 10
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def run_on_ray(
    jobs: Mapping[str, Job], workers: int | None, keep: Callable[[str, Outcome], None]
) -> None:
    """Perform each job on the connected cluster, and call `keep` as soon as one ends."""
    # With any `max_retries` but 0, Ray retries for ever a task that its memory monitor kills.
    task = ray.remote(num_cpus=1, max_retries=0)(perform)
    losses: Counter[str] = Counter()
    waiting = list(jobs)[::-1]
    busy: dict[Any, str] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < (workers or _MOST_QUEUED):
                name = waiting.pop()
                busy[task.remote(jobs[name])] = name
            for done in ray.wait(list(busy))[0]:
                name = busy.pop(done)
                try:
                    outcome = ray.get(done)
                except RayError as error:
                    losses[name] += 1
                    if losses[name] <= _RETRIES:
                        waiting.insert(0, name)  # Last, when it may have more memory to itself.
                        continue
                    outcome = _lost(error)
                keep(name, outcome)
    finally:
        for unfinished in busy:
            ray.cancel(unfinished, force=True)


def _lost(error: RayError) -> Outcome:
    if isinstance(error, WorkerCrashedError):
        return CRASHED
    if isinstance(error, OutOfMemoryError):
        return Outcome(
            error="Ray ended this run because its machine was short of memory. Try fewer jobs."
        )
    return Outcome(error=f"Ray could not do this run: {error}")


@contextmanager
def connected(address: str, workers: int | None) -> Iterator[None]:
    """Join the cluster at `address`, or start one if that is "local", and leave it afterwards."""
    word = address.casefold()
    if ray.is_initialized():
        if word != "auto":
            raise InputError('This program is connected to Ray already. To use that, give "auto".')
        yield
        return
    try:
        if word == "local":
            _start_local(workers)
        else:
            _join(word if word == "auto" else address)
        yield
    finally:
        ray.shutdown()


def _start_local(workers: int | None) -> None:
    """Start a Ray that listens on loopback and contacts no other host.

    Ray's options do not suffice. Unless its clusters are switched off, it replaces a loopback
    address with the one that routes to a public name server. And with the dashboard and usage
    reports off it still starts the dashboard's process, which asks cloud metadata services where
    it is running. So two private names are replaced, and a Ray in which they have changed is
    refused before it starts.
    """
    alone = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with patch.dict(os.environ, alone | ONE_THREAD), ExitStack() as patches:
        try:
            patches.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            patches.enter_context(patch("ray._private.node.Node.start_api_server"))
            address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
            confined = ipaddress.ip_address(address).is_loopback
        except (AttributeError, ImportError, ValueError):
            confined = False
        if not confined:
            raise InputError(
                f'Ray {ray.__version__} cannot be kept to this machine, so "local" does not start '
                "it. Leave out the Ray address to use this machine's cores, install Ray 2.61, or "
                "start Ray yourself and give its address."
            )
        # If it found a TPU, Ray would ask Google's metadata service about it.
        ray.init("local", num_cpus=workers, resources={"TPU": 0}, include_dashboard=False, **_QUIET)


def _join(address: str) -> None:
    try:
        if address != "auto":
            _check_reachable(address)
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ImportError, RayError) as error:
        raise InputError(f"The Ray cluster at {address!r} cannot be used: {error}") from None


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens there. Ray would go on trying for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not parts.hostname or not (parts.port or parts.scheme):
        raise ValueError('expected "local", "auto", "HOST:PORT" or "ray://HOST:PORT".')
    if parts.port:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
