"""Completing a spec from what its files say: which columns `as: edges` reads, and the vertices of graph files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.infer.edge_columns import ColumnSample, choose_columns, refuse_matrix
from graphbuilder_ops.sources.shaping import Shaping
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import HeaderInDoubt
from graphbuilder_ops.sources.tables.formats import holds_graph, open_file
from graphbuilder_ops.sources.tables.frames import frame_table, is_spark_frame
from graphbuilder_ops.sources.tables.graphs.base import GraphInput
from graphbuilder_ops.sources.tables.neo4j import Neo4jInput, is_neo4j_header
from graphbuilder_ops.sources.tables.sample import Head
from graphbuilder_ops.sources.values import as_text, plain
from graphbuilder_ops.spec.load import load_spec
from graphbuilder_ops.spec.mappings import ALL_COLUMNS, EdgeMapping
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.presets import EDGE, INPUT, OPEN_ENDS, VERTEX
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.tables import free_name
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.sql import quoted

Files = dict[str, list[InputFile]]
Data = dict[str, Any]
_SAMPLE_ROWS, _MOST_OPENED = 1000, 20
_DIRECTIONS = {"directed": "directed", "undirected": "undirected", "mutual": "undirected"}
_TRUTHS = {"true": "directed", "false": "undirected", "1": "directed", "0": "undirected"}


def completed(spec: Spec, files: Files, dated: Spec | None = None) -> tuple[Spec, Files]:
    """The spec that a build runs, and the files of its sources. In `dated`, the run's date is filled in."""
    is_open = spec.as_ == "edges" and INPUT in spec.edges[EDGE][0].from_
    graphs = [
        name for name in _vertex_sources(spec) if name in files and holds_graph(files[name][0], spec.sources[name])
    ]
    if not is_open and not graphs:
        return spec, files
    data, files = spec.as_json(), dict(files)
    for name, source in spec.sources.items():
        data["sources"][name]["frame"] = source.frame
    if is_open and _complete_edges(dated or spec, data, files):
        del data["as"]
    for name in graphs:
        _read_vertices(data, files, name)
    return load_spec(data).coming_from(spec.origin), files


def with_named_columns(mapping: EdgeMapping, columns: list[str]) -> EdgeMapping:
    """For a query or a Spark table, whose columns are known only once a job opens it. Their names alone decide."""
    data = mapping.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
    choose_columns(data, ColumnSample(INPUT, {name: [] for name in columns}), keep_types=True)
    return EdgeMapping.model_validate(data)


def stated_mappings(files: list[InputFile], settings: Data) -> Data | None:
    """The sources, vertices and edges that files of a graph format or of Neo4j's importer spell out themselves."""
    spec = load_spec({"as": "edges", "sources": {INPUT: {"path": [file.uri for file in files], **settings}}})
    inputs = [_opened(file, spec.sources[INPUT]) for file in files]
    if not all(input.declared or _is_neo4j(input) for input in inputs):
        return None
    data = completed(spec, {INPUT: files})[0].as_json()
    return {section: data.get(section, {}) for section in ("sources", "vertices", "edges")}


def _vertex_sources(spec: Spec) -> list[str]:
    named = {name for mappings in spec.vertices.values() for mapping in mappings for name in mapping.from_}
    return [name for name, source in spec.sources.items() if name in named and not source.rows and not source.extract]


def _add_source(data: Data, files: Files, name: str, like: str, settings: Data) -> str:
    name = free_name(name, data["sources"])
    data["sources"][name] = settings
    if like in files:
        files[name] = files[like]
    return name


def _vertex_source(data: Data, files: Files, name: str) -> str:
    """The source's shaping is for its edges."""
    own = {
        key: value
        for key, value in data["sources"][name].items()
        if key in ("path", "folder", "format", "encoding", "encodings")
    }
    return _add_source(data, files, f"{name} vertices", name, own | {"rows": "vertices"})


def _read_vertices(data: Data, files: Files, name: str) -> None:
    if not any(name in mapping["from"] for mappings in data.get("edges", {}).values() for mapping in mappings):
        data["sources"][name]["rows"] = "vertices"
        return
    mappings = [mapping for own in data["vertices"].values() for mapping in own if name in mapping["from"]]
    added = _vertex_source(data, files, name)
    for mapping in mappings:
        mapping["from"] = [added if source == name else source for source in mapping["from"]]


def _complete_edges(spec: Spec, data: Data, files: Files) -> bool:
    source, mapping = spec.sources[INPUT], data["edges"][EDGE][0]
    if source.extract:
        return False
    if INPUT not in files:
        if source.frame is None or is_spark_frame(source.frame):
            return False
        table = data["sources"][INPUT]["frame"] = frame_table(INPUT, source.frame)
        sample = ColumnSample(f"source {INPUT}", _texts(table.slice(0, _SAMPLE_ROWS)))
        tables = [table]
    else:
        kept = Shaping(spec, INPUT, {}).prune(files[INPUT])
        first = _first_input(kept, source, mapping)
        if first.declared:
            _map_graph(spec, data, files, [first, *(_opened(file, source) for file in kept if file != first.file)])
            return True
        if _is_neo4j(first) and _is_untouched(mapping) and not source.where and not source.select:
            _map_neo4j(data, files, source)
            return True
        sample = _sample(first)
        if _leaves_direction(spec) and isinstance(first, CsvInput) and _says_undirected(first):
            mapping["direction"] = "undirected"
    sample.added = [*source.select, *(files[INPUT][0].path_columns if INPUT in files else ())]
    column = _direction_column(sample, mapping) if _leaves_direction(spec) else None
    choose_columns(mapping, sample, keep_types=bool(spec.vertices) or _names_edge_type(spec), direction=column)
    if column:
        parts = _column_of(kept, source, column) if INPUT in files else iter(tables)
        spelt = {text for table in parts for text in as_text(plain(whole(table[column]))).unique().to_pylist()}
        _split_by_direction(data, files, column, spelt)
    return True


def _is_untouched(mapping: Data) -> bool:
    return [mapping[side]["key"] for side in OPEN_ENDS] == [[key] for key in OPEN_ENDS.values()]


def _names_edge_type(spec: Spec) -> bool:
    """A spec that speaks of EDGE elsewhere needs that type to stay."""
    return f'"{EDGE}"' in spec.model_dump_json(exclude={"edges", "sources"}, exclude_unset=True)


def _leaves_direction(spec: Spec) -> bool:
    return spec.policies(EDGE).direction is None


def _opened(file: InputFile, source: Source) -> Input:
    return open_file(file, source, set())


def _first_input(files: list[InputFile], source: Source, mapping: Data) -> Input:
    """The first that has any column."""
    stated = [key for side in OPEN_ENDS for key in mapping[side]["key"] if not key.startswith("$")]
    wanted = set(stated) - {*source.select, *files[0].path_columns}
    for file in files[:_MOST_OPENED]:
        try:
            input = open_file(file, source, wanted)
        except HeaderInDoubt:
            if _is_untouched(mapping):
                with suppress(HeaderInDoubt):
                    refuse_matrix(_sample(_opened(file, source.model_copy(update={"header": False}))))
            raise
        if input.schema.names:
            break
    return input


def _sample(input: Input) -> ColumnSample:
    head, names = Head(input, _SAMPLE_ROWS), input.schema.names
    wide = len(names) > 50 and not isinstance(input, CsvInput)
    read = [field.name for field in input.schema if not pa.types.is_nested(field.type)][: 50 if wide else None]
    tables = [batch.table for batch in head.read(head.parts(0, [])[0], read)] if read else []
    sample = ColumnSample(
        input.name, {name: [] for name in names} | (_texts(pa.concat_tables(tables)) if tables else {})
    )
    if isinstance(input, CsvInput):
        layout = input.layout
        sample.has_names = any(name != f"column{position}" for position, name in enumerate(names, 1))
        spelt = [name.strip() for name in layout.header or names]
        sample.by_position = not sample.has_names or len(set(filter(None, spelt))) < len(list(filter(None, spelt)))
        sample.is_ratings = not sample.has_names and layout.dialect.separator == b"::" and len(names) == 4
        sample.first_is_unnamed = bool(layout.header) and not spelt[0] and names[0] == "column1"
    return sample


def _texts(table: pa.Table) -> dict[str, list[str | None]]:
    """Long values tell nothing, and could fill the memory."""
    return {
        field.name: []
        if pa.types.is_nested(field.type)
        else pc.utf8_slice_codeunits(as_text(plain(whole(column))), 0, 200).to_pylist()
        for field, column in zip(table.schema, table.columns, strict=True)
    }


def _says_undirected(input: CsvInput) -> bool:
    """As the first comment of a SNAP file does."""
    return bool(input.layout.comment_lines and re.match(rb"(?i)[#%]\s*undirected\b", input.head(100)[0]))


def _direction_column(sample: ColumnSample, mapping: Data) -> str | None:
    for name, values in sample.columns.items():
        known = {"type": _DIRECTIONS, "direction": _DIRECTIONS, "directed": _TRUTHS}.get(name.casefold(), {})
        spelt = {value.strip().lower() for value in values if value}
        if spelt and spelt <= known.keys() and name not in mapping.get("properties", {}):
            return name
    return None


def _column_of(files: list[InputFile], source: Source, column: str) -> Iterator[pa.Table]:
    """Any row may have the other direction, so all are read."""
    for input in (_opened(file, source) for file in files):
        for part in input.parts(input.bytes, []) if column in input.schema.names else ():
            yield from (batch.table for batch in input.read(part, [column]))


def _split_by_direction(data: Data, files: Files, column: str, spelt: set[str | None]) -> None:
    """A direction holds for a whole type, so a file with both gives two."""
    known, source = _DIRECTIONS | _TRUTHS, data["sources"][INPUT]
    directions = {known.get((text or "").strip().lower(), "directed") for text in spelt}
    if len(directions) == 1:
        data["edges"][EDGE][0]["direction"] = directions.pop()
        return
    words = ", ".join(f"'{word}'" for word, direction in known.items() if direction == "undirected")
    test, own = f"coalesce(lower(trim({quoted(column)}::VARCHAR)), '') IN ({words})", source.get("where")
    both = f"({own}\n) AND " if own else ""
    _add_undirected(data, files, source | {"where": f"{both}{test}"})
    source["where"] = f"{both}NOT {test}"


def _add_undirected(data: Data, files: Files, source: Data) -> None:
    name = _add_source(data, files, f"{INPUT} undirected", INPUT, source)
    entry = data["edges"][EDGE][0] | {"from": [name], "direction": "undirected"}
    data["edges"][free_name(f"UNDIRECTED_{EDGE}", data["edges"])] = [entry]


def _map_graph(spec: Spec, data: Data, files: Files, inputs: list[Input]) -> None:
    declared, mapping = inputs[0].declared, data["edges"][EDGE][0]
    assert declared
    for other in inputs:
        if not other.declared or other.declared[1:] != declared[1:]:
            raise GraphBuilderError(
                f"{inputs[0].name} and {other.name} hold different kinds of graph. Build them apart."
            )
    columns = list(dict.fromkeys(name for input in inputs for name in input.schema.names))
    for index, (side, key) in enumerate(OPEN_ENDS.items()):
        end = mapping[side]
        end["key"] = [columns[index]] if end["key"] == [key] else end["key"]
        if end["type"] == [VERTEX] and (declared.sides or declared.typed_vertices):
            end["type"] = declared.sides[index] if declared.sides else {"column": f"{side}_type"}
    if declared.typed_edges and "type" in columns:
        mapping.setdefault("type", {"column": "type"})
    if weight := next((name for name in inputs[0].schema.names if name.casefold() == "weight"), None):
        mapping.setdefault("weight", {"column": weight, "default": 1})
    if declared.lists_vertices and not spec.vertices and mapping["source"]["key"] == columns[:1]:
        spelling = {name: value for name, value in mapping["source"].items() if name not in ("type", "key", "split")}
        vertices = {"from": _vertex_source(data, files, INPUT), "key": "node", "properties": "all", **spelling}
        ends = [] if declared.typed_vertices else [mapping[side]["type"] for side in OPEN_ENDS]
        if declared.typed_vertices:
            data["vertices"] = {VERTEX: vertices | {"type": {"column": "type"}}}
        elif ends[0] == ends[1] and isinstance(ends[0], list):
            data["vertices"] = {ends[0][0]: vertices}
        data.setdefault("transform", {}).setdefault("dangling", "create")
    directions = {direction for input in inputs if input.declared for direction in input.declared.directions}
    if _leaves_direction(spec) and len(directions) == 1:
        mapping["direction"] = directions.pop()
    elif _leaves_direction(spec) and directions:
        if not all(isinstance(input, GraphInput) for input in inputs):
            raise GraphBuilderError(
                f"{inputs[0].name} and other files differ in direction. Build them apart, or set `transform.direction`."
            )
        _add_undirected(data, files, data["sources"][INPUT] | {"rows": "undirected edges"})
        data["sources"][INPUT]["rows"] = "directed edges"


def _is_neo4j(input: Input) -> bool:
    return isinstance(input, Neo4jInput) or (isinstance(input, CsvInput) and is_neo4j_header(input.schema.names))


def _map_neo4j(data: Data, files: Files, source: Source) -> None:
    """Files with the same columns make one source. Each id space is an entry of `vertices`."""
    groups: dict[str, list[Neo4jInput]] = {}
    for file in files[INPUT]:
        input = _opened(file, source.model_copy(update={"format": "neo4j"}))
        assert isinstance(input, Neo4jInput)
        if input.schema.names:
            groups.setdefault(repr([input.natural_schema.to_string(), input.spaces]), []).append(input)
    settings, template = data["sources"].pop(INPUT), data["edges"].pop(EDGE)[0]
    vertices, edges = data.setdefault("vertices", {}), data["edges"]
    del files[INPUT]
    for inputs in groups.values():
        roles, spaces, stem = inputs[0].roles, inputs[0].spaces, inputs[0].name.rpartition("/")[2].partition(".")[0]
        name = _add_source(
            data, files, stem or INPUT, INPUT, settings | {"path": [input.name for input in inputs], "format": "neo4j"}
        )
        files[name] = [input.file for input in inputs if input.file]
        named = roles.get("label" if "id" in roles else "type")
        mapping: Data = {"from": [name], **({"type": {"column": named[0]}} if named else {})}
        if "id" in roles:
            vertices.setdefault(spaces["id"] or VERTEX, []).append(
                mapping | {"key": roles["id"], "properties": ALL_COLUMNS}
            )
            continue
        mapping |= {side: template[side] | {"type": spaces[side] or VERTEX, "key": roles[side]} for side in OPEN_ENDS}
        if weight := next((name for name in inputs[0].schema.names if name.casefold() == "weight"), None):
            mapping["weight"] = {"column": weight, "default": 1}
        edges.setdefault(EDGE if named else stem.upper() or EDGE, []).append(template | mapping)
    if not vertices and len(edges) == 1:
        edges[EDGE] = edges.popitem()[1]
