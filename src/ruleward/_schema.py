"""The base of every table in a TOML file: strict types, no unknown keys, any letter case."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ruleward._errors import InputError, suggestion


def match_keys(table: dict[str, Any], known: Iterable[str], *, others: bool) -> dict[str, Any]:
    """Respell the keys of `table` as in `known`; any other key is kept if `others`, or refused."""
    spellings = {name.casefold(): name for name in known}
    matched: dict[str, Any] = {}
    for key, value in table.items():
        name = spellings.get(key.strip().casefold())
        if name is None and not others:
            hint = suggestion(key, spellings.values()) or f" Known keys: {', '.join(spellings)}."
            raise InputError(f"unknown key {key!r}.{hint}")
        if (name or key) in matched:
            raise InputError(f"the key {name!r} is given twice.")
        matched[name or key] = value
    return matched


class Section(BaseModel):
    """One TOML table."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise InputError(f"expected a table, not {data!r}.")
        known = [field.alias or name for name, field in cls.model_fields.items()]
        return match_keys(data, known, others=cls.model_config["extra"] == "allow")

    @classmethod
    def read(cls, data: object) -> Self:
        """Return `data` validated, or raise an error that names the first offending key."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
        if first["type"] == "value_error":
            problem = str(first["ctx"]["error"])
        elif first["type"] == "missing":
            problem = "this key is required."
        else:
            problem = f"{first['msg'].replace('Input should', 'should')}, not {first['input']!r}."
        path = "".join(f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        raise InputError(f"{path[1:]}: {problem}" if path else problem)
