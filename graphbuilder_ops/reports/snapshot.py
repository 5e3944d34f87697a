"""The panels that need only the manifest."""

import numpy as np

from graphbuilder_ops.reports.drawing import Axis, chart, table
from graphbuilder_ops.reports.subject import Panel, Subject

_MOST_ROWS = 20


def stages(subject: Subject) -> Panel:
    reports = subject.graph.manifest.stages
    rows = [
        (
            name,
            stage.rows_in,
            stage.rows_out,
            stage.rejected.total(),
            stage.dropped.total(),
            round(1000 * stage.seconds),
        )
        for name, stage in reports.items()
    ]
    body = table(("Stage", "Rows in", "Rows out", "Rejected", "Dropped", "Time, ms"), rows)
    return Panel("Stages", body, "What each took in and gave. Rows are vertices and edges, once they are extracted.")


def reasons(subject: Subject) -> Panel | None:
    rows = [
        (reason, f"{fate} in {name}", count)
        for fate in ("rejected", "dropped")
        for name, stage in subject.graph.manifest.stages.items()
        for reason, count in getattr(stage, fate).most_common(_MOST_ROWS)
    ]
    note = "The snapshot lists each rejected row. Dropped rows were filtered out or merged."
    return Panel("Rows left out", table(("Reason", "Fate", "Rows"), rows), note) if rows else None


def types(subject: Subject) -> Panel:
    manifest = subject.graph.manifest
    rows = [(name, "vertex", kind.count) for name, kind in manifest.vertex_types.items()]
    for name, kind in manifest.edge_types.items():
        ends = ", ".join(f"{src} {'→' if kind.directed else '—'} {dst}" for src, dst in kind.endpoints)
        rows.append((name, ends or "edge", kind.count))
    note = "The kinds of vertices and edges." if rows else "The graph is empty."
    if len(rows) > _MOST_ROWS:
        rows, note = sorted(rows, key=lambda row: -row[2])[:_MOST_ROWS], f"The largest of {len(rows):,}."
    return Panel("Types", table(("Type", "Kind", "Count"), rows, bars=True) if rows else "", note)


def degrees(subject: Subject) -> Panel:
    found = subject.graph.manifest.statistics
    if not found.edges:
        return Panel("Degree distribution", "", "The graph has no edges.")
    degree, count = np.array([pair for pair in found.degree_distribution if pair[0]]).T
    note = f"Mean {2 * found.edges / found.vertices:,.1f}, at most {found.max_degree:,}."
    if found.isolated_vertices:
        note += f" Without an edge: {found.isolated_vertices:,}."
    if found.power_law_exponent:
        note += f" Power-law exponent {found.power_law_exponent:.2f} from degree {found.power_law_min_degree}."
    return Panel("Degree distribution", chart(Axis("Degree", degree, True), Axis("Vertices", count, True)), note)


def cut(subject: Subject) -> Panel:
    found = subject.graph.manifest.partition
    if not any(found.edges):
        return Panel("Vertex cut", "", "The graph has no edges.")
    note = (
        f"{found.parts:,} parts by {found.method}. Replication factor {found.replication_factor:.2f}, "
        f"balance {found.balance:.2f}; 1 is best for both."
    )
    return Panel("Vertex cut", chart(Axis("Partition", range(found.parts)), Axis("Edges", found.edges), True), note)
