"""Checks that keep a bad snapshot from being published."""

from collections.abc import Iterable, Iterator

import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.spec.model import ALL_TYPES, Gates, is_too_many
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.store.manifest import Manifest, StageReport
from graphbuilder_ops.tables.blocks import Block, total_rows

_NOT_PUBLISHED = "The graph was not published."


class GateError(GraphBuilderError):
    """The same input would fail again, so a retry is of no use."""


def require_gates(run: Run, draft: Draft, parent: Manifest | None) -> None:
    """Name every gate that the draft fails. `parent` is the snapshot that it would replace as the latest."""
    if run.sample:
        return
    gates = run.spec.gates
    vertices, edges = _counts(draft.vertex_types, draft.vertices), _counts(draft.edge_types, draft.all_edges)
    failed = [*_too_few(gates, vertices, edges), *_too_many_skipped(gates, draft.reports)]
    failed += _all_rejected(run, draft, parent)
    failed += draft.reports["transform"].notes.violations
    if parent:
        failed += _too_much_change(gates, draft, parent, same_spec=parent.spec_digest == run.spec_digest())
    if failed:
        raise GateError("\n".join([_NOT_PUBLISHED, *failed]))


def require_gates_again(gates: Gates, built: Manifest) -> None:
    """For a snapshot that a run would only build again. These gates shape no stage, so they may be new."""
    vertices = {name: kind.count for name, kind in built.vertex_types.items()}
    edges = {name: kind.count for name, kind in built.edge_types.items()}
    if failed := [*_too_few(gates, vertices, edges), *_too_many_skipped(gates, built.stages)]:
        raise GateError("\n".join(["The input has not changed, and its graph fails a gate.", *failed]))


def _counts(types: Iterable[str], blocks: list[Block]) -> dict[str, int]:
    return {type: total_rows(block for block in blocks if block.type == type) for type in types}


def _too_few(gates: Gates, vertices: dict[str, int], edges: dict[str, int]) -> Iterator[str]:
    for what, least, types in (("vertices", gates.min_vertices, vertices), ("edges", gates.min_edges, edges)):
        for type, limit in least.items():
            if (found := sum(types.values()) if type == ALL_TYPES else types.get(type, 0)) < limit:
                known = type == ALL_TYPES or type in types
                remedy = (
                    "Check that the input is complete." if known else f"It has no such type. {suggest(type, types)}"
                )
                counted = what if type == ALL_TYPES else f"{type} {what}"
                yield f"It has {found:,} {counted}, and gates.min_{what} asks for {limit:,}. {remedy}"


def _all_rejected(run: Run, draft: Draft, parent: Manifest | None) -> Iterator[str]:
    """A filter may leave nothing of a source, or of what is new in it. Rejections may not."""
    now = draft.reports["extract"].notes
    for name, refused in now.refused_inputs.items():
        known = parent.inputs.get(name, []) if parent else []
        versions = {(file.uri, file.version) for file in known}
        new = {file.uri for file in run.inputs.get(name, []) if (file.uri, file.version) not in versions}
        new -= set(now.idle_inputs.get(name, []))
        if not now.accepted_rows[name]:
            yield _rejection("row", name, draft, refused)
        elif new and new <= set(refused):
            yield _rejection("new row", name, draft, sorted(new))


def require_some_new_row(draft: Draft, manifest: Manifest, parent: Manifest | None) -> None:
    """Where a file or a table is appended to, only the finished graph shows that its other rows are the old ones."""
    if not parent or parent.spec_digest != manifest.spec_digest or _graph_files(parent) != _graph_files(manifest):
        return
    now, before = manifest.stages["extract"].notes, parent.stages["extract"].notes
    for name, rejected in now.refused_rows.items() if now.accepted_rows == before.accepted_rows else ():
        more_rows = now.source_rows[name] - before.source_rows.get(name, 0)
        if 0 < more_rows <= rejected - before.refused_rows.get(name, 0):
            files = [file.uri for file in manifest.inputs.get(name, []) if file not in parent.inputs.get(name, [])]
            raise GateError(f"{_NOT_PUBLISHED}\n{_rejection('new row', name, draft, files)}")


def _graph_files(manifest: Manifest) -> list[str]:
    return sorted(file.sha256 for file in (*manifest.vertex_files(), *manifest.edge_files()))


def _rejection(what: str, source: str, draft: Draft, files: list[str]) -> str:
    return (
        f"Every {what} of the source {source} is rejected{_last_rejected(draft, files)}. Check that its keys are the "
        "right columns, and mend or remove the input. If such rows are to be expected, leave them out with the "
        "source's `where`."
    )


def _last_rejected(draft: Draft, files: list[str]) -> str:
    for block in reversed(draft.rejects):
        rows = block.read()
        if len(rows := rows.filter(pc.field("file").isin(files)) if files else rows):
            return ", such as {file}:{place} ({reason}: {detail})".format_map(rows.slice(len(rows) - 1).to_pylist()[0])
    return ""


def _too_many_skipped(gates: Gates, reports: dict[str, StageReport]) -> Iterator[str]:
    if (limit := gates.max_skipped) is None:
        return
    extract = reports["extract"]
    rejected = [pair for report in reports.values() for pair in report.rejected.items()]
    skipped = sum(rows for _, rows in rejected) - extract.notes.unreadable_rows
    if is_too_many(skipped, extract.rows_in, limit):
        yield (
            f"It skips {skipped:,} of {extract.rows_in:,} rows, and gates.max_skipped allows "
            f"{f'{limit:,.0f}' if limit >= 1 else _percent(limit)}. "
            f"Set aside: {', '.join(f'{rows:,} for {reason}' for reason, rows in rejected)}. "
            "`graphbuilder check` shows examples."
        )


def _too_much_change(gates: Gates, draft: Draft, parent: Manifest, same_spec: bool) -> Iterator[str]:
    for what, before, now in (
        ("vertices", parent.statistics.vertices, total_rows(draft.vertices)),
        ("edges", parent.statistics.edges, total_rows(draft.all_edges)),
    ):
        counts = f"The new graph has {now:,} {what} and the last had {before:,}"
        if gates.max_change is not None and before and abs(now - before) / before > gates.max_change:
            yield (
                f"{counts}, a change of {(now - before) / before:+.1%}, and gates.max_change allows "
                f"{_percent(gates.max_change)}. If the input is right, raise the limit for this run."
            )
        if same_spec and before - now > gates.max_loss * before:  # which usually means that the input is incomplete
            yield (
                f"{counts}, with the same spec. Check that the input is complete. "
                "If it is, allow the loss with --set gates.max_loss=100%."
            )


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
