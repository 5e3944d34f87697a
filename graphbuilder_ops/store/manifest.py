"""The manifests of snapshots and results. docs/snapshots.md and docs/results.md describe them."""

import base64
from collections import Counter
from datetime import datetime
from typing import Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_serializer

from graphbuilder_ops.store.findings import Projected, Resolved

FORMAT_VERSION = 2


def _decode_schema(value: Any) -> pa.Schema:
    return value if isinstance(value, pa.Schema) else pa.ipc.read_schema(pa.py_buffer(base64.b64decode(value["arrow"])))


def _encode_schema(schema: pa.Schema) -> dict[str, Any]:
    types = {field.name: str(field.type) for field in schema}
    return {"types": types, "arrow": base64.b64encode(schema.serialize()).decode()}


ArrowSchema = Annotated[Any, PlainValidator(_decode_schema), PlainSerializer(_encode_schema)]


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class InputFile(Record):
    uri: str
    bytes: int
    version: str
    """Changes whenever the content may have."""
    path_columns: dict[str, str | None] = Field(default_factory=dict)


class DataFile(Record):
    model_config = ConfigDict(frozen=True)

    path: str
    """From the snapshot's folder."""
    rows: int
    bytes: int
    sha256: str
    partition: int | None = None
    footer: str | None = None
    """A checksum of its Parquet footer, if its pages have their own."""


class VertexType(Record):
    properties: ArrowSchema
    labels: list[str] = Field(default_factory=list)
    """Further labels, beside the type's name."""
    count: int = 0
    first_id: int = 0
    files: list[DataFile] = Field(default_factory=list)
    placement: list[DataFile] = Field(default_factory=list)
    """Row for row beside `files`."""


class EdgeType(Record):
    properties: ArrowSchema
    directed: bool = True
    weighted: bool = False
    keyed: bool = False
    endpoints: list[tuple[str, str]] = Field(default_factory=list)
    """The (source, target) vertex types that it joins."""
    count: int = 0
    files: list[DataFile] = Field(default_factory=list)


class SourceColumns(Record):
    """Which line of a source's first file was its header, and which columns became what."""

    header_line: int | None = None
    """0 where a text file has none."""
    source: list[str] = Field(default_factory=list)
    target: list[str] = Field(default_factory=list)
    weight: str | None = None
    type: str | None = None
    properties: list[str] = Field(default_factory=list)


class StageNotes(Record):
    """What a stage found out. Each sets only its own."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", " "), serialize_by_alias=True, validate_by_name=True
    )

    run: str = ""
    """The run that did the work."""
    source_rows: dict[str, int] = Field(default_factory=dict)
    source_columns: dict[str, SourceColumns] = Field(default_factory=dict)
    unreadable_rows: int = 0
    accepted_rows: dict[str, int] = Field(default_factory=dict)
    """By source, the rows that some mapping took."""
    refused_rows: dict[str, int] = Field(default_factory=dict)
    """By source, the rows that are unreadable, or that every mapping rejected."""
    refused_inputs: dict[str, list[str]] = Field(default_factory=dict)
    """By source, the inputs whose every row is rejected."""
    idle_inputs: dict[str, list[str]] = Field(default_factory=dict)
    """For those sources, the inputs that gave nothing for another reason."""
    unmatched_rows: dict[str, int] = Field(default_factory=dict)
    """For each lookup, the rows that found nothing."""
    absent_columns: dict[str, int] = Field(default_factory=dict)
    """For each column that only some of a source's files have, how many lack it."""
    spec_folder: str = ""
    """Where the spec's relative paths start, if a source is a database."""
    sampled_sources: list[str] = Field(default_factory=list)
    reused_files: int = 0
    lost_files: int = 0
    """Inputs of the snapshot that this one replaced, which are not among its own."""
    pruned_files: int = 0
    window_holds: tuple[int, int] | None = None
    """The times, in microseconds, between which any `as_of` gives the same rows."""
    created_vertices: dict[str, int] = Field(default_factory=dict)
    unmapped_columns: dict[str, list[str]] = Field(default_factory=dict)
    resolved: dict[str, Resolved] = Field(default_factory=dict)
    projected: dict[str, Projected] = Field(default_factory=dict)
    violations: list[str] = Field(default_factory=list)
    """What the gates on properties and degrees found. Only a trial on a sample is published with any."""
    bytes_before: int = 0
    bytes_after: int = 0
    """Of the edges' endpoints in memory: as keys, and as ids with the dictionary."""
    method: str = ""
    passes: int = 0
    cut_anew: str | None = None
    """Why the last snapshot's cut was not kept."""
    cut_anew_by: str | None = None
    """The digest of the code with which the `partition` job made this cut."""
    edges_that_kept_their_partition: int = 0
    replication_factor_when_cut: float | None = None
    turnover_since_cut: float = 0

    @model_serializer(mode="wrap")
    def _only_those_set(self, serialize: Any) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value}


class StageReport(Record):
    rows_in: int = 0
    rows_out: int = 0
    rejected: Counter[str] = Field(default_factory=Counter)
    """By reason. These rows are listed in the snapshot's table of rejected rows."""
    dropped: Counter[str] = Field(default_factory=Counter)
    """By reason: rows that the spec filtered out or merged."""
    notes: StageNotes = Field(default_factory=StageNotes)
    seconds: float = 0
    reused: bool = False


class Cut(Record):
    method: str
    parts: int
    replication_factor: float
    balance: float
    edges: list[int]
    owned_vertices: list[int]


class Hub(Record):
    id: int
    type: str
    key: str
    in_degree: int
    out_degree: int


class Statistics(Record):
    vertices: int
    edges: int
    isolated_vertices: int
    max_degree: int
    degree_distribution: list[tuple[int, int]]
    """(degree, vertices that have it)"""
    hubs: list[Hub]
    power_law_exponent: float | None
    power_law_min_degree: int | None


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    name: str
    code_version: str
    as_of: datetime
    spec: dict[str, Any]
    spec_digest: str
    build_digest: str
    """Of the spec, the inputs and the code."""
    inputs: dict[str, list[InputFile]]
    salt: int
    next_uid: int
    vertex_types: dict[str, VertexType]
    edge_types: dict[str, EdgeType]
    rejected: list[DataFile]
    retired: list[DataFile]
    """The uids of keys that were once in the graph. With the vertices, they are the whole ledger."""
    stages: dict[str, StageReport]
    partition: Cut
    statistics: Statistics
    restores: int | None = None
    """After a rollback, the snapshot whose content it has."""
    repairs: int | None = None
    """If `repair` wrote it, the snapshot that held the ledger before."""

    def vertex_files(self) -> list[DataFile]:
        return [file for kind in self.vertex_types.values() for file in kind.files]

    def ledger_files(self) -> list[DataFile]:
        return [*self.vertex_files(), *self.retired]

    def placement_files(self) -> list[DataFile]:
        return [file for kind in self.vertex_types.values() for file in kind.placement]

    def edge_files(self) -> list[DataFile]:
        return [file for kind in self.edge_types.values() for file in kind.files]

    def files(self) -> list[DataFile]:
        return [*self.vertex_files(), *self.placement_files(), *self.edge_files(), *self.rejected, *self.retired]


class ResultManifest(Record):
    format_version: int = FORMAT_VERSION
    name: str
    job: str
    snapshot: int
    code_version: str
    settings: dict[str, Any]
    columns: ArrowSchema
    """Besides `id` and `uid`."""
    files: list[DataFile]
    """A row for each vertex of the snapshot, in the order of `id`."""
    model: list[DataFile] = Field(default_factory=list)
    """What the job learnt, for use on other vertices."""
    summary: dict[str, Any]
    """What the job found that is not about one vertex."""
    seconds: float

    def all_files(self) -> list[DataFile]:
        return [*self.files, *self.model]
