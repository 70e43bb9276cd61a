"""Remembering the tests against real steps that have passed, so that calls need not repeat them."""

import threading
from typing import Generic, TypeVar

Finding = TypeVar("Finding")

SPOT_CHECK = 100
"""The real steps that a world still takes when it has passed before, for what no digest shows."""

_REMEMBERED = 256


class Passed(Generic[Finding]):
    """What the latest tests that passed have found, by the `fingerprint` of what each tested.

    A failure is never kept. Nor is anything about a world whose fingerprint is None.
    """

    def __init__(self) -> None:
        self._findings: dict[bytes, Finding] = {}
        self._lock = threading.Lock()

    def get(self, key: bytes | None) -> Finding | None:
        """Return what the test found, or None if it must be run."""
        if key is None:
            return None
        return self._findings.get(key)

    def add(self, key: bytes | None, finding: Finding) -> None:
        """Note that a test has passed."""
        if key is None:
            return
        with self._lock:
            self._findings[key] = finding
            if len(self._findings) > _REMEMBERED:
                del self._findings[next(iter(self._findings))]
