"""Loading a running Neo4j over Bolt.

Every node and relationship that we write has `_graph` and `_snapshot`. A load merges the snapshot in, and then
deletes what has our `_graph` and another `_snapshot`. So it can be run again, and touches nothing of anyone else's.
"""

import logging
import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_ops.exports.base import Export, Part
from graphbuilder_ops.exports.blocks import DST_UID, EDGE_ID, SRC_UID, by_endpoint_types
from graphbuilder_ops.exports.neo4j import Element, constraints, elements, require_no_null_items
from graphbuilder_ops.exports.values import as_text
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.stages.arrays import range_of, scatter, values, whole
from graphbuilder_ops.stages.draft import Block, Output, Scratch
from graphbuilder_ops.stages.hashing import hash_pairs
from graphbuilder_ops.store.connections import find_connection, without_secrets
from graphbuilder_ops.store.manifest import Manifest

_OURS = ("_graph", "_snapshot", "_id")
_STALE = "it._graph = $graph AND it._snapshot <> $snapshot"
_DELETE = "CALL { WITH it DELETE it } IN TRANSACTIONS OF 10000 ROWS"
_QUIET = logging.NullHandler()  # else the driver prints each retry, which we count instead
Cell = tuple[int, int]


def load(export: Export, settings: Load, graph_number: int) -> int:
    """Returns how many transactions had to be tried again."""
    nodes, rels = elements(export, _OURS)
    marks = {"graph": graph_number, "snapshot": export.graph.id}
    writer, engine = _Writer(settings, export.manifest, export.runner.scratch, nodes, rels, marks), export.runner.engine
    with _session(settings) as session:
        for element in nodes.values():
            foreign = f"MATCH (it:`{element.label}`) WHERE it._graph IS NULL OR it._graph <> $graph RETURN 1 LIMIT 1"
            if session.run(foreign, marks).value():
                raise GraphBuilderError(
                    f"The database has {element.label} nodes that this graph did not load. Choose another."
                )
        for statement in constraints(nodes):
            session.run(statement).consume()
    edges = export.edges(identified=True)
    cells = dict(engine.shuffle(edges, writer.deal, writer.keep, writer.groups**2)[1])
    retries = sum(export.each(export.vertices, writer.write_nodes))
    for turn in rounds(writer.groups):
        retries += sum(engine.map([cells[cell] for cell in turn if cell in cells], writer.write_rels))
    with _session(settings) as session:
        session.run(f"MATCH ()-[it]->() WHERE {_STALE} {_DELETE}", marks).consume()
        session.run(f"MATCH (it) WHERE {_STALE} AND NOT EXISTS {{ (it)--() }} {_DELETE}", marks).consume()
        _require_counts(session, writer, export.notes)
    return retries


def rounds(groups: int) -> Iterator[list[Cell]]:
    """Every pair of vertex groups once, as in a round-robin tournament: no round has a group twice."""
    yield [(group, group) for group in range(groups)]
    last = groups - 1
    for turn in range(last):
        pairs = [((turn + step) % last, (turn - step) % last) for step in range(1, groups // 2)]
        yield [(turn, last), *((min(pair), max(pair)) for pair in pairs)]


def _require_counts(session: Any, writer: "_Writer", notes: list[str]) -> None:
    current = "WHERE it._graph = $graph AND it._snapshot = $snapshot RETURN count(*)"
    kinds: list[Any] = [writer.manifest.vertex_types, writer.manifest.edge_types]
    for pattern, types, own in zip(("(it:`{}`)", "()-[it:`{}`]->()"), (writer.nodes, writer.rels), kinds, strict=True):
        for type, element in types.items():
            [found] = session.run(f"MATCH {pattern.format(element.label)} {current}", writer.marks).value()
            if found != own[type].count:
                raise GraphBuilderError(
                    f"Neo4j has {found:,} of the {own[type].count:,} {type} rows. Load again, alone."
                )
    if kept := session.run(f"MATCH (it) WHERE {_STALE} RETURN count(*)", writer.marks).value()[0]:
        notes.append(f"{kept:,} node(s) left the graph but are kept, as they have relationships that it did not load.")


@contextmanager
def _session(settings: Load) -> Iterator[Any]:
    neo4j, uri = import_extra("neo4j", "neo4j"), settings.into or find_connection(settings.connection or "")
    password = os.environ.get("NEO4J_PASSWORD", "")
    logging.getLogger("neo4j").addHandler(_QUIET)
    try:
        parts = urlsplit(uri)
        user = unquote(parts.username or "") or os.environ.get("NEO4J_USERNAME", "neo4j")
        password = unquote(parts.password or "") or password
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        options: dict[str, Any] = {"auth": (user, password) if password else None, "notifications_min_severity": "OFF"}
        options |= {"initial_retry_delay": 0.05, "max_transaction_retry_time": 120}
        with (
            neo4j.GraphDatabase.driver(address, telemetry_disabled=True, **options) as driver,
            driver.session(database=unquote(parts.path.strip("/")) or None) as session,
        ):
            yield session
    except (neo4j.exceptions.Neo4jError, neo4j.exceptions.DriverError, ValueError) as error:
        remedy = " Set NEO4J_USERNAME and NEO4J_PASSWORD." * isinstance(error, neo4j.exceptions.AuthError)
        raise GraphBuilderError(f"Neo4j: {without_secrets(str(error), uri)}{remedy}") from None


@dataclass(frozen=True)
class _Writer:
    settings: Load
    manifest: Manifest
    scratch: Scratch
    nodes: dict[str, Element]
    rels: dict[str, Element]
    marks: dict[str, int]

    @property
    def groups(self) -> int:
        return 2 * self.settings.writers if self.settings.writers > 1 else 1

    def deal(self, block: Block) -> Generator[Piece, None, None]:
        edges = block.read()
        one, other = (
            range_of(hash_pairs(ids, ids), self.groups) for ids in (values(edges["src"]), values(edges["dst"]))
        )
        yield from scatter(edges, np.minimum(one, other) * self.groups + np.maximum(one, other), block.type)

    def keep(self, bucket: int, pieces: Iterator[Piece]) -> tuple[Cell, list[Block]]:
        output = Output(self.scratch)
        for _, edges, type in pieces:
            output.add(type, edges)
        return divmod(bucket, self.groups), output.finish().blocks

    def write_nodes(self, part: Part) -> int:
        with _session(self.settings) as session:
            merge = f"MERGE (it:`{self.nodes[part.type].label}` {{uid: $uid[row]}})"
            return self._send(session, merge, {"uid": part.rows["uid"]}, part.type, self.nodes[part.type], part.rows)

    def write_rels(self, blocks: list[Block]) -> int:
        retries = 0
        with _session(self.settings) as session:
            for block in blocks:
                for src, dst, edges in by_endpoint_types(block.read(), self.manifest):
                    element = self.rels[block.type]
                    merge = (
                        f"MATCH (a:`{self.nodes[src].label}` {{uid: $src[row]}}) "
                        f"MATCH (b:`{self.nodes[dst].label}` {{uid: $dst[row]}}) "
                        f"MERGE (a)-[it:`{element.label}` {{_id: $id[row]}}]->(b)"
                    )
                    ours = {"src": edges[SRC_UID], "dst": edges[DST_UID], "id": edges[EDGE_ID]}
                    retries += self._send(session, merge, ours, block.type, element, edges)
        return retries

    def _send(self, session: Any, merge: str, ours: dict[str, Any], type: str, element: Element, rows: pa.Table) -> int:
        """A list for each column: the driver packs those much faster than a map for each row."""
        columns = {
            f"p{index}": _sendable(type, name, kind, rows) for index, (name, kind) in enumerate(element.kinds.items())
        }
        settings = "".join(
            f", it.`{name}` = ${it}[row]" for it, name in zip(columns, element.names.values(), strict=True)
        )
        cypher = f"UNWIND range(0, $last) AS row {merge} SET it._graph = $graph, it._snapshot = $snapshot{settings}"
        attempts = Counter[int]()

        def run(transaction: Any, start: int, parameters: dict[str, Any]) -> None:
            attempts[start] += 1
            transaction.run(cypher, parameters).consume()

        for start in range(0, len(rows), self.settings.batch):
            stop_if_cancelled()
            batch = pa.table(ours | columns).slice(start, self.settings.batch)
            session.execute_write(run, start, batch.to_pydict() | self.marks | {"last": len(batch) - 1})
        return attempts.total() - len(attempts)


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
