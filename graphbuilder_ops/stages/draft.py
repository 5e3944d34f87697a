"""The graph between stages, and what an extraction caches for the next build."""

from pydantic import Field, computed_field

from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.sources.accounts import CachedRows
from graphbuilder_ops.sources.tables.csv_layout import CsvLayout
from graphbuilder_ops.store.manifest import DataFile, EdgeType, Record, StageReport, VertexType
from graphbuilder_ops.tables.blocks import Block, total_rows

DECLARED = 1  # a vertex's flags: a `vertices` entry lists it,
CREATED = 2  # an edge that may create it ends there,
UNASKED = 4  # and does so only by default.
PAIRS = "\0pairs of "  # before a type's name: the edges, and their ends, that its source of pairs gives until `resolve`


class ExtractionCache(Record):
    """What an extraction keeps, so that the next reads only what has changed. No step across files has touched it."""

    id: str = Field(default_factory=unique_name)
    settings: str = ""
    """A digest of the code, and of the spec but for its paths."""
    plan: str
    """A digest of the mappings as they were bound to the columns."""
    salt: int
    shards: int
    mapped: CachedRows
    """Edges, declared vertices and rejected rows."""
    vertices: list[Block]
    """Every key that those name."""
    feeds: dict[str, CachedRows]
    fields: dict[str, dict[str, set[str]]]
    """Those of each JSON Lines file that took a pass to know."""
    layouts: dict[str, CsvLayout]

    def blocks(self) -> list[Block]:
        return [*self.vertices, *(block for cached in (self.mapped, *self.feeds.values()) for block in cached.blocks)]


class Lineage(Record):
    """What a snapshot was made from."""

    snapshot: str = ""
    """Its folder."""
    extraction: str
    shards: int
    vertices: list[Block]
    """Their fingerprints."""
    edges: list[str]
    """A digest for each block."""


class Growth(Record):
    """What a draft shares with the snapshot before it, to which it only adds."""

    folder: str
    """The parent's."""
    stored: dict[str, list[DataFile]]
    """Its edge files, by type."""
    edges: list[Block]
    """The parent's edges as they were extracted, with fingerprints. They are not among the draft's own."""
    new_ids: Block
    """Today's id for each of the parent's."""
    uids: list[Block | None]
    """As `Uids.known`, by the parent's vertices alone."""
    new_vertices: list[int]
    """How many each block has."""

    @property
    def files(self) -> list[DataFile]:
        return [file for files in self.stored.values() for file in files]


class Draft(Record):
    vertex_types: dict[str, VertexType]
    edge_types: dict[str, EdgeType]
    edge_entries: dict[str, str] = Field(default_factory=dict)
    """For each edge type, its entry in the spec."""
    vertices: list[Block]
    """One block for each type and shard, sorted by fingerprint. A shard is a range of fingerprints."""
    edges: list[Block]
    declared: list[Block] = Field(default_factory=list)
    """The rows that `vertices` entries gave, before any merging. Only until `transform`."""
    has_ids: bool = False
    """Whether edges hold ids. Until then they hold fingerprints."""
    shards: int = 0
    salt: int
    inputs: list[str] = Field(default_factory=list)
    """Names of the inputs, by their number in ROW."""
    undeclared: dict[str, int] = Field(default_factory=dict)
    """For each type that has a source, how many of its vertices only edges name."""
    rejects: list[Block] = Field(default_factory=list)
    reports: dict[str, StageReport] = Field(default_factory=dict)
    uids: "Uids | None" = None
    cache: ExtractionCache | None = None
    """Only straight after the extraction."""
    extraction: str = ""
    """The id of that cache."""
    extends: str | None = None
    """That of the earlier one, if the extraction has all its rows, and so has checked its keys for collisions."""
    lineage: Lineage | None = None
    growth: Growth | None = None

    @property
    def all_edges(self) -> list[Block]:
        """For counting."""
        return [*self.edges, *self.growth.edges] if self.growth else self.edges

    @property
    def rows(self) -> int:
        return total_rows([*self.vertices, *self.all_edges])

    def end_types(self, edge_type: str, end: str) -> set[str] | None:
        """The vertex types that the spec allows at `src` or `dst`. None if the data decides."""
        stated = (pair[end == "dst"] for pair in self.edge_types[edge_type].endpoints)
        types = {type for name in stated for type in (name[1:].split(" or ") if name[:1] == "\0" else [name])}
        return types if types and types <= self.vertex_types.keys() else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def uris(self) -> list[str]:
        """Stored with it, so that its files are known without parsing an account for each input."""
        return sorted(file.uri for file in self.files())

    def files(self) -> set[Location]:
        uids = [*filter(None, self.uids.known), *self.uids.retired] if self.uids else []
        cached = self.cache.blocks() if self.cache else []
        grown = [self.growth.new_ids, *filter(None, self.growth.uids)] if self.growth else []
        blocks = [*self.vertices, *self.all_edges, *self.declared, *self.rejects, *uids, *cached, *grown]
        return {file for block in blocks for file in block.files()}


class Uids(Record):
    ledger: int
    """The snapshot whose ledger they extend, or 0."""
    known: list[Block | None]
    """For each block of vertices, the uids that the ledger has; -1 for a new vertex. None if all are new."""
    first_new: list[int]
    next_uid: int
    retired: list[Block]
