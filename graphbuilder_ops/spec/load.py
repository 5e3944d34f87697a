"""From a YAML file or a dict, with `--set` overrides, to a checked spec."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.spec.base import KeyPath, Mistake
from graphbuilder_ops.spec.consistency import check_consistency
from graphbuilder_ops.spec.documents import is_users
from graphbuilder_ops.spec.model import Origin, Spec, require
from graphbuilder_ops.spec.presets import KINDS, extractors_mappings, preset
from graphbuilder_ops.spec.refresh import refresh_model
from graphbuilder_ops.spec.sources import as_source
from graphbuilder_ops.spec.variables import fill_variables
from graphbuilder_ops.spec.yaml_text import parse_yaml

SpecLike = str | os.PathLike[str] | Mapping[str, Any] | Spec
Overrides = Sequence[str] | Mapping[str, Any]
Checked = TypeVar("Checked", bound=BaseModel)
MAX_SPEC_BYTES = 1 << 20
_NAMED_ENTRIES = ("sources", "vertices", "edges")


def load_spec(spec: SpecLike, overrides: Overrides = ()) -> Spec:
    """Read and check a spec. `overrides` are "dotted.key=value" texts, or a dict of dotted keys."""
    if isinstance(spec, Spec) and not overrides:
        return spec
    if isinstance(spec, Spec):
        data, origin = spec.as_json(), spec.origin.model_copy(deep=True)
        for name, source in spec.sources.items():
            data["sources"][name]["frame"] = source.frame
    elif isinstance(spec, Mapping):
        data, origin = _copied(spec), Origin(folder=resolve("."))
    else:
        data, origin = _read(spec)
    if isinstance(sources := data.get("sources"), dict):  # so that sources.NAME.SETTING can be set beside a bare path
        data["sources"] = {name: as_source(source) for name, source in sources.items()}
    stated = {section: list(own) for section in _NAMED_ENTRIES if isinstance(own := data.get(section), dict)}
    for key, value in parsed_overrides(overrides):
        _set(data, key, value)
        origin.places = {name: at for name, at in origin.places.items() if not name.startswith(f"{key}.")}
        origin.places[key] = "--set"
    try:
        fill_variables(data)
        if (kind := data.get("as")) is not None:
            if str(kind) not in KINDS and not is_users(str(kind)):
                require(str(kind), KINDS, ("as",), "ready spec")
            data = _merged(_copied(preset(str(kind))), data)
        for section, entry, mapping in extractors_mappings(data):
            _add_mapping(data, section, entry, mapping)
        checked = Spec.model_validate(data).coming_from(origin)
        check_consistency(checked)
    except Mistake as mistake:
        raise GraphBuilderError(f"{origin.point_at(mistake.path)}: {mistake}") from None
    except ValidationError as error:
        raise GraphBuilderError(_misspelt_entry(error, stated, origin) or explain(error, origin)) from None
    return checked


def _misspelt_entry(error: ValidationError, stated: dict[str, list[str]], origin: Origin) -> str | None:
    """An override that misspells an entry's name starts a new entry, which then lacks its other settings."""
    for section, name in (it["loc"][:2] for it in error.errors() if it["type"] == "missing" and it["loc"][2:]):
        names = stated.get(str(section), [])
        if names and name not in names and any(key.startswith(f"{section}.{name}.") for key in origin.places):
            return f"--set: the spec has no {name!r} under `{section}`. {suggest(str(name), names)}"
    return None


def validated(model: type[Checked], settings: Mapping[str, Any], where: str) -> Checked:
    """Check the settings of a call or a command. `where` starts the message of a mistake."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise GraphBuilderError(explain(error, Origin(file=where))) from None


def explain(error: ValidationError, origin: Origin) -> str:
    problems = dict.fromkeys(_explain(problem, origin) for problem in _likeliest(error.errors()))
    return "\n".join(list(problems)[:10])


def ready_spec(kind: str, paths: Sequence[str]) -> dict[str, Any]:
    return {
        "name": re.sub(r"[^\w-]+", "_", kind.rpartition(":")[2]) or "graph",
        "as": kind,
        "sources": {"input": {"path": list(paths)}},
    }


def json_schema() -> dict[str, Any]:
    section = refresh_model(tuple(ANALYSES.names()))
    refresh = Field(default_factory=section, description=Spec.model_fields["refresh"].description)
    whole = create_model("Spec", __base__=Spec, __doc__=Spec.__doc__, refresh=(section, refresh))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole.model_json_schema()}


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Origin]:
    file, name = Location(resolve(path)), os.fspath(path)
    if not (info := file.info()).is_file:
        raise GraphBuilderError(f"{name}: there is no such spec file. To build from data files, add --as edges.")
    not_a_spec = f"{name} is not a spec, which is YAML with `sources` and `edges`. For a data file, add --as edges."
    if info.size > MAX_SPEC_BYTES or re.search(r"\.(csv|tsv|txt|edges|jsonl|parquet|gz)$", name):
        raise GraphBuilderError(not_a_spec)
    data, lines = parse_yaml(file.read(), name)
    if not isinstance(data, dict):
        raise GraphBuilderError(not_a_spec)
    data.setdefault("name", re.sub(r"\W+", "_", file.name.rpartition(".")[0]) or "graph")
    places = {key: f"{name}, line {line}" for key, line in lines.items()}
    return data, Origin(folder=file.parent.uri, file=name, places=places)


def parsed_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return [(key, _copied(value)) for key, value in overrides.items()]
    pairs = []
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key:
            raise GraphBuilderError(f"--set {override}: write it as KEY=VALUE, like --set partition.parts=32.")
        is_yaml = text == "null" or (len(text) > 1 and text[0] + text[-1] in ("[]", "{}", '""', "''"))
        pairs.append((key.strip(), parse_yaml(text, f"--set {key}")[0] if is_yaml else text))
    return pairs


def _set(data: Any, key: str, value: Any) -> None:
    parts = key.split(".")
    for depth, part in enumerate(parts, 1):
        if isinstance(data, list) and len(data) == 1 and not part.isdigit():
            data = data[0]
        if isinstance(data, list) and part.isdigit() and int(part) < len(data):
            slot: Any = int(part)
        elif isinstance(data, dict):
            slot = part
            if data.get(slot) is None:
                data[slot] = {}
        else:
            raise GraphBuilderError(f"--set {key}: {'.'.join(parts[: depth - 1])} has no part {part!r}. Set it whole.")
        if depth == len(parts):
            data[slot] = value
        data = data[slot]


def _copied(data: Any) -> Any:
    """A copy of the dicts and lists, which shares frames."""
    if isinstance(data, Mapping):
        return {key: _copied(value) for key, value in data.items()}
    return [_copied(item) for item in data] if isinstance(data, list) else data


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _add_mapping(data: dict[str, Any], section: str, entry: str, mapping: dict[str, Any]) -> None:
    """An entry without `from` only adjusts the mapping."""
    entries = data[section] = data.get(section) or {}
    if not isinstance(entries, dict):
        return
    stated = entries.get(entry) or {}
    if isinstance(stated, dict) and "from" not in stated:
        entries[entry] = _merged(mapping, stated)
    else:
        entries[entry] = [*(stated if isinstance(stated, list) else [stated]), mapping]


def _likeliest(problems: list[ErrorDetails]) -> list[ErrorDetails]:
    """A value that fits no form of a union fails once for each. Keep the form that it was meant to have."""

    def is_other_form(problem: ErrorDetails) -> bool:
        if isinstance(problem["input"], dict):
            return any(str(part).startswith("function-") for part in problem["loc"])
        return problem["type"] == "model_type" and problem["loc"][-1:] == ("TypeColumn",)

    return [problem for problem in problems if not is_other_form(problem)] or problems


def _explain(problem: ErrorDetails, origin: Origin) -> str:
    path: KeyPath = tuple(part for part in problem["loc"] if not re.match(r"function-|TypeColumn$|\[key]", str(part)))
    value, context = problem["input"], problem.get("ctx", {})
    shown = (
        repr(value) if isinstance(value, str | int | float) else f"a {'list' if isinstance(value, list) else 'mapping'}"
    )
    if isinstance(cause := context.get("error"), ValueError):
        path, message = (*path, *getattr(cause, "path", ())), str(cause)
    elif problem["type"] == "missing":
        path, message = path[:-1], f"`{path[-1]}` is missing. Add it."
    elif problem["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        message = f"{shown} is not a choice. {suggest(str(value), choices)}"
    elif problem["type"] in ("model_type", "dict_type"):
        message = f"{shown} is given, but settings like {{name: value}} belong here."
    else:
        message = f"{shown} will not do. {problem['msg']}."
    return f"{origin.point_at(path)}: {message}"
