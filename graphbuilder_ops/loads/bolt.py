"""Writing rows to Neo4j over Bolt, in tasks. Each write can be repeated."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_engine.buckets import range_of, scatter
from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.exports.blocks import DST_UID, EDGE_ID, SRC_UID, by_endpoint_types
from graphbuilder_ops.exports.neo4j import Element, node_pattern, rel_pattern, require_no_null_items
from graphbuilder_ops.exports.values import as_text
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.connections import find_connection, without_secrets
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import hash_pairs
from graphbuilder_ops.tables.runner import Output, Runner

LEFT = 0  # the `_snapshot` of a node that has left the graph
_QUIET = logging.NullHandler()  # else the driver prints each retry, which we count instead
# The importer's relationships have `_snapshot`, and as `_id` at most the hash of their values. Equal ones get numbers.
_ADOPT = (
    "WHERE it._graph IS NULL AND it._snapshot IS NOT NULL "
    "WITH a, b, coalesce(it._id, '0') AS hash, collect(it) AS equal UNWIND range(0, size(equal) - 1) AS number "
    "WITH equal[number] AS it, toString(a.uid) + '-' + toString(b.uid) + '-' + hash + '-' + toString(number) AS id "
    "SET it._graph = $graph, it._id = id"
)
Cell = tuple[int, int]


def address(settings: Load) -> str:
    """The server and the database, without credentials."""
    scheme, found, rest = _uri(settings).partition("://")
    if not found:
        raise GraphBuilderError("Neo4j's address must be a URI, such as bolt://HOST:7687.")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}".rstrip("/")


def _uri(settings: Load) -> str:
    return settings.into or find_connection(settings.connection or "")


@contextmanager
def open_session(settings: Load) -> Iterator[Any]:
    neo4j, uri = import_extra("neo4j", "neo4j"), _uri(settings)
    password = os.environ.get("NEO4J_PASSWORD", "")
    logging.getLogger("neo4j").addHandler(_QUIET)
    try:
        parts = urlsplit(uri)
        user = unquote(parts.username or "") or os.environ.get("NEO4J_USERNAME", "neo4j")
        password = unquote(parts.password or "") or password
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        options: dict[str, Any] = {"auth": (user, password) if password else None, "notifications_min_severity": "OFF"}
        options |= {"initial_retry_delay": 0.05, "max_transaction_retry_time": 120}
        with (
            neo4j.GraphDatabase.driver(server, telemetry_disabled=True, **options) as driver,
            driver.session(database=unquote(parts.path.strip("/")) or None) as session,
        ):
            yield session
    except (neo4j.exceptions.Neo4jError, neo4j.exceptions.DriverError, ValueError) as error:
        remedy = " Set NEO4J_USERNAME and NEO4J_PASSWORD." * isinstance(error, neo4j.exceptions.AuthError)
        said = getattr(error, "message", None) or str(error)
        if str(getattr(error, "code", "")).endswith("DatabaseNotFound"):
            remedy = " Name the database at the end of the URI, or leave it out for the default one."
        raise GraphBuilderError(f"Neo4j: {without_secrets(said, uri)}{remedy}") from None


def rounds(groups: int) -> Iterator[list[Cell]]:
    """Every pair of vertex groups once, as in a round-robin tournament: no round has a group twice."""
    yield [(group, group) for group in range(groups)]
    last = groups - 1
    for turn in range(last):
        pairs = [((turn + step) % last, (turn - step) % last) for step in range(1, groups // 2)]
        yield [(turn, last), *((min(pair), max(pair)) for pair in pairs)]


@dataclass(frozen=True)
class BoltWriter:
    """For the rows of one snapshot. Each public method gives how many transactions had to be tried again."""

    settings: Load
    manifest: Manifest
    scratch: Scratch
    nodes: dict[str, Element]
    rels: dict[str, Element]
    marks: dict[str, int]
    dropped: dict[str, list[str]] = field(default_factory=dict)
    """For each pattern, the properties that earlier loads wrote and this one lacks."""
    is_imported: bool = False

    def merge_nodes(self, runner: Runner, blocks: list[Block]) -> int:
        return sum(runner.map(blocks, partial(self._write_nodes, "MERGE", None)))

    def update_nodes(self, runner: Runner, blocks: list[Block], columns: set[tuple[str, str]]) -> int:
        """Send only these (type, column)s."""
        return sum(runner.map(blocks, partial(self._write_nodes, "MATCH", columns)))

    def release_keys(self, runner: Runner, blocks: list[Block]) -> int:
        """Take these vertices' keys from other nodes. A key is unique, and `resolve` passes it from uid to uid."""
        return sum(runner.map(blocks, self._release_keys))

    def mark_left(self, runner: Runner, blocks: list[Block]) -> int:
        return sum(runner.map(blocks, self._mark_left))

    def merge_rels(self, runner: Runner, blocks: list[Block]) -> int:
        return self._in_rounds(runner, blocks, partial(self._write_rels, False))

    def delete_rels(self, runner: Runner, blocks: list[Block]) -> int:
        return self._in_rounds(runner, blocks, partial(self._write_rels, True))

    def _in_rounds(self, runner: Runner, blocks: list[Block], write: Callable[[list[Block]], int]) -> int:
        if not blocks:
            return 0
        # No more writers than have a batch to write in each round.
        batches = sum(block.rows for block in blocks) // self.settings.batch
        writers = max(
            count for count in range(1, self.settings.writers + 1) if count == 1 or 2 * count * count <= batches
        )
        groups = 2 * writers if writers > 1 else 1
        cells = dict(runner.shuffle(blocks, partial(_to_cells, groups), partial(self._keep, groups), groups**2).reduced)
        return sum(sum(runner.map([cells[pair] for pair in turn if pair in cells], write)) for turn in rounds(groups))

    def _keep(self, groups: int, bucket: int, pieces: Iterator[Piece]) -> tuple[Cell, list[Block]]:
        output = Output(self.scratch)
        for _, edges, type in pieces:
            output.add(type, edges)
        return divmod(bucket, groups), output.finish().blocks

    def _write_nodes(self, verb: str, only: set[tuple[str, str]] | None, block: Block) -> int:
        element = self.nodes[block.type]
        names = [name for name in element.kinds if only is None or (block.type, name) in only]
        rows = block.read(["uid", *names])
        setting, columns = self._setting(node_pattern(element), element, block.type, rows, names)
        if element.further_labels:
            setting += f", it{label_list(element.further_labels)}"
        with open_session(self.settings) as session:
            cypher = f"{verb} (it:`{element.label}` {{uid: $uid[row]}}) {setting}"
            return self._send(session, cypher, {"uid": rows["uid"]} | columns)

    def _release_keys(self, block: Block) -> int:
        rows = block.read(["uid", "key"])
        with open_session(self.settings) as session:
            found = f"MATCH (it:`{self.nodes[block.type].label}` {{key: $key[row]}}) WHERE it.uid <> $uid[row]"
            return self._send(session, f"{found} REMOVE it.key", {"uid": rows["uid"], "key": rows["key"]})

    def _mark_left(self, block: Block) -> int:
        with open_session(self.settings) as session:
            found = f"MATCH (it:`{self.nodes[block.type].label}` {{uid: $uid[row]}}) WHERE it._graph = $graph"
            return self._send(session, f"{found} SET it._snapshot = {LEFT}", {"uid": block.read(["uid"])["uid"]})

    def _write_rels(self, delete: bool, blocks: list[Block]) -> int:
        retries = 0
        with open_session(self.settings) as session:
            for block in blocks:
                for src, dst, edges in by_endpoint_types(block.read(), self.manifest):
                    element = self.rels[block.type]
                    ends = (
                        f"MATCH (a:`{self.nodes[src].label}` {{uid: $src[row]}}) "
                        f"MATCH (b:`{self.nodes[dst].label}` {{uid: $dst[row]}})"
                    )
                    rel = f"(a)-[it:`{element.label}` {{_id: $id[row]}}]->(b)"
                    ours = {"src": edges[SRC_UID], "dst": edges[DST_UID], "id": edges[EDGE_ID]}
                    if self.is_imported and not self.manifest.edge_types[block.type].keyed:
                        between = f"{ends} WITH DISTINCT a, b MATCH (a)-[it:`{element.label}`]->(b)"
                        retries += self._send(session, f"{between} {_ADOPT}", ours)
                    if delete:  # WITH makes it find both nodes first, and so search the one with fewer edges
                        retries += self._send(session, f"{ends} WITH DISTINCT a, b, row MATCH {rel} DELETE it", ours)
                        continue
                    setting, columns = self._setting(rel_pattern(element), element, block.type, edges, [*element.kinds])
                    retries += self._send(session, f"{ends} MERGE {rel} {setting}", ours | columns)
        return retries

    def _setting(
        self, pattern: str, element: Element, type: str, rows: pa.Table, names: list[str]
    ) -> tuple[str, dict[str, pa.Array]]:
        """The SET clause, and its parameters."""
        columns = {f"p{index}": _sendable(type, name, element.kinds[name], rows) for index, name in enumerate(names)}
        own = [f"it.`{element.names[name]}` = ${column}[row]" for column, name in zip(columns, names, strict=True)]
        own += [f"it.`{name}` = null" for name in self.dropped.get(pattern, [])]
        return ", ".join(["SET it._graph = $graph, it._snapshot = $snapshot", *own]), columns

    def _send(self, session: Any, cypher: str, columns: dict[str, Any]) -> int:
        """A list for each column: the driver packs those much faster than a map for each row."""
        rows, attempts = pa.table(columns), Counter[int]()

        def run(transaction: Any, start: int, parameters: dict[str, Any]) -> None:
            attempts[start] += 1
            transaction.run(f"UNWIND range(0, $last) AS row {cypher}", parameters).consume()

        for start in range(0, len(rows), self.settings.batch):
            stop_if_cancelled()
            batch = rows.slice(start, self.settings.batch)
            session.execute_write(run, start, batch.to_pydict() | self.marks | {"last": len(batch) - 1})
        return attempts.total() - len(attempts)


def label_list(labels: Iterable[str]) -> str:
    return "".join(f":`{label}`" for label in sorted(labels))


def _to_cells(groups: int, block: Block) -> Generator[Piece, None, None]:
    edges = block.read()
    one, other = (range_of(hash_pairs(ids, ids), groups) for ids in (values(edges["src"]), values(edges["dst"])))
    yield from scatter(edges, np.minimum(one, other) * groups + np.maximum(one, other), block.type)


def _sendable(type: str, name: str, kind: str, rows: pa.Table) -> pa.Array:
    column = whole(rows[name])
    if kind.endswith("[]"):
        require_no_null_items(f"{type}.{name}", column)
    if kind.startswith("timestamp"):
        micros = pa.timestamp("us", "+00:00")
        try:
            return column.cast(pa.list_(micros) if kind.endswith("[]") else micros)
        except pa.ArrowInvalid:
            raise GraphBuilderError(
                f"{type}.{name} has nanoseconds, which a load cannot send. Give it `type: timestamp`."
            ) from None
    return as_text(column) if kind == "string" else column
