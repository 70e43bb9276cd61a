"""``sweep.json``: which sweep a folder holds, and where each of its runs belongs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from ruleward._files import json_text, located, read_versioned
from ruleward._schema import Section

VERSION = 1
MANIFEST, RUNS, FAILURES = "sweep.json", "runs", "failures"


class Group(Section):
    """The runs that differ in their seed only. `digest` stands for their experiment."""

    settings: dict[str, Any]
    digest: str


class Manifest(Section):
    """Each group is run once with each seed."""

    version: int = VERSION
    seeds: Annotated[list[int], Field(min_length=1)]
    groups: Annotated[list[Group], Field(min_length=1)]

    def runs(self) -> Iterator[tuple[str, int, int]]:
        """Yield each run's name, the index of its group, and its seed, in the sweep's order."""
        for group in range(len(self.groups)):
            for seed in self.seeds:
                yield f"{group + 1:03}-seed-{seed}", group, seed

    def to_json(self) -> str:
        """Return the content of the file."""
        return json_text(self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the manifest of a sweep's folder."""
        data = read_versioned(folder / MANIFEST, VERSION, "sweep")
        with located(folder / MANIFEST):
            return cls.read(data)


def failure_file(folder: Path, name: str) -> Path:
    """Return the file that says why a run left no agent."""
    return folder / FAILURES / f"{name}.txt"
