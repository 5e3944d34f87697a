"""The lines of a build's summary that say how its sources were read."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphbuilder_ops.store.manifest import Manifest, SourceColumns

_MOST_SHOWN = 8


def column_lines(manifest: "Manifest") -> list[str]:
    sources = manifest.stages["extract"].notes.source_columns
    prefixes = {name: f"{name}: " * (len(sources) > 1) for name in sources}
    headers = [
        prefixes[name] + (f"line {columns.header_line}" if columns.header_line else "none")
        for name, columns in sources.items()
        if columns.header_line is not None
    ]
    lines = [f"  header     {_listed(headers)}"] * bool(headers)
    lines += [f"  columns    {prefixes[name]}{_roles(own)}" for name, own in sources.items() if own.source][
        :_MOST_SHOWN
    ]
    if undirected := [name for name, kind in manifest.edge_types.items() if not kind.directed]:
        lines.append(f"  undirected {_listed(undirected)}")
    return lines


def _roles(columns: "SourceColumns") -> str:
    roles = [f"{_listed(columns.source)} -> {_listed(columns.target)}"]
    roles += [f"{role} from {name}" for role, name in (("weight", columns.weight), ("type", columns.type)) if name]
    return "; ".join(roles + [f"properties {_listed(columns.properties)}"] * bool(columns.properties))


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_SHOWN
    return ", ".join(names[:_MOST_SHOWN]) + f" and {more:,} more" * (more > 0)
