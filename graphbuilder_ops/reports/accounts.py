"""The panels about rows that did not become a vertex or an edge of their own. They hold no path and no row's value."""

from collections import Counter
from typing import Any

import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.reports.drawing import listed, table
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.manifest import Manifest

_MOST_ROWS = 40
# Reasons for which a row is no longer counted, although what it says is in the graph.
_MERGED = {
    "duplicate vertex": "Rows about a vertex that another row has too",
    "duplicate edge": "Repeated edges, joined into one",
    "vertex resolved into another": "Vertices that were found to be the same as another",
    "pair that was applied": "Pairs of keys that made two vertices one",
    "duplicate redirect": "Repeated redirects",
    "redirect that was followed": "Redirects, whose links go to their targets",
}
_HINT = r"^(?P<hint>.*? is empty$|[^'\"]*)"  # a detail's start, which names columns or a vertex type, and no value


def is_merged(reason: str) -> bool:
    return reason in _MERGED


def reasons(subject: Subject) -> list[Panel]:
    manifest, panels = subject.graph.manifest, []
    dropped = sum((stage.dropped for stage in manifest.stages.values()), Counter[str]()).most_common()
    if manifest.rejected:
        rows = [(reason, *map(listed, origin), count) for (reason, *origin), count in _rejected(subject).most_common()]
        note = "These could not be used, and are not in the graph. The snapshot lists each one."
        note += f" These are the most frequent {_MOST_ROWS} of {len(rows):,} kinds." * (len(rows) > _MOST_ROWS)
        panels.append(Panel("Rejected rows", table(("Reason", "Source", "Type", "Rows"), rows[:_MOST_ROWS]), note))
    if merged := [(_MERGED.get(reason, reason), count) for reason, count in dropped if is_merged(reason)]:
        note = "These are not lost: each was combined with other rows about the same thing, as the spec intends."
        panels.append(Panel("Merged rows", table(("What", "Rows"), merged), note))
    if filtered := [(reason, count) for reason, count in dropped if not is_merged(reason)]:
        panels.append(
            Panel(
                "Rows left out",
                table(("Reason", "Rows"), filtered),
                "A rule of the build, such as a filter, excludes these.",
            )
        )
    return panels


def _rejected(subject: Subject) -> Counter[tuple[str, tuple[str, ...], tuple[str, ...]]]:
    """By reason, sources and types."""
    manifest, counts = subject.graph.manifest, Counter[Any]()
    sources: dict[str, list[str]] = {}
    for name, files in manifest.inputs.items():
        for file in files:
            sources.setdefault(file.uri, []).append(name)
    for part in subject.engine.map([subject.graph.folder / file.path for file in manifest.rejected], _tally):
        for row in part:
            own = sources.get(row["file"]) or [name for name in manifest.inputs if name == row["file"]]
            own = own or (list(manifest.inputs) if len(manifest.inputs) == 1 else [])
            found = _mappings(manifest, own, row["reason"], row["hint"] or "")
            names = dict.fromkeys(source for source, _ in found) or own
            counts[row["reason"], tuple(names), tuple(dict.fromkeys(type for _, type in found))] += row["count_all"]
    return counts


def _tally(file: Location) -> list[dict[str, Any]]:
    rows = tables.read_parquet(file, ["file", "reason", "detail"])
    hints = pc.struct_field(pc.extract_regex(rows["detail"], _HINT), "hint")
    hints = pc.if_else(pc.match_substring_regex(rows["reason"], "endpoint|key"), hints, "")
    return (
        rows.append_column("hint", hints)
        .group_by(["file", "reason", "hint"])
        .aggregate([([], "count_all")])
        .to_pylist()
    )


def _mappings(manifest: Manifest, sources: list[str], reason: str, hint: str) -> list[tuple[str, str]]:
    """(source, entry) of the mappings that refused such a row. A row that cannot be read is lost to all of them."""
    sections = ["edges"] if "endpoint" in reason or "edge" in reason else ["vertices", "edges"]
    reading = [
        (source, entry, mapping)
        for section in sections
        for entry, mappings in manifest.spec.get(section, {}).items()
        for mapping in _as_list(mappings)
        for source in _as_list(mapping["from"])
        if source in sources
    ]
    fitting = [found for found in reading if _fits(found[2], reason, hint.strip())]
    return [found[:2] for found in fitting or reading]


def _fits(mapping: dict[str, Any], reason: str, hint: str) -> bool:
    parts = [mapping["source"], mapping["target"]] if "endpoint" in reason else [mapping]
    return any(
        hint == f"{' or '.join(_as_list(part.get('key', [])))} is empty" or hint in _as_list(part.get("type"))
        for part in parts
    )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
