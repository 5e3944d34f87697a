"""The panels that need only the manifest."""

import numpy as np

from graphbuilder_ops.reports.accounts import is_merged
from graphbuilder_ops.reports.drawing import Axis, chart, table
from graphbuilder_ops.reports.subject import Panel, Subject


def stages(subject: Subject) -> Panel:
    rows = []
    for name, stage in subject.graph.manifest.stages.items():
        merged = sum(count for reason, count in stage.dropped.items() if is_merged(reason))
        fates = stage.rejected.total(), merged, stage.dropped.total() - merged
        rows.append((name, stage.rows_in, stage.rows_out, *fates, round(1000 * stage.seconds)))
    body = table(("Stage", "Rows in", "Rows out", "Rejected", "Merged", "Left out", "Time, ms"), rows)
    note = "The steps of the build. The first reads the input's rows; from then on a row is a vertex or an edge."
    return Panel("Stages", body, note)


def degrees(subject: Subject) -> Panel:
    found = subject.graph.manifest.statistics
    if not found.edges:
        return Panel("Degree distribution", "", "The graph has no edges.")
    degree, count = np.array([pair for pair in found.degree_distribution if pair[0]]).T
    note = (
        f"A vertex's degree is its number of edges: {2 * found.edges / found.vertices:,.1f} on average, "
        f"and at most {found.max_degree:,}."
    )
    if found.isolated_vertices:
        note += f" Without an edge: {found.isolated_vertices:,}."
    if found.power_law_exponent:
        note += (
            f" From {found.power_law_min_degree} up, twice the degree is about {2**found.power_law_exponent:,.0f} "
            f"times as rare (a power law with the exponent {found.power_law_exponent:.2f})."
        )
    return Panel("Degree distribution", chart(Axis("Degree", degree, True), Axis("Vertices", count, True)), note)


def cut(subject: Subject) -> Panel:
    found = subject.graph.manifest.partition
    if not any(found.edges):
        return Panel("Partitions", "", "The graph has no edges.")
    note = (
        f"The edges are split into {found.parts:,} parts, to be worked on side by side. The average vertex is in "
        f"{found.replication_factor:.2f} of them (the replication factor), and the largest is {found.balance:.2f} "
        "times the average (the balance). For both, 1 is best."
        if found.parts > 1
        else "All edges are in one part."
    )
    return Panel("Partitions", chart(Axis("Partition", range(found.parts)), Axis("Edges", found.edges), True), note)
