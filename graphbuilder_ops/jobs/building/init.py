"""Writing the guesses down as a commented spec."""

import os
import re
from typing import Any

import yaml

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.sources.infer.guess import Guess, Guesser
from graphbuilder_ops.sources.infer.profile import SampledTable, profile
from graphbuilder_ops.sources.listing import list_inputs
from graphbuilder_ops.spec.load import load_spec, ready_spec

_WIDTH = 100


def init(paths: list[str], out: str | None = None) -> str:
    """The text of a spec for the files. With `out`, it is also written there; an existing file is never replaced."""
    file = Location(resolve(out or "graph.yaml"))
    if out and file.exists():
        raise GraphBuilderError(f"{out} exists already. Remove it, or choose another name with --out.")
    tables, skipped = profile(list_inputs(load_spec(ready_spec("edges", paths)))["input"])
    guesser = Guesser(tables)
    guesser.run()
    if not guesser.vertices and not guesser.edges:
        raise GraphBuilderError(
            f"{', '.join(paths)}: no CSV, TSV, JSON Lines or Parquet table here has a key or two columns."
        )
    name = re.sub(r"\W+", "_", Location(resolve(paths[0])).name.partition(".")[0]).strip("_") or "graph"
    lines = [
        "# Guessed from a sample of each file. Try it with `graphbuilder check`, then `graphbuilder build`.",
        f"name: {_flow(name)}",
        f"out: {_flow(f'graphs/{name}')}    # a folder or s3:// prefix",
        "sources:",
        *(f"  {_flow(table.name)}: {_flow(_source(table, file.parent))}" for table in tables),
        *(_comment(f"Not read as a table: {_relative(uri, file.parent)}", 2) for uri in skipped[:10]),
        *(
            _comment(f"Nothing is mapped from {table}: it has no key, and no two columns to join.", 2)
            for table in guesser.unused
        ),
        *_section("vertices", guesser.vertices),
        *_section("edges", guesser.edges),
        "# transform: {self_loops: drop, duplicates: merge, dangling: drop, direction: undirected}",
        "# partition: {parts: 8, method: auto}",
        "# export: [ladybug]",
    ]
    text = "\n".join(lines) + "\n"
    if out:
        file.write(text.encode())
    return text


def _source(table: SampledTable, folder: Location) -> Any:
    paths = [_relative(path, folder) for path in table.paths]
    path = paths[0] if len(paths) == 1 else paths
    return {"path": path, **table.settings} if table.settings else path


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
            lines += [_comment(reason, 4), *(f"    {line}" for line in own)]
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


def _comment(text: str, indent: int) -> str:
    return " " * indent + "# " + "".join(character if character.isprintable() else " " for character in text)


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_text)
