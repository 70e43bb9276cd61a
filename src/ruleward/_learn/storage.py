"""The file form of an agent: a NumPy archive of arrays and one JSON document."""

import io
import json
from collections.abc import Hashable
from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._extract.gym.reported import Reported
from ruleward._files import PathLike, check_version, write_atomically
from ruleward._learn.agent_state import (
    HIERARCHICAL,
    LAGRANGIAN,
    AgentState,
    History,
    QTable,
    Settings,
)
from ruleward._learn.checkpoints import Checkpoint
from ruleward._learn.constraint import Constraint
from ruleward._learn.episodes import EPISODES, STEPS, VIOLATIONS
from ruleward._learn.hrm.options import TABLES, Options
from ruleward._learn.model_based.experience import Experience
from ruleward._learn.schedules import SCHEDULES
from ruleward._learn.sheet_storage import SHEET_ARRAYS, read_sheets, stored_sheets
from ruleward._npz import opened_archive, read_array
from ruleward._solvers.bounds import Bounds
from ruleward._spec.logic.labels import as_labels
from ruleward._spec.machines.building import counter_values
from ruleward._verify.tabular import Spaces

VERSION = 6
_RELEASED_VERSIONS = (1, 5, 6)
"""Version 1 has no constraint, options, moves, layout or first action. Before version 6, the names
that no step had reported were not kept, so there the count of violations stands."""
_WITH_UNCONFIRMED_NAMES = 6
_FORMAT = "ruleward agent"
_ARRAYS = ("q", "rewards", "lengths")


def save(agent: AgentState, path: PathLike) -> None:
    """Write `agent` to exactly `path`."""
    history = agent.history
    table = agent.table
    document: dict[str, Any] = {
        "format": _FORMAT,
        "version": VERSION,
        "settings": {name: _plain(value) for name, value in vars(agent.settings).items()},
        "spaces": agent.spaces._asdict(),
        "rng": agent.rng.bit_generator.state,
        "steps": history.steps,
        "violations": history.violations,
        "unconfirmed_names": agent.unconfirmed_names,
        "compiled": agent.compiled,
        "counters_met": agent.met,
        "keys": list(table.rows),
    }
    if agent.curve:
        document["curve"] = [
            [astuple(x) if isinstance(x, Bounds) else x for x in each] for each in agent.curve
        ]
    if agent.experience is not None:
        seen = agent.experience
        document["experience"] = {"states": list(seen.states), "outcomes": list(seen.records())}
    if agent.constraint:
        document["constraint"] = asdict(agent.constraint)
    tables: dict[str, Any] = {}
    options = agent.options
    if options:
        document["options"] = {
            "states": list(options.states)[: len(options.controller)],
            "configs": list(options.configs),
            "label_sets": [sorted(labels) for labels in options.label_sets],
        }
        tables = {name: getattr(options, name)[: len(options.states)] for name in TABLES}
    if table.moves is not None:
        document["moves"] = True
        tables["moves"] = table.moves[: len(table.rows)]
    if table.sheets is not None:
        document["sheets"], arrays = stored_sheets(table.sheets)
        tables |= arrays
    archive = io.BytesIO()
    np.savez_compressed(
        archive,
        document=np.frombuffer(json.dumps(document, default=_tagged).encode(), np.uint8),
        q=table.values[: len(table.rows)],
        rewards=history.rewards[: history.episodes],
        lengths=history.lengths[: history.episodes],
        **tables,
    )
    write_atomically(path, archive.getvalue())


def _plain(setting: object) -> object:
    for kind, schedule in SCHEDULES.items():
        if isinstance(setting, schedule):
            return {"kind": kind, **asdict(setting)}
    return setting


def _tagged(key: object) -> object:
    """Spell the kinds of key that JSON lacks."""
    if isinstance(key, bytes):
        return {"bytes": key.hex()}
    if isinstance(key, frozenset):
        return {"set": sorted(key, key=repr)}
    if isinstance(key, np.generic):
        return key.item()
    raise InputError(
        f"An agent cannot be saved with observations like {key!r:.60}. Use numbers, strings, "
        "bytes, or tuples and frozensets of these."
    )


def _key(spelt: Any) -> Hashable:
    if isinstance(spelt, list):
        return tuple([part if type(part) is int else _key(part) for part in spelt])
    if isinstance(spelt, dict):
        if "bytes" in spelt:
            return bytes.fromhex(spelt["bytes"])
        return frozenset(map(_key, spelt["set"]))
    key: Hashable = spelt
    return key


def load(path: PathLike) -> AgentState:
    """Read what `save` wrote, in this release or an earlier one."""
    with opened_archive(path, "agent") as archive:
        document = json.loads(read_array(archive, "document").tobytes())
        _check_format(document)
        arrays = {name: read_array(archive, name) for name in _ARRAYS}
        if "options" in document:
            arrays |= {name: read_array(archive, name) for name in TABLES}
        if "moves" in document:
            arrays["moves"] = read_array(archive, "moves")
        if "sheets" in document:
            arrays |= {name: read_array(archive, name) for name in SHEET_ARRAYS}
        return _agent_state(document, arrays)


def _check_format(document: dict[str, Any]) -> None:
    if document["format"] != _FORMAT:
        raise ValueError
    version = document["version"]
    check_version(version, VERSION, "agent")
    if version not in _RELEASED_VERSIONS:
        raise InputError(
            f"this agent has format version {version}, which no release of Ruleward wrote. "
            "Train it again."
        )


def _agent_state(document: dict[str, Any], arrays: Any) -> AgentState:
    settings: dict[str, Any] = {
        name: SCHEDULES[value.pop("kind")](**value) if isinstance(value, dict) else value
        for name, value in document["settings"].items()
    }
    spaces = _spaces(document["spaces"])
    rng = np.random.default_rng(0)
    rng.bit_generator.state = document["rng"]
    met = [counter_values("counters_met", each) for each in document["counters_met"]]
    table = _table(document["keys"], arrays["q"], spaces)
    if "sheets" in document:
        table.sheets = read_sheets(document["sheets"], arrays, spaces.n_actions, _key)
    history = _history(document, arrays)
    # Version 1 does not say what its actions did. It goes on choosing by Q alone.
    moves = arrays.get("moves")
    if moves is not None:
        if moves.shape != arrays["q"].shape or moves.dtype != np.uint8:
            raise ValueError
        table.moves = np.zeros(table.values.shape, np.uint8)
        table.moves[: len(moves)] = moves
    agent = AgentState(
        Settings(**settings), spaces, rng, table, history, met, bool(document["compiled"])
    )
    if document["version"] >= _WITH_UNCONFIRMED_NAMES:
        # The world that could confirm them is gone, so its record stays empty.
        agent.doubted.append((Reported("a saved agent"), as_labels(document["unconfirmed_names"])))
    for each in document.get("curve", ()):
        figures: list[Any] = [Bounds(*x) if isinstance(x, list) else x for x in each]
        agent.curve.append(Checkpoint(*figures))
    if "experience" in document:
        agent.experience = _experience(document["experience"], spaces.n_actions)
    if agent.settings.algorithm == LAGRANGIAN:
        agent.constraint = Constraint(**document["constraint"])
    if agent.settings.algorithm == HIERARCHICAL:
        agent.options = _options(document["options"], arrays, spaces.n_actions)
    return agent


def _spaces(stored: dict[str, Any]) -> Spaces:
    """Read the spaces. In version 1, actions started at 0 and the layout was not kept."""
    spaces = Spaces(**stored)
    texts = spaces.observations, spaces.layout or "", *spaces.rules, *spaces.tasks
    if type(spaces.first_action) is not int or not all(isinstance(each, str) for each in texts):
        raise ValueError
    dimensions = spaces.actions.dimensions  # This checks them, and turns JSON's lists into tuples.
    return spaces._replace(
        rules=tuple(spaces.rules), tasks=tuple(spaces.tasks), dimensions=dimensions
    )


def _options(stored: dict[str, Any], arrays: Any, n_actions: int) -> Options:
    controller, policies, returns = (np.array(arrays[n], np.float64, order="C") for n in TABLES)
    states = {_key(key): number for number, key in enumerate(stored["states"])}
    configs = {counter_values("configs", each): n for n, each in enumerate(stored["configs"])}
    shape = len(stored["states"]), len(stored["configs"]), max(controller.shape[2], 1), n_actions
    if (
        not (len(states), len(configs), shape[2]) == controller.shape == shape[:3]
        or not policies.shape == returns.shape == shape
        or not all(np.isfinite(x).all() for x in (controller.max(2), policies.max(3), returns))
    ):
        raise ValueError
    label_sets = dict.fromkeys(map(as_labels, stored["label_sets"]))
    return Options(controller, policies, returns, states, configs, label_sets)


def _experience(stored: dict[str, Any], n_actions: int) -> Experience:
    seen = Experience(n_actions)
    for key in stored["states"]:
        seen.state(_key(key))
    for state, action, successor, labels, ended, reward, count in stored["outcomes"]:
        known = range(len(seen.states))
        if (
            state not in known
            or successor not in known
            or action not in range(n_actions)
            or count < 1
        ):
            raise ValueError
        seen.add(state, action, successor, as_labels(labels), bool(ended), reward, count)
    return seen


def _table(keys: list[Any], q: Any, spaces: Spaces) -> QTable:
    # Kernels have no bounds checks, so every row must have a value to choose.
    if q.shape != (len(keys), spaces.n_actions) or not np.isfinite(q.max(axis=1)).all():
        raise ValueError
    table = QTable(spaces.n_actions)
    table.rows = {_key(key): row for row, key in enumerate(keys)}
    table.values = np.concatenate([q.astype(np.float64), table.values])
    if len(table.rows) != len(keys):
        raise ValueError
    return table


def _history(document: dict[str, Any], arrays: Any) -> History:
    history = History()
    rewards = arrays["rewards"]
    lengths = arrays["lengths"]
    if rewards.shape != lengths.shape:
        raise ValueError
    history.rewards = np.concatenate([rewards, history.rewards], dtype=np.float64)
    history.lengths = np.concatenate([lengths, history.lengths], dtype=np.int64)
    history.counts[STEPS] = _arguments.integer("steps", document["steps"])
    history.counts[EPISODES] = len(rewards)
    history.counts[VIOLATIONS] = _arguments.integer("violations", document["violations"])
    return history
