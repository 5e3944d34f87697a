"""Noting how each source was read, so that a wrong guess shows in the build's summary."""

from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.stages.extract.plan import Plan
from graphbuilder_ops.store.manifest import SourceColumns


def source_columns(sources: dict[str, OpenSource], plan: Plan) -> dict[str, SourceColumns]:
    """The columns are given where one mapping of edges reads the source."""
    found = {}
    for name, source in sources.items():
        if not source.settings.has_origin or source.settings.extract:
            continue
        columns = SourceColumns(header_line=next((own.header_line for own in source.inputs if own.schema.names), None))
        if len(edges := [mapping for mapping in plan.mappings.get(name, []) if mapping.ends]) == 1:
            columns.source, columns.target = (key.columns for key, _ in edges[0].ends)
            columns.weight, columns.type = edges[0].weight, edges[0].type.column
            columns.properties = [property.column for property in edges[0].properties]
        if columns != SourceColumns():
            found[name] = columns
    return found
