"""The whole spec, and the sections for the stages after extraction."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PrivateAttr, model_validator

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.spec.assertions import DegreeGates, PropertyGates
from graphbuilder_ops.spec.base import (
    PERCENT,
    KeyPath,
    Mistake,
    Model,
    Names,
    Text,
    count_or_share,
    one_or_many,
    short_for,
)
from graphbuilder_ops.spec.changing import Incremental, Window, on_or_off
from graphbuilder_ops.spec.deriving import Pairs, Projection, Resolve
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.spec.mappings import EdgeMapping, EdgeMerge, Mapping, Policies, VertexMapping
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.spec.refresh import Refresh
from graphbuilder_ops.spec.reshaping import check_lookups, with_looked_up
from graphbuilder_ops.spec.retention import Retain
from graphbuilder_ops.spec.scheduling import Scheduling
from graphbuilder_ops.spec.sources import AnySource, Source, SourceDefaults
from graphbuilder_ops.spec.tasks import Tasks

STAGES = ("extract", "tabulate", "transform", "compress", "partition", "serialize")
COUNTING_FUNCTIONS = ("wc", "tf", "tfidf")
FUNCTIONS = (*COUNTING_FUNCTIONS, "add", "mul", "div")
ALL_TYPES = "*"
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]


def _check_function(name: str) -> str:
    if name.lower() in FUNCTIONS:
        return name.lower()
    if ":" in name or "." in name:
        return name
    raise ValueError(f"{name!r} is not a function. {suggest(name, FUNCTIONS)} Name your own as module:function.")


class Tabulation(Model):
    function: Annotated[str, AfterValidator(_check_function)]
    """wc, tf, tfidf, add, mul, div, or your own as package.module:function or file.py:function."""
    edges: Names | None = None
    """The edge types to work on. All by default."""
    group_by: Literal["source", "target"] = "source"
    """The end of the edges whose vertices are the groups, such as documents."""


class Subgraph(Model):
    vertex_types: Names | None = None
    """Keep only these vertex types, and the edges among them."""
    edge_types: Names | None = None
    """Keep only these edge types."""
    vertices: dict[str, Text] = Field(default_factory=dict)
    """For a vertex type, a SQL condition on `key` and the properties."""
    edges: dict[str, Text] = Field(default_factory=dict)
    """For an edge type, a SQL condition on `weight` and the properties."""
    min_degree: Count = 0
    """Drop vertices with fewer edges. It is applied once, to the degrees that all other steps leave."""
    max_degree: Count | None = None
    """Drop vertices with more edges, in the same way."""


class Transform(Policies):
    subgraph: Subgraph = Field(default_factory=Subgraph)
    """Keep only a part of the graph."""
    resolve: dict[Text, Resolve] = Field(default_factory=dict)
    """For a vertex type, what makes several of its vertices one."""
    project: dict[Text, Projection] = Field(default_factory=dict)
    """New edge types, between vertices that share a neighbour."""

    def pairs(self) -> dict[str, Pairs]:
        return {type: resolve.pairs for type, resolve in self.resolve.items() if resolve.pairs}


CountsByType = Annotated[dict[Text, Count], short_for(ALL_TYPES, dict[str, int], int)]
ALL_ROWS = 1e18  # a count that no input reaches. JSON, in which a spec is stored, has no infinity
RowLimit = Annotated[float, Field(ge=0, allow_inf_nan=False), count_or_share(ALL_ROWS)]


class Gates(Model):
    max_rejected: RowLimit = 0
    """Rows that cannot be parsed or cast: a count, or a share below 1 such as 0.5%."""
    max_loss: Annotated[Share, PERCENT] = 0.5
    """The share of the last snapshot's vertices or edges that a build with the same spec may lose."""
    max_created: Annotated[Share, PERCENT] = 0.5
    """The share of a declared type's vertices that may come from edges alone, where `dangling` is not set."""
    max_skipped: RowLimit | None = None
    """Rows set aside for an empty key or a dropped endpoint: a count, or a share below 1. No limit by default."""
    max_change: Annotated[float, Field(ge=0), PERCENT] | None = None
    """The share by which the vertices or the edges may grow or shrink from the last snapshot, such as 20%."""
    min_vertices: CountsByType = Field(default_factory=dict)
    """The least number of vertices: in all, or as {type: count}."""
    min_edges: CountsByType = Field(default_factory=dict)
    """The least number of edges: in all, or as {type: count}."""
    properties: PropertyGates = Field(default_factory=dict)
    """What every value must be, as {vertex or edge type: {property: gate}}."""
    degrees: DegreeGates = Field(default_factory=dict)
    """How many edges every vertex must have, as {edge type: {vertex type, `source` or `target`: count or range}}."""


def is_too_many(count: int, rows: int, limit: float) -> bool:
    """For a gate that is a count, or a share of `rows` below 1."""
    return count > (limit if limit >= 1 else limit * rows)


def limit_text(limit: float) -> str:
    """Such a gate as a spec would state it."""
    if limit >= ALL_ROWS:
        return "100%"
    return f"{100 * limit:g}%" if 0 < limit < 1 else str(int(limit))


class ExportEntry(Model):
    model_config = ConfigDict(extra="allow")  # the format's own options

    to: Text
    """The format's name. The format's own options stand beside it."""
    out: Text | None = None
    """Each snapshot gets a folder of its own in here. By default it is the graph's `exports` folder."""
    schedule: Text | None = None
    """A cron expression or a preset. Without it, the export runs whenever a new snapshot appears."""

    @model_validator(mode="after")
    def _name_results(self) -> Self:
        """Whatever schedules an export of vectors must know that it waits for them."""
        if self.to in ("vectors", "npy", "word2vec") and self.model_extra is not None:
            self.model_extra.setdefault("results", ["embed"])
        return self


VertexMappings = Annotated[list[VertexMapping], Field(min_length=1), one_or_many(VertexMapping)]
EdgeMappings = Annotated[list[EdgeMapping], Field(min_length=1), one_or_many(EdgeMapping)]


class Origin(Model):
    """Where a spec came from: for its relative paths, and to point at its lines."""

    folder: str = "."
    file: str = "spec"
    places: dict[str, str] = Field(default_factory=dict)

    def point_at(self, path: KeyPath) -> str:
        """Like "graph.yaml, line 7: edges.RATED.weight"."""
        known: list[str] = []
        for part in map(str, path):
            # The one item of a list may have been written without the list.
            if part != "0" or ".".join([*known, part]) in self.places:
                known.append(part)
        prefixes = (".".join(known[:size]) for size in range(len(known), 0, -1))
        place = next((self.places[prefix] for prefix in prefixes if prefix in self.places), self.file)
        return f"{place}: {'.'.join(known)}" if known else place


class CutSpec(Model):
    """All that the stages after `compress` need of a spec, so that a stored snapshot can be cut anew."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Fixes every random choice of a build."""
    partition: Partition = Field(default_factory=Partition)
    """How the edges are divided into partitions."""
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        return self._origin

    def coming_from(self, origin: Origin) -> Self:
        self._origin = origin
        return self

    def error(self, path: KeyPath, message: str) -> GraphBuilderError:
        return GraphBuilderError(f"{self.origin.point_at(path)}: {message}")

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


class Spec(CutSpec):
    """A GraphBuilder spec."""

    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=200)] = "graph"
    """The graph's name, in reports and in the names of its DAGs."""
    out: Text | None = None
    """The graph's folder or s3:// prefix."""
    schedule: Text | None = None
    """For Airflow: a cron expression or a preset such as "@daily"."""
    airflow: Scheduling = Field(default_factory=Scheduling)
    """How the spec's DAGs run."""
    as_: str | None = Field(None, alias="as")
    """A ready spec to start from."""
    defaults: SourceDefaults = Field(default_factory=SourceDefaults)
    """Settings for every source that does not state them itself."""
    sources: Annotated[dict[Text, AnySource], Field(min_length=1)]
    """The inputs by name: each a path, a list of paths, or a mapping of settings."""
    vertices: dict[Text, VertexMappings] = Field(default_factory=dict)
    """For each vertex type, the rows that give its vertices."""
    edges: dict[Text, EdgeMappings] = Field(default_factory=dict)
    """For each edge type, the rows that give its edges."""
    window: Window | None = None
    """Keep only the rows of the last so many days."""
    tabulate: Annotated[list[Tabulation], one_or_many(Tabulation)] = Field(default_factory=list)
    """Functions that compute edge weights, such as TF-IDF, in the order in which they apply."""
    transform: Transform = Field(default_factory=Transform)
    """How the graph is cleaned, and what is derived from it."""
    incremental: Annotated[Incremental, BeforeValidator(on_or_off, json_schema_input_type=bool | Incremental)] = Field(
        default_factory=Incremental
    )
    """What a build takes over from the one before. With false it takes nothing."""
    gates: Gates = Field(default_factory=Gates)
    """Checks that a graph must pass before it is published."""
    tasks: Tasks = Field(default_factory=Tasks)
    """How work is divided and run. It never changes the graph."""
    export: Annotated[list[Annotated[ExportEntry, short_for("to", ExportEntry)]], one_or_many(str | ExportEntry)] = (
        Field(default_factory=list)
    )
    """The exports that `run` and Airflow write. Each is a format's name, or a mapping with `to`."""
    load: Annotated[list[Load], one_or_many(Load)] = Field(default_factory=list)
    """The databases that `run` and Airflow keep up to date."""
    refresh: Refresh = Field(default_factory=dict)
    """The analyses that `run` and Airflow keep up to date, by name, each with its settings."""
    retain: Retain | None = None
    """What `gc` keeps at the end of `run`, and in Airflow. Without it, nothing is collected."""

    @model_validator(mode="after")
    def _apply_defaults(self) -> Self:
        for source in self.sources.values():
            for name in self.defaults.model_fields_set - source.model_fields_set:
                setattr(source, name, getattr(self.defaults, name))
        check_lookups(self.sources)
        return self

    def graph_uri(self) -> str:
        if not self.out:
            raise self.error((), "the graph has nowhere to go. Give --out GRAPH, or add `out` to the spec.")
        return resolve(self.out, self.origin.folder)

    def used_sources(self) -> dict[str, Source]:
        used = with_looked_up(self.sources, set(self.mapped_sources()))
        return {name: source for name, source in self.sources.items() if name in used}

    def mapped_sources(self) -> dict[str, Source]:
        entries: list[Sequence[Mapping]] = [*self.vertices.values(), *self.edges.values()]
        used = {name for mappings in entries for mapping in mappings for name in mapping.from_}
        used |= {pairs.from_ for pairs in self.transform.pairs().values()}
        return {name: source for name, source in self.sources.items() if name in used}

    def policies(self, entry: str) -> Policies:
        """What holds for an entry of `edges`: its own settings, else those of `transform`."""
        mappings = self.edges[entry]
        own = {name: stated(mappings, name) for name in Policies.model_fields}
        if self.edge_merge(entry) != EdgeMerge() and not stated(mappings, "key"):
            own["duplicates"] = "merge"
        return Policies(**{name: value or getattr(self.transform, name) for name, value in own.items()})

    def edge_merge(self, entry: str) -> EdgeMerge:
        return stated(self.edges[entry], "merge") or EdgeMerge()

    def tabulations(self, entry: str) -> list[Tabulation]:
        """The tabulations that may apply to an entry of `edges`."""
        from_data = bool(stated(self.edges[entry], "type"))
        return [step for step in self.tabulate if not step.edges or entry in step.edges or from_data]


def stated(mappings: Sequence[Model], setting: str) -> Any:
    """A setting of a whole type, which any of its mappings may state."""
    return next((value for mapping in mappings if (value := getattr(mapping, setting)) is not None), None)


def require(name: str, choices: Sequence[str], path: KeyPath, what: str) -> None:
    if name not in choices:
        raise Mistake(path, f"there is no {what} {name!r}. {suggest(name, choices)}")
