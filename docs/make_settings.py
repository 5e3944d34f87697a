"""Writes settings.md from the models, whose docstrings describe the settings: uv run python docs/make_settings.py"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from graphbuilder_ops.registry import EXPORT_FORMATS
from graphbuilder_ops.spec.load import json_schema

Schema = dict[str, Any]

PAGE = Path(__file__).with_name("settings.md")
_OPENING = """# Settings

This page lists every setting of a spec. [The spec](spec.md) explains how they work together. A heading is a place in
the spec, where `NAME` stands for a name that you choose. Any setting can also be given on the command line:

    graphbuilder build graph.yaml --set partition.parts=8

The settings of an analysis are also its command's options, so `refresh.rank.damping` is `graphbuilder rank --damping`.
A list of one item may be written as that item. `graphbuilder schema` prints all this as a JSON Schema, for editors.

<!-- Written by make_settings.py. Change the models' docstrings, and run it again. -->"""
_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}


def reference() -> str:
    spec = json_schema()
    sections = Sections(spec["$defs"])
    parts = [_OPENING, *sections.of(spec, "")]
    for name in EXPORT_FORMATS.own:
        parts += sections.of(EXPORT_FORMATS.load(name).model_json_schema(), f"export: {{to: {name}}}")
    return "\n\n".join(parts) + "\n"


class Sections:
    """A table for each model, at its first place in the spec. A row that stands in an earlier table is only named."""

    def __init__(self, models: dict[str, Schema]) -> None:
        self._models = models
        self._places: dict[str, str] = {}
        self._rows: dict[str, str] = {}

    def of(self, model: Schema, place: str) -> Iterator[str]:
        settings = model.get("properties", {})
        if not settings:
            return
        yield f"## `{place}`" if place else "## The top level"
        rows, shared = [], dict[str, list[str]]()
        for name, setting in settings.items():
            default = "required" if name in model.get("required", ()) else _default(setting)
            row = f"| `{name}` | {self._values(setting)} | {default} | {self._meaning(setting)} |"
            if self._rows.setdefault(row, place) == place:
                rows.append(row)
            else:
                shared.setdefault(self._rows[row], []).append(f"`{name}`")
        if rows:
            yield "\n".join(["| Setting | Values | Default | Meaning |", "|---|---|---|---|", *rows])
        if shared:
            yield textwrap.fill(
                " ".join(f"As in `{other}`: {', '.join(names)}." for other, names in shared.items()), 120
            )
        for name, setting in settings.items():
            for title, path in dict(_nested(setting, f"{place}.{name}".lstrip("."))).items():
                if title not in self._places:
                    self._places[title] = path
                    yield from self.of(self._models[title], path)

    def _meaning(self, setting: Schema) -> str:
        models = (self._models[title].get("description") for title, _ in _nested(setting, ""))
        text = setting.get("description") or next(filter(None, models), "")
        return " ".join(text.split()).replace("|", "\\|").replace("<", "\\<")

    def _values(self, setting: Schema) -> str:
        if "anyOf" in setting:
            return " or ".join(dict.fromkeys(filter(None, map(self._values, setting["anyOf"]))))
        if "enum" in setting:
            return ", ".join(f"`{choice}`" for choice in setting["enum"])
        kind = setting.get("type", "object" if "$ref" in setting else "any")
        return _TYPES.get(kind) or {"array": "list", "object": "mapping", "null": ""}.get(kind, kind)


def _default(setting: Schema) -> str:
    value = setting.get("default")
    return "" if value in (None, "", [], {}) else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _nested(setting: Any, place: str) -> Iterator[tuple[str, str]]:
    """The models inside a setting, each with its place."""
    if not isinstance(setting, dict):
        return
    if "$ref" in setting:
        yield setting["$ref"].rpartition("/")[2], place
    for inner in (*setting.get("anyOf", ()), setting.get("items")):
        yield from _nested(inner, place)
    yield from _nested(setting.get("additionalProperties"), f"{place}.NAME")


if __name__ == "__main__":
    PAGE.write_text(reference())
