"""The largest singular values and vectors."""

import textwrap
from typing import Annotated, Literal

from pydantic import Field

from graphbuilder_ops.analytics.base import Analysis, Seed, Warm
from graphbuilder_ops.reports import Axis, Panel, Subject, chart
from graphbuilder_ops.store.results import Result

DEFAULT_RANK = 20
_SHOWN_VALUES = 50


class Svd(Analysis):
    """Compute the largest singular values and vectors. The matrix is the adjacency matrix, or one edge type's."""

    rank: Annotated[int, Field(ge=1)] | None = None
    """How many singular values. 20 by default, or all that a smaller matrix has."""
    method: Literal["auto", "gramian", "tsqr", "lanczos", "arpack", "randomized"] = "auto"
    """The solver."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 1e-8
    """The residual that a value may have, relative to it."""
    layout: Literal["auto", "grid", "cut"] = "auto"
    """`cut` uses the snapshot's partitions as the matrix's blocks. `auto` does so for a large graph on Spark."""
    warm: Warm = True
    max_passes: Annotated[int, Field(ge=3)] = 2000
    """Fail after reading the matrix this often."""
    seed: Seed = 0

    positional = "rank"
    panel_title = "Singular values"

    @classmethod
    def suggested(cls, subject: Subject) -> list[str] | None:
        manifest = subject.graph.manifest
        pairs = {pair for kind in manifest.edge_types.values() for pair in kind.endpoints}
        sides = [manifest.vertex_types[type].count for type in pairs.pop()] if len(pairs) == 1 else []
        return ["--rank", str(min(DEFAULT_RANK, manifest.statistics.vertices, *sides))]

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        (rows, cols), values = found["shape"], found["values"]
        sides = f" ({found['row_type']} by {found['column_type']})" if found["row_type"] else ""
        shown = " ".join(f"{value:.10g}" for value in values[:_SHOWN_VALUES]) + " ..." * (len(values) > _SHOWN_VALUES)
        warm = ", from the last result" if found["warm_start"] else ""
        return (
            f"matrix     {rows:,} x {cols:,}{sides}\n"
            f"method     {found['method']}, {found['passes']} passes{warm}\n"
            f"residuals  at most {max(found['residuals']):.1e} in absolute terms\n"
            + textwrap.fill(shown, 98, initial_indent="values     ", subsequent_indent=" " * 11)
        )

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        found = result.summary
        values, (rows, cols) = found["values"], found["shape"]
        sides = f"{found['row_type']} by {found['column_type']}" if found["row_type"] else "adjacency"
        body = chart(Axis("Number", range(1, len(values) + 1)), Axis("Singular value", values), bars=True)
        note = (
            "How strong the main patterns in the edges are: after a steep drop, the others matter little. "
            f"These are the largest of the {rows:,} by {cols:,} {sides} matrix."
        )
        return Panel("Singular values", body, note)
