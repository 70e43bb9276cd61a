"""The tables of an experiment file, and what each one builds.

A key that is added must default to None. A sweep's folder is known by a digest of all other values,
so any other default would keep earlier folders from resuming. So would a new argument of a tabular
learner or a built-in world whose default is not None, since the digest covers their defaults.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Self

import gymnasium
from gymnasium.envs.registration import load_env_creator
from pydantic import AfterValidator, ConfigDict, PrivateAttr, field_validator, model_validator

from ruleward import _arguments
from ruleward._envs.default_shield import default_shield
from ruleward._errors import InputError, suggestion
from ruleward._experiments.deep import DEEP, deep_arguments, deep_keys, learner_class
from ruleward._experiments.functions import split_reference
from ruleward._experiments.logs_section import LogsSection
from ruleward._experiments.wrapping import checked_entry
from ruleward._extract.gym.quantities import checked_variables
from ruleward._files import located
from ruleward._learn.algorithms import ALGORITHMS
from ruleward._learn.schedules import SCHEDULES, Exponential, Linear
from ruleward._limits import limits
from ruleward._mdp.formats.loading import ModelFile
from ruleward._product.checker import checked_tolerance
from ruleward._product.shield_table import SHIELDS
from ruleward._registry import WORLDS
from ruleward._schema import Section, match_keys
from ruleward._spec.machines.buchi import Buchi
from ruleward._spec.machines.conversion import as_task
from ruleward._spec.machines.dfa import DFA
from ruleward._spec.machines.reward_machine import RewardMachine, machine_of
from ruleward._spec.machines.toml_file import draft_of
from ruleward._spec.memories.cost import Cost
from ruleward._spec.omega.hoa import read_hoa
from ruleward._spec.rule_bounds import RuleBounds, checked_risk, single_risk
from ruleward._verify.frontier import chosen_bound

_MAP_WORLD = "grid_world"
_NO_SHIELD = "none"
LOOKAHEAD = "lookahead"
_SCHEDULED = ("alpha", "epsilon")

Bound = tuple[str, float | RuleBounds]
"""What is bounded, "risk" or "cost", and by how much."""


def _parameters(function: Callable[..., Any], *, without: Collection[str]) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in without]


class _OpenSection(Section):
    """A table whose other keys are the arguments of a function that one of its keys names."""

    model_config = ConfigDict(extra="allow")

    def _other_keys(self, parameters: list[str]) -> dict[str, Any]:
        # The section's own keys count as known, so that a misspelling of one is suggested too.
        known = [*type(self).model_fields, *parameters]
        return match_keys(self.model_extra or {}, known, others=False)


class _SeedRange(Section):
    start: int = 0
    stop: int


class _ExploreSection(Section):
    seed: Any = None
    ignore: list[str] | None = None

    @field_validator("seed")
    @classmethod
    def _one_or_a_set(cls, seed: object) -> object:
        if isinstance(seed, dict):
            return _SeedRange.read(seed).model_dump()
        listed = seed if isinstance(seed, list) else [seed]
        if not all(type(each) is int for each in listed):
            raise InputError(
                "expected a whole number, a list of them or a table like "
                f"{{ start = 0, stop = 100 }}, not {seed!r}."
            )
        return seed


class WorldSection(_OpenSection):
    """``[world]``: a world's id, map or file, its arguments, its labels, and the time limit.

    With `hull` or `logs`, it stands for a set of worlds.
    """

    id: str | None = None
    map: Any = None
    map_file: str | None = None
    max_steps: Any = None
    labels: Any = None
    propositions: list[str] | None = None
    variables: dict[str, Any] | None = None
    clock: bool | None = None
    explore: Any = None
    wrappers: list[Annotated[Any, AfterValidator(checked_entry)]] | None = None
    hull: list[dict[str, Any]] | None = None
    logs: LogsSection | None = None

    # Beside an id, `file` and the keys that go with it are that world's arguments, so no fields.
    _model_file: ModelFile | None = PrivateAttr(None)

    @field_validator("id")
    @classmethod
    def _known(cls, name: str) -> str:
        if ":" in name:  # Gymnasium imports that module, which then registers the id.
            return name.strip()
        spellings = {each.casefold(): each for each in [*gymnasium.registry, *WORLDS]}
        spellings |= {world.id.casefold(): short for short, world in WORLDS.items()}
        found = spellings.get(name.strip().casefold())
        if found is None:
            raise InputError(
                f"there is no world {name!r}.{suggestion(name, spellings.values())} Give one of "
                f'{", ".join(WORLDS)}, a Gymnasium id, or "module:id" if a module registers it.'
            )
        return found

    @field_validator("wrappers", mode="before")
    @classmethod
    def _one_or_several(cls, wrappers: object) -> object:
        if isinstance(wrappers, str | dict):
            return [wrappers]
        return wrappers

    @field_validator("explore")
    @classmethod
    def _flag_or_table(cls, explore: object) -> object:
        if isinstance(explore, dict):
            return _ExploreSection.read(explore).model_dump(exclude_none=True)
        if not isinstance(explore, bool):
            raise InputError(
                f"expected true, false or a table like {{ seed = 0 }}, not {explore!r}."
            )
        return explore

    @field_validator("variables")
    @classmethod
    def _parts_or_functions(cls, variables: dict[str, Any]) -> dict[str, Any]:
        return checked_variables(variables)

    @field_validator("labels")
    @classmethod
    def _lists_or_function(cls, labels: object) -> object:
        if isinstance(labels, str):
            split_reference(labels)
        elif not isinstance(labels, dict):
            raise InputError(f'expected a table or "module:function", not {labels!r}.')
        return labels

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hull is not None and self.logs is not None:
            raise InputError("give hull or logs, not both.")
        if self.logs is not None and self.logs.has_spaces:
            self._check_logs_alone(self.logs)
            return self
        self.arguments()
        self.members()
        if self.logs is not None and not self.logs.support and self.renames:
            raise InputError(
                "logs: only with support = true do the logs take this world's own labels. "
                "Otherwise give labels as lists of observations, like labels = { goal = [15] }."
            )
        maps = [key for key in ("map", "map_file") if getattr(self, key) is not None]
        if len(maps) > 1:
            raise InputError("give map or map_file, not both.")
        if self.file is not None:
            if maps:
                raise InputError(f"give file or {maps[0]}, not both.")
            return self
        if maps and self.name != _MAP_WORLD:
            raise InputError(f"give id or {maps[0]}, not both: {self.id!r} has its own map.")
        if not maps and self.name == _MAP_WORLD:
            if self.logs is not None:
                raise InputError(
                    "logs: give observation_space and action_space, or a world that has them."
                )
            raise InputError(
                "give the id of a world, or your own map or map_file, or a model's file."
            )
        return self

    def _check_logs_alone(self, logs: LogsSection) -> None:
        """Refuse whatever describes a world, where the logs give their own spaces."""
        given = self.model_dump(exclude_none=True)
        idle = set(given) - {"logs", "labels", "max_steps", "propositions", "variables", "clock"}
        if self.explore is False:
            idle.remove("explore")
        if idle:
            raise InputError(f"give {min(idle)} or the spaces in [world.logs], not both.")
        if logs.support:
            raise InputError("logs: support needs a world, in place of the spaces.")

    def members(self) -> list[Self]:
        """Return each world of the `hull`: this one, with some arguments replaced."""
        if self.hull == []:
            raise InputError("hull: list some worlds, like [{ slip = 0.02 }, { slip = 0.1 }].")
        members = []
        for number, entry in enumerate(self.hull or (), 1):
            with located(f"hull[{number}]"):
                for key in entry:
                    if key.strip().casefold() in (*type(self).model_fields, "file"):
                        raise InputError(f"only the world's arguments may differ, and not {key}.")
                changes = match_keys(entry, self.model_extra or {}, others=True)
                member = self.model_copy(update={**changes, "hull": None})
                member.arguments()
            members.append(member)
        return members

    @property
    def is_only_logged(self) -> bool:
        """Whether there is no world but the logs."""
        return self.logs is not None and self.logs.has_spaces

    @property
    def copied_files(self) -> dict[str, bytes]:
        """The name and the content of each file that a run's folder gets a copy of."""
        files = {}
        if self.file is not None:
            files[self.file] = self._model_file.content if self._model_file else b""
        if self.logs is not None:
            files[self.logs.episodes] = self.logs.content
        return files

    @property
    def name(self) -> str:
        """The world's name for `make_env`."""
        return self.id or _MAP_WORLD

    @property
    def file(self) -> str | None:
        """The name of the model file that is the world, if one is."""
        given = match_keys(self.model_extra or {}, ["file"], others=True).get("file")
        if self.id is not None or given is None:
            return None
        if not isinstance(given, str):
            raise InputError(f"file: expected the name of a file, not {given!r}.")
        return given

    @property
    def model_file(self) -> ModelFile | None:
        """The content of `file`, once it has been taken in."""
        return self._model_file

    def with_model_file(self, file: ModelFile) -> Self:
        """Return the section with `file` taken in, and named as one that lies beside it."""
        name = Path(file.name).name
        extra = self.model_extra or {}
        key = next(key for key in extra if key.strip().casefold() == "file")
        world = self.model_copy(update={key: name})
        world._model_file = ModelFile(name, file.content)  # noqa: SLF001
        return world

    @property
    def renames(self) -> bool:
        """Whether `labels` is the world's own argument: for a map's characters, or expressions."""
        if self.file is not None:
            values = self.labels.values() if isinstance(self.labels, dict) else ()
            return any(isinstance(each, str) for each in values)
        if self.is_only_logged or self.name != _MAP_WORLD or not isinstance(self.labels, dict):
            return False
        lists = [each for each in self.labels.values() if isinstance(each, list)]
        return not any(isinstance(item, int) for each in lists for item in each)

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of the world's class, or those of `Model.load` but the path."""
        if self.file is not None:
            given = self._other_keys(["file", "constants", "reward", "stop"])
            del given["file"]
            return {**given, "labels": self.labels if self.renames else None}
        world = WORLDS.get(self.name)
        if world is None:
            return self._gymnasium_arguments()
        fixed = ["render_mode", *world.arguments]
        given = self._other_keys(_parameters(load_env_creator(world.entry_point), without=fixed))
        if self.renames:
            given["labels"] = self.labels
        if self.map is None:
            return given
        return {"map": self.map, **given}

    def _gymnasium_arguments(self) -> dict[str, Any]:
        """Return the other keys, and those under ``arguments``, which may be named like ours."""
        given = match_keys(self.model_extra or {}, ["arguments"], others=True)
        nested = given.pop("arguments", {})
        if not isinstance(nested, dict):
            raise InputError(f"arguments: expected a table, not {nested!r}.")
        for key in given.keys() & nested.keys():
            raise InputError(f"the key {key!r} is given twice.")
        known = _gymnasium_parameters(self.name)
        if known is None:
            return given | nested
        # The section's own keys count as known, so that a misspelling of one is suggested too.
        given = match_keys(given, [*type(self).model_fields, *known], others=False)
        return given | match_keys(nested, known, others=False)


def _gymnasium_parameters(name: str) -> list[str] | None:
    """Return the names of a world's arguments, or None if only making it can tell."""
    with suppress(Exception):  # Making it will say what is wrong.
        entry: Any = gymnasium.registry[name].entry_point
        found = inspect.signature(entry if callable(entry) else load_env_creator(entry)).parameters
        if all(each.kind is not each.VAR_KEYWORD for each in found.values()):
            return list(found)
    return None


class TaskSection(Section):
    """``[task]``: a formula or a reward machine; or, if it never ends, a formula or an automaton.

    A machine or an automaton is given whole, or as the path of its file.
    """

    formula: str | None = None
    machine: Any = None
    forever: str | None = None
    hoa: str | None = None
    world_reward: float = 0.0
    rename: dict[str, str] | None = None
    success: Any = None

    @field_validator("machine")
    @classmethod
    def _table_or_path(cls, machine: object) -> object:
        if not isinstance(machine, dict | str):
            raise InputError(f"expected a table or the name of a file, not {machine!r}.")
        return machine

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self._given()
        if not given:
            raise InputError("give a formula or a machine; or, if it never ends, forever or hoa.")
        if len(given) > 1:
            raise InputError(f"give {given[0]} or {given[1]}, not both.")
        for key in ("rename", "success"):
            if getattr(self, key) is not None and not isinstance(self.machine, str):
                raise InputError(f'{key} needs the file of a machine, like machine = "task.txt".')
        return self

    def _given(self) -> list[str]:
        keys = ("formula", "machine", "forever", "hoa")
        return [key for key in keys if getattr(self, key) is not None]

    @property
    def key(self) -> str:
        """The key that gives the task."""
        return self._given()[0]

    @property
    def summary(self) -> str:
        """The task in one line."""
        if self.machine is not None:
            return "a reward machine"
        return self.formula or f"for ever: {self.forever or 'an automaton'}"

    def check_one_of_several(self, name: str) -> None:
        """Refuse a task that cannot be drawn among others, as ``[tasks.NAME]``."""
        if self.key in ("forever", "hoa"):
            raise InputError(f"tasks.{name}: a never-ending task cannot be one of several.")

    @property
    def file(self) -> str | None:
        """The name of the file that holds the task, until it has been taken in."""
        if self.hoa is not None:
            return None if "--BODY--" in self.hoa else self.hoa  # Every automaton's text has that.
        if isinstance(self.machine, str):
            return self.machine
        return None

    def build(self, spelt: Callable[[str], str] = str) -> RewardMachine | Buchi:
        """Return the task. Its file must have been taken in by now.

        Args:
            spelt: Gives a formula as the world's labels have it read.
        """
        if self.forever is not None:
            return Buchi.from_formula(spelt(self.forever))
        if self.hoa is not None:
            return Buchi(*read_hoa(self.hoa))
        if self.formula is not None:
            return as_task(spelt(self.formula))
        return machine_of(draft_of(self.machine))


class _AtMostSection(Section):
    at_most: int
    when: str


def _formula_or_count(rule: object) -> object:
    if isinstance(rule, dict):
        return _AtMostSection.read(rule).model_dump()
    if not isinstance(rule, str):
        raise InputError(
            "should be a valid string, or a table like "
            f'{{ at_most = 3, when = "puddle" }}, not {rule!r}.'
        )
    return rule


class SafetySection(Section):
    """``[safety]``: rules and a cost, the bound on one of them, and the shield that keeps it."""

    rules: list[Annotated[Any, AfterValidator(_formula_or_count)]] | None = None
    max_risk: Any = None
    penalty: float = 0.0
    terminate: bool = False
    shield: str | None = None
    cost: Any = None
    max_cost: float | None = None
    backup: str | None = None

    @field_validator("rules", mode="before")
    @classmethod
    def _one_or_several(cls, rules: object) -> object:
        if rules == []:
            raise InputError("give at least one rule.")
        if isinstance(rules, str | dict):
            return [rules]
        return rules

    @field_validator("max_risk")
    @classmethod
    def _number_or_table(cls, max_risk: object) -> object:
        if isinstance(max_risk, dict):
            return dict(RuleBounds(max_risk))
        if max_risk is None:
            return None
        return _arguments.number("it", max_risk)

    @field_validator("shield")
    @classmethod
    def _known(cls, kind: str) -> str:
        return _arguments.option("it", kind, [*SHIELDS, LOOKAHEAD, _NO_SHIELD])

    @field_validator("backup")
    @classmethod
    def _function(cls, backup: str) -> str:
        split_reference(backup)
        return backup

    @field_validator("cost")
    @classmethod
    def _guards_info_or_function(cls, cost: object) -> object:
        if isinstance(cost, dict) and cost:
            Cost(cost)
        elif isinstance(cost, str) and cost.strip().casefold() == "info":
            return "info"
        elif isinstance(cost, str) and ":" in cost:
            split_reference(cost)
        else:
            raise InputError(
                'expected a table like { puddle = 1 }, "info" or "module:function", '
                f"not {cost!r}."
            )
        return cost

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_cost is not None and self.cost is None:
            raise InputError("max_cost needs a cost, like cost = { puddle = 1 }.")
        if self.rules is None:
            given = {
                "max_risk": self.max_risk is not None,
                "penalty": self.penalty,
                "terminate": self.terminate,
            }
            for key in filter(given.get, given):
                raise InputError(f'{key} needs rules, like rules = ["G !lava"].')
            if self.cost is None:
                raise InputError("give rules or a cost.")
        if self.max_risk is not None and self.max_cost is not None:
            raise InputError("Give max_risk or max_cost, not both.")
        chosen_bound(None, self.max_cost)
        checked_risk(self.max_risk or 0)
        if self.shield == LOOKAHEAD and self.max_risk is not None:
            single_risk(self.max_risk, "The look-ahead shield")
        if self.shield in (*SHIELDS, LOOKAHEAD) and self.max_risk is None:
            raise InputError(f'shield = "{self.shield}" needs max_risk.')
        # With "none" it is idle, so that a sweep can vary the shield alone.
        if self.backup is not None and self.shield not in (LOOKAHEAD, _NO_SHIELD):
            raise InputError(f'backup needs shield = "{LOOKAHEAD}".')
        return self

    @property
    def bound(self) -> Bound | None:
        """What is bounded, and by how much; None if nothing is."""
        if self.max_risk is not None:
            return "risk", checked_risk(self.max_risk)
        return chosen_bound(None, self.max_cost)

    @property
    def shield_kind(self) -> str | None:
        """The kind of shield, or None if there is to be none."""
        if self.max_risk is None or self.shield == _NO_SHIELD:
            return None
        return self.shield or default_shield(self.max_risk)

    def build_rules(self, spelt: Callable[[str], str]) -> list[DFA]:
        """Return the DFA of each rule. `spelt` is as for a task."""
        built = []
        for number, rule in enumerate(self.rules or (), 1):
            with located(f"safety.rules[{number}]"):
                if isinstance(rule, str):
                    built.append(DFA.violations_of(spelt(rule)))
                else:
                    built.append(DFA.at_most(rule["at_most"], rule["when"]))
        return built


class _ScheduleSection(Section):
    kind: str
    start: float
    end: float
    steps: Any

    def build(self) -> Linear | Exponential:
        kind = _arguments.option("kind", self.kind, SCHEDULES)
        return SCHEDULES[kind](self.start, self.end, self.steps)


def as_key(setting: object) -> object:
    """Return a learner's setting as ``[learner]`` would give it."""
    kinds = {schedule: kind for kind, schedule in SCHEDULES.items()}
    if isinstance(setting, Linear | Exponential):
        return {"kind": kinds[type(setting)], **asdict(setting)}
    return setting


class LearnerSection(_OpenSection):
    """``[learner]``: an algorithm and its arguments."""

    algorithm: str = "q_learning"
    seed: int | None = None

    @field_validator("algorithm")
    @classmethod
    def _known(cls, name: str) -> str:
        return _arguments.option("it", name, [*ALGORITHMS, *DEEP])

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.arguments()
        return self

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of the algorithm, all but the environment."""
        if self.is_deep:
            given = deep_arguments(self.algorithm, self._other_keys(deep_keys(self.algorithm)))
            return {**given, "seed": self.seed}
        given = self._other_keys(_parameters(ALGORITHMS[self.algorithm], without=["env"]))
        for name in _SCHEDULED:
            if isinstance(given.get(name), dict):
                with located(name):
                    given[name] = _ScheduleSection.read(given[name]).build()
        return {**given, "seed": self.seed}

    @property
    def is_deep(self) -> bool:
        """Whether the algorithm is one of Stable-Baselines3's."""
        return self.algorithm in DEEP

    @property
    def _learner(self) -> Any:
        if self.is_deep:
            return learner_class(self.algorithm)
        return ALGORITHMS[self.algorithm]

    @property
    def replayed(self) -> Any:
        """The environment's `counterfactual`. Tabular learners replay steps themselves."""
        return self.is_deep and self.arguments().get("counterfactual", False)

    @property
    def takes_bound(self) -> bool:
        """Whether the algorithm aims at a bound on risk or on cost."""
        return "max_risk" in _parameters(self._learner, without=[])

    @property
    def bound(self) -> tuple[str, float] | None:
        """What its own keys bound, "risk" or "cost", and the bound."""
        given = self.arguments()
        return chosen_bound(given.get("max_risk"), given.get("max_cost"))

    @property
    def gamma(self) -> Any:
        """The discount that the learner uses, and so the one to check it with."""
        default = inspect.signature(self._learner).parameters["gamma"].default
        return self.arguments().get("gamma", default)


class CheckSection(Section):
    """``[check]``: the `tolerance` of an exact check, and the other keys for a sampled one."""

    tolerance: float | None = None
    n_episodes: int | None = None
    confidence: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        # The check would refuse these too, but only after training.
        if self.tolerance is not None:
            checked_tolerance(self.tolerance)
        if self.n_episodes is not None:
            _arguments.integer("n_episodes", self.n_episodes, 2)
        if self.confidence is not None and not 0 < self.confidence < 1:
            raise InputError(f"confidence must be above 0 and below 1, not {self.confidence}.")
        return self

    def arguments(self, *, exact: bool) -> dict[str, Any]:
        """Return the arguments that are given for `verify`, or else for `sampled_check`."""
        keys = {"tolerance"} if exact else {"n_episodes", "confidence"}
        return self.model_dump(include=keys, exclude_none=True)


class LimitsSection(_OpenSection):
    """``[limits]``: values for `ruleward.limits`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._values()
        return self

    def _values(self) -> dict[str, int]:
        given = self._other_keys(list(asdict(limits)))
        return {name: _arguments.integer(name, value, 1) for name, value in given.items()}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Put these limits in force, and the earlier ones back afterwards."""
        earlier = asdict(limits)
        try:
            _set_limits(self._values())
            yield
        finally:
            _set_limits(earlier)


def _set_limits(values: dict[str, int]) -> None:
    for name, value in values.items():
        setattr(limits, name, value)
