"""What a run found, and its JSON form."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PlainSerializer

from ruleward._errors import InputError
from ruleward._files import check_version, located, read_text
from ruleward._schema import Section

VERSION = 1

# JSON has no infinity, so it travels as text.
_Bound = Annotated[
    float,
    BeforeValidator(lambda bound: float(bound) if bound in ("inf", "-inf") else bound),
    PlainSerializer(lambda bound: str(bound) if math.isinf(bound) else bound),
]


class Interval(Section):
    """Bounds on one figure or, in a sampled result, its confidence interval."""

    low: _Bound
    high: _Bound


class ShieldResult(Section):
    """What a shield promises, and the best chance of success without it and with it."""

    risk: Interval
    success_before: Interval | None = None
    success_after: Interval | None = None


class SampleResult(Section):
    """How a policy was sampled, and why it could not be checked exactly."""

    episodes: int
    confidence: float
    reason: str


class CurvePoint(Section):
    """The greedy policy's figures after so many steps, and the violating episodes until then."""

    steps: int
    value: Interval
    success: Interval | None = None
    violation: Interval | None = None
    violations: int


class Result(Section):
    """The content of ``result.json``. Without a check, `method` is None and `error` says why."""

    version: int = VERSION
    release: str
    seed: int
    steps: int
    episodes: int
    compiled: bool
    method: str | None = None
    gamma: float | None = None
    max_steps: int | None = None
    value: Interval | None = None
    optimum: Interval | None = None
    success: Interval | None = None
    violation: Interval | None = None
    shield: ShieldResult | None = None
    sample: SampleResult | None = None
    error: str | None = None
    curve: list[CurvePoint] | None = None

    def to_json(self) -> str:
        """Return the result as strict JSON."""
        return json.dumps(self.model_dump(), indent=2, allow_nan=False) + "\n"

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a ``result.json``."""
        data = read_versioned(path, VERSION, "result")
        with located(path):
            return cls.read(data)


def read_versioned(path: Path, newest: int, kind: str) -> Any:
    """Return the content of a JSON file, unless its format is newer than `newest`."""
    text = read_text(path)
    with located(path):
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}.") from None
        if isinstance(data, dict):
            check_version(data.get("version"), newest, kind)
    return data
