"""Writing the guesses down as a commented spec."""

import os
import re
import textwrap
from contextlib import suppress
from typing import Any

import yaml

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.sources.infer.declared import is_postgres
from graphbuilder_ops.sources.infer.edge_list import stated_mappings
from graphbuilder_ops.sources.infer.finding import Finder
from graphbuilder_ops.sources.infer.guess import Guess, Guesser
from graphbuilder_ops.spec.mappings import ALL_COLUMNS
from graphbuilder_ops.spec.presets import INPUT, VERTEX
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.tables import free_name

_WIDTH = 100
_MOST_LEFT_OUT = 30


def init(paths: list[str], out: str | None = None, encodings: dict[str, str] | None = None) -> str:
    """The text of a spec for the files. With `out`, it is also written there; an existing file is never replaced."""
    file = Location(resolve(out or "graph.yaml"))
    if out and file.exists():
        raise GraphBuilderError(f"{out} exists already. Remove it, or choose another name with --out.")
    (finder := Finder(encodings or {})).run(paths)
    (guesser := Guesser(finder.tables)).run()
    mapped = {guess.mapping["from"] for own in (*guesser.vertices.values(), *guesser.edges.values()) for guess in own}
    sources = {table.name: table.settings for table in finder.tables}
    for files in finder.stated:
        with finder.noting(files[0].uri):
            _add_stated(files, sources, finder, guesser)
    if not guesser.vertices and not guesser.edges and not any(guess.mapping for _, guess in guesser.doubts):
        reasons = "".join(f"\n{reason}" for reason in finder.left_out[:_MOST_LEFT_OUT])
        raise GraphBuilderError(f"{', '.join(paths)}: no table here has a key or two columns.{reasons}")
    remarks = {table.name: table.remarks for table in reversed(finder.tables) if table.name in mapped}
    place = paths[0].partition("?")[0] if is_postgres(paths[0]) else resolve(paths[0])
    name = re.sub(r"\W+", "_", Location(place).name.partition(".")[0]).strip("_") or "graph"
    lines = [
        "# Guessed from a sample of each table. Try it with `graphbuilder check`, then `graphbuilder build`.",
        f"name: {_flow(name)}",
        f"out: {_flow(f'graphs/{name}')}    # a folder or s3:// prefix",
        "sources:",
    ]
    for source, settings in sources.items():
        lines += [line for remark in remarks.get(source, []) for line in _comment(remark, 2)]
        lines.append(f"  {_flow(source)}: {_flow(_source(settings, file.parent))}")
    for reason in finder.left_out[:_MOST_LEFT_OUT]:
        lines += _comment(f"Left out: {reason.replace(f'{file.parent}/', '')}", 2)
    if (more := len(finder.left_out) - _MOST_LEFT_OUT) > 0:
        lines += _comment(f"{more:,} more were left out.", 2)
    lines += [
        *_section("vertices", guesser.vertices),
        *_section("edges", guesser.edges),
        *_doubts(guesser),
        "# transform: {self_loops: drop, duplicates: merge, dangling: drop, direction: undirected}",
        "# partition: {parts: 8, method: auto}",
        "# export: [ladybug]",
    ]
    text = "\n".join(lines) + "\n"
    if out:
        file.write(text.encode())
    return text


def _add_stated(files: list[InputFile], sources: dict[str, Any], finder: Finder, guesser: Guesser) -> None:
    """The mappings of files that spell out their own graph."""
    stated, names = stated_mappings(files, finder.encodings_of(files)) or {}, {}
    stem = Location(files[0].uri).name.partition(".")[0]
    for name, settings in stated.get("sources", {}).items():
        names[name] = free_name(re.sub(r"\W+", "_", name.replace(INPUT, stem, name.startswith(INPUT))), sources)
        sources[names[name]] = settings
    listed = _listed_type(stated, files, finder, guesser)
    for section, entries in (("vertices", guesser.vertices), ("edges", guesser.edges)):
        for entry, mappings in stated.get(section, {}).items():
            for mapping in map(_shortened, mappings):
                source = names[mapping["from"]]
                reason, type = f"as {source} states", entry
                if listed and section == "vertices":
                    reason, type = f"the vertices of {source} have keys of {listed}", listed
                elif listed:
                    mapping |= {end: mapping[end] | {"type": listed} for end in ("source", "target")}
                entries.setdefault(type, []).append(Guess(reason, mapping | {"from": source}))


def _listed_type(stated: dict[str, Any], files: list[InputFile], finder: Finder, guesser: Guesser) -> str | None:
    """Where a file gives its vertices no type, that of the table which has their keys."""
    [mapping, *more] = stated.get("vertices", {}).get(VERTEX, [{}])
    if more or not mapping or "type" in mapping or len(stated["vertices"]) > 1 or not guesser.tables:
        return None
    if stated["sources"][_shortened(mapping["from"])].get("rows") != "vertices":
        return None
    with suppress(GraphBuilderError):  # as where it has no vertex
        table = finder.vertices_of(files[0])
        return guesser.type_of(table.column(_shortened(mapping["key"])), table)
    return None


def _shortened(value: Any) -> Any:
    """As a person would write it."""
    if value == {ALL_COLUMNS: {}}:
        return "all"
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _source(settings: dict[str, Any], folder: Location) -> Any:
    if "database" in settings:
        address = settings["database"]
        return settings | {"database": address if is_postgres(address) else _relative(address, folder)}
    path = _shortened([_relative(path, folder) for path in settings["path"]])
    return settings | {"path": path} if len(settings) > 1 else path


def _relative(uri: str, folder: Location) -> str:
    relative = os.path.relpath(uri, folder.uri) if Location(uri).is_local and folder.is_local else uri
    return uri if relative.startswith("../..") else relative


def _section(name: str, entries: dict[str, list[Guess]]) -> list[str]:
    lines = [f"{name}:"] if entries else []
    for entry, guesses in entries.items():
        lines.append(f"  {_flow(entry)}:")
        for reason, mapping in guesses:
            own = [line for key, value in mapping.items() for line in _setting(key, value)]
            if len(guesses) > 1:
                own = [f"- {own[0]}", *(f"  {line}" for line in own[1:])]
            lines += [*_comment(reason, 4), *(f"    {line}" for line in own)]
    return lines


def _doubts(guesser: Guesser) -> list[str]:
    """Each is an entry of `edges` once its # is removed."""
    lines, names = ["edges:"] if guesser.doubts and not guesser.edges else [], [*guesser.edges, *guesser.vertices]
    for name, (reason, mapping) in guesser.doubts:
        lines += _comment(f"In doubt: {reason}", 2)
        if mapping:
            names.append(free_name(name, names))
            lines.append(f"  # {_flow(names[-1])}: {_flow(mapping)}")
    return lines


def _setting(key: str, value: Any) -> list[str]:
    if len(line := f"{key}: {_flow(value)}") <= _WIDTH or not isinstance(value, dict):
        return [line]
    return [f"{key}:", *(f"  {_flow(name)}: {_flow(item)}" for name, item in value.items())]


def _flow(value: Any) -> str:
    """On one line. It is dumped inside a list, so that text is quoted wherever it might stand."""
    return yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30
    ).strip()[1:-1]


def _comment(text: str, indent: int) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    lines = textwrap.wrap(printable, _WIDTH + 10, break_long_words=False, break_on_hyphens=False)
    return [f"{' ' * indent}# {line}" for line in lines]


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_text)
