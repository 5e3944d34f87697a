"""What the commands print."""

import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from graphbuilder_engine.errors import shortened
from graphbuilder_ops.cli.columns import column_lines

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.building.check import Checked
    from graphbuilder_ops.jobs.handoff.export import Exported
    from graphbuilder_ops.store.commit import Committed
    from graphbuilder_ops.store.graph import Graph
    from graphbuilder_ops.store.manifest import Manifest


def printable(text: str) -> str:
    """Control characters in the data must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def build_report(published: "Committed", seconds: float) -> str:
    graph, manifest = published.graph, published.graph.manifest
    if not published.is_new:
        return f"Nothing has changed since {graph.uri}: {counts_of(manifest)}."
    lines = [f"Built {graph.uri} in {seconds:.1f} s: {counts_of(manifest)}.", *column_lines(manifest)]
    lines += _accounts(graph)
    if reused := [name for name, stage in manifest.stages.items() if stage.reused]:
        lines.append(f"  reused     {', '.join(reused)}")
    extract, cut = manifest.stages["extract"].notes, manifest.stages["partition"].notes
    if files := extract.reused_files:
        lines.append(f"  unchanged  {files:,} of {sum(map(len, manifest.inputs.values())):,} files were not read again")
    if files := extract.lost_files:
        lines.append(f"  gone       {files:,} of the last snapshot's input files")
    if kept := cut.edges_that_kept_their_partition:
        lines.append(f"  kept       {kept / manifest.statistics.edges:.1%} of the edges in their partitions")
    if reason := cut.cut_anew:
        lines.append(f"  cut anew   {reason}")
    if not published.is_latest:
        lines.append("  Another snapshot is as of a later time, and stays the latest.")
    return "\n".join(lines)


def description(graph: "Graph") -> str:
    manifest, statistics = graph.manifest, graph.manifest.statistics
    stages = [
        (
            name,
            f"{stage.rows_in:,}",
            f"{stage.rows_out:,}",
            f"{stage.rejected.total():,}",
            f"{stage.dropped.total():,}",
            f"{stage.seconds:.2f}",
        )
        for name, stage in manifest.stages.items()
    ]
    degrees = f"Degrees: at most {statistics.max_degree:,}; {statistics.isolated_vertices:,} vertices have no edge"
    if statistics.power_law_exponent:
        degrees += (
            f"; power-law exponent {statistics.power_law_exponent:.2f} from degree {statistics.power_law_min_degree}"
        )
    names = _hub_names(graph)
    hubs = [(hub.type, names[hub.id], f"{hub.in_degree:,}", f"{hub.out_degree:,}") for hub in statistics.hubs[:5]]
    parts = [
        f"{manifest.name}: {graph.uri}, as of {manifest.as_of:%Y-%m-%d %H:%M:%S} UTC\n{counts_of(manifest)}",
        "\n".join(_accounts(graph)),
        *_schema(manifest),
        table(("Stage", "rows in", "rows out", "rejected", "dropped", "seconds"), stages),
        f"{degrees}.",
        table(("Hub", "key", "in", "out"), hubs),
    ]
    return "\n\n".join(filter(None, parts))


def check_report(checked: "Checked") -> str:
    manifest, notes = checked.manifest, checked.manifest.stages["extract"].notes
    sampled = notes.sampled_sources
    read = [
        f"{name} ({'the first' if name in sampled else 'all'} {rows:,} rows)"
        for name, rows in notes.source_rows.items()
    ]
    parts = [f"Read {', '.join(read) or 'no rows'}.", *_schema(manifest), "Mapped rows"]
    for type, vertices in checked.vertices.items():
        parts[-1] += "".join(f"\n  ({type} {_short(row.pop('key'))}) {_fields(row)}".rstrip() for row in vertices)
    for type, edges in checked.edges.items():
        parts[-1] += "".join(f"\n  ({row.pop('src')})-[{type}]->({row.pop('dst')}) {_fields(row)}" for row in edges)
    unmapped = notes.unmapped_columns
    parts.append(
        "Unmapped columns"
        + ("".join(f"\n  {name}: {', '.join(columns)}" for name, columns in unmapped.items()) or ": none")
    )
    parts.append("\n".join([*_findings(manifest), *manifest.stages["transform"].notes.violations]))
    parts.append(f"Edges with an endpoint that matches nothing: {checked.unmatched:,}")
    if checked.unmatched:
        parts[-1] += " (left out above; in a build, `dangling` decides)"
        parts[-1] += "\n  Their vertices may lie beyond the sample." * checked.vertices_sampled
    rejected = _total(manifest, "rejected")
    for reason, rows in checked.rejected.items():
        parts[-1] += f"\n{reason}: {rejected[reason]:,}" + "".join(f"\n  {_rejected_row(row)}" for row in rows)
    return "\n\n".join(filter(None, parts))


def export_report(exported: "Exported") -> str:
    return "\n".join(
        [f"Exported to {exported.folder}. To load it:", textwrap.indent(exported.usage, "  "), *exported.notes]
    )


def _hub_names(graph: "Graph") -> dict[int, str]:
    """Their keys, and their captions where they have one."""
    from graphbuilder_ops.explore.vertices import captions

    hubs = graph.manifest.statistics.hubs
    found = captions(graph, {hub.id: hub.type for hub in hubs})
    return {hub.id: _short(hub.key) + (f" {_short(found[hub.id])}" if hub.id in found else "") for hub in hubs}


def counts_of(manifest: "Manifest") -> str:
    return f"{manifest.statistics.vertices:,} vertices, {manifest.statistics.edges:,} edges"


def cut_figures(manifest: "Manifest") -> str:
    cut = manifest.partition
    return (
        f"{cut.parts} parts by {cut.method}, replication factor {cut.replication_factor:.2f}, balance {cut.balance:.2f}"
    )


def _total(manifest: "Manifest", account: str) -> Counter[str]:
    return sum((getattr(stage, account) for stage in manifest.stages.values()), Counter())


def _accounts(graph: "Graph") -> list[str]:
    manifest, sizes = graph.manifest, graph.manifest.stages["compress"].notes
    lines = [
        f"  partition  {cut_figures(manifest)}",
        f"  size       endpoints {size_of(sizes.bytes_before)} as keys, {size_of(sizes.bytes_after)} as ids "
        f"with the dictionary; snapshot {size_of(sum(file.bytes for file in manifest.files()))}",
    ]
    created = manifest.stages["extract"].notes.created_vertices
    for label, counts in (
        ("created", created),
        ("dropped", _total(manifest, "dropped")),
        ("rejected", _total(manifest, "rejected")),
    ):
        if counts:
            listed = ", ".join(f"{count:,} {name}" for name, count in counts.items())
            lines.append(f"  {label:<10} {listed}" + " that only edges name" * (label == "created"))
    if manifest.rejected:
        lines.append(f"             such as {_rejected_row(graph.first_rejected())}")
        lines.append(f"             all are listed in {graph.folder / 'rejected'}")
    return lines + [f"  {line}" for line in _findings(manifest)]


def _findings(manifest: "Manifest") -> list[str]:
    found = [(stage.notes.resolved | stage.notes.projected).items() for stage in manifest.stages.values()]
    notes = manifest.stages["extract"].notes
    return [
        *(f"unmatched  {rows:,} rows of {lookup}" for lookup, rows in notes.unmatched_rows.items()),
        *(f"absent     {column} is null in {files:,} file(s)" for column, files in notes.absent_columns.items()),
        *(line for own in found for type, finding in own for line in finding.describe(type)),
    ]


def _schema(manifest: "Manifest") -> list[str]:
    vertices = [(name, f"{kind.count:,}", _properties(kind.properties)) for name, kind in manifest.vertex_types.items()]
    edges = [
        (
            name,
            f"{kind.count:,}",
            ", ".join(f"{src} {'->' if kind.directed else '--'} {dst}" for src, dst in kind.endpoints),
            ", ".join(filter(None, ["key" * kind.keyed, "weight" * kind.weighted, _properties(kind.properties)])),
        )
        for name, kind in manifest.edge_types.items()
    ]
    return [
        table(("Vertex type", "count", "properties"), vertices),
        table(("Edge type", "count", "joins", "properties"), edges),
    ]


def _properties(schema: Iterable[Any]) -> str:
    from graphbuilder_ops.store.tables import type_name

    return ", ".join(f"{field.name}: {type_name(field.type)}" for field in schema)


def _rejected_row(row: dict[str, Any]) -> str:
    return f"{row['file']}:{row['place']}: {row['detail']}"


def _fields(row: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_short(value)}" for name, value in row.items() if value is not None)


def _short(value: Any) -> str:
    return shortened(repr(value) if isinstance(value, str) else str(value), 60)


def size_of(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    columns = list(zip(header, *rows, strict=True))
    aligns = [">" if all(re.fullmatch(r"[\d,.]+", cell) for cell in column[1:]) else "<" for column in columns]
    formats = [f"{align}{max(map(len, column))}" for align, column in zip(aligns, columns, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in (header, *rows)) if rows else ""


def results_description(graph: "Graph") -> str:
    """What `show` adds about a graph's results."""
    lines = [
        f"\n  {name}: {result.page or ', '.join(result.manifest.columns.names)} by {result.manifest.job}, "
        f"from {'this snapshot' if result.snapshot == graph.id else f'snapshot {result.snapshot}'}"
        for name, result in graph.results().items()
    ]
    return "\n\nResults" * bool(lines) + "".join(lines)
