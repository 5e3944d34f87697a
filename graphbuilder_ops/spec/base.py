"""What the spec's models share: strictness, shorthands and the names of value types."""

import inspect
import os
import re
import zoneinfo
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from graphbuilder_engine.errors import suggest

Item = TypeVar("Item")
KeyPath = tuple[str | int, ...]


class Mistake(ValueError):
    """A mistake at `path`, counted from the model that raises it."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = path


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known and cls.model_config["extra"] == "forbid":
                raise Mistake((key,), f"there is no setting {key!r} here. {suggest(str(key), known)}")
        given = {key: value for key, value in data.items() if value is not None}
        return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}


@dataclass(frozen=True)
class Option:
    """In a setting's annotation: how the command line spells it, where its name and type do not say enough."""

    flags: str | None = None
    metavar: str | None = None
    count: int = 0
    """For a list: how many values follow the one flag. By default the flag is repeated."""


def one_or_many(item: Any) -> BeforeValidator:
    """Let a list of one be written as its item."""
    return BeforeValidator(
        lambda value: list(value) if isinstance(value, list | tuple) else [value],
        json_schema_input_type=item | list[item],
    )


def short_for(key: str, model: Any, short: Any = str) -> BeforeValidator:
    """Let `{key: value}` be written as `value`."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict | BaseModel) else {key: value},
        json_schema_input_type=short | model,
    )


SCALAR_TYPES = ("string", "int", "integer", "long", "float", "double", "bool", "boolean", "date", "timestamp")
TYPE_PATTERN = re.compile(
    r"list<(?P<item>.+)>|decimal\((?P<digits>\d+), ?(?P<scale>\d+)\)|vector\((?P<size>[1-9]\d*)\)"
)


def _check_type(name: str) -> str:
    parts = TYPE_PATTERN.fullmatch(name)
    if name in SCALAR_TYPES or (parts and parts["size"]):
        return name
    if parts and parts["item"] and not parts["item"].startswith(("list", "vector")):
        _check_type(parts["item"])
        return name
    if parts and parts["digits"] and int(parts["scale"]) <= int(parts["digits"]) in range(1, 39):
        return name
    if name.startswith("decimal"):
        raise ValueError(f'{name!r} is not a type. Write it like "decimal(12,2)", in quotes, with at most 38 digits.')
    raise ValueError(
        f"{name!r} is not a type. {suggest(name, [*SCALAR_TYPES, 'decimal(12,2)', 'list<string>', 'vector(3)'])}"
    )


def _check_zone(name: str) -> str:
    if name not in zoneinfo.available_timezones():
        raise ValueError(f"{name!r} is not a time zone. {suggest(name, sorted(zoneinfo.available_timezones()))}")
    return name


def _percent(value: Any) -> Any:
    if not (isinstance(value, str) and value.endswith("%")):
        return value
    try:
        return float(value[:-1]) / 100
    except ValueError:
        raise ValueError(f"{value!r} is no percentage. Write one like 0.5%.") from None


def count_or_share(everything: float | None) -> BeforeValidator:
    """For a limit that is a count from 1 on, and a share below that. 100% is not 1, but becomes `everything`."""

    def limit(value: Any) -> Any:
        if (share := _percent(value)) is value or share < 1:
            return share
        if share != 1:
            raise ValueError(f"{value!r} will not do. Give at most 100%, or a count without the % sign.")
        return everything

    return BeforeValidator(limit, json_schema_input_type=float | str)


PERCENT = BeforeValidator(_percent, json_schema_input_type=float | str)
Text = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Text], Field(min_length=1), one_or_many(str)]
TypeName = Annotated[str, AfterValidator(_check_type)]
Zone = Annotated[str, AfterValidator(_check_zone)]


def call_settings(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """The settings that a command or a call takes: a model's own first, and none that only a scheduler reads."""
    names = (name for base in model.__mro__ for name in inspect.get_annotations(base) if name != "schedule")
    return {name: model.model_fields[name] for name in names if name in model.model_fields}
