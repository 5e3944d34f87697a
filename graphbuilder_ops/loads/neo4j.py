"""Loading a running Neo4j over Bolt.

Every node and relationship that we write has `_graph` and `_snapshot`. A whole load merges the snapshot in, and then
deletes what has our `_graph` and another `_snapshot`. So it can be run again, and touches nothing of anyone else's.

A load takes many transactions, so it first adds its snapshot to those that the database may hold. Each row is then as
one of those has it, and the deltas from all of them together make it right.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow.compute as pc
from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import unique_name
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID
from graphbuilder_ops.exports.delta import Delta
from graphbuilder_ops.exports.neo4j import Element, constraints, elements, is_renamed
from graphbuilder_ops.loads.base import RECORD, Applied, deltas_from, no_delta
from graphbuilder_ops.loads.bolt import LEFT, BoltWriter, node_pattern, open_session, rel_pattern
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.holdings import Holding
from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.store.members import members_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Outcome, Output

_OURS = ("_graph", "_snapshot", "_id")
_DELETE = "CALL { WITH it DELETE it } IN TRANSACTIONS OF 10000 ROWS"


class _LoadState(Record):
    holdings: list[Holding] = Field(default_factory=list)
    """One after a finished load. None while the rows may be anything."""
    properties: dict[str, set[str]] = Field(default_factory=dict)
    """For each pattern, those that loads have written."""
    attempt: str = ""


def load(export: Export, settings: Load, graph_number: int, on_begin: Callable[[], None]) -> Applied:
    marks = {"graph": graph_number, "snapshot": export.graph.id}
    writer = BoltWriter(settings, export.manifest, export.runner.scratch, *elements(export, _OURS), marks)
    with open_session(settings) as session:
        for element in writer.nodes.values():
            foreign = f"MATCH {node_pattern(element)} WHERE it._graph IS NULL OR it._graph <> $graph RETURN 1 LIMIT 1"
            if session.run(foreign, marks).value():
                raise GraphBuilderError(
                    f"The database has {element.label} nodes that this graph did not load. Choose another."
                )
        for statement in constraints(writer.nodes):
            session.run(statement).consume()
        found = session.run(f"MATCH (it:{RECORD} {{graph: $graph}}) RETURN it.state", marks).value()
    on_begin()
    return _Loader(export, writer, _LoadState.model_validate_json(found[0]) if found else _LoadState()).run()


@dataclass
class _Loader:
    export: Export
    writer: BoltWriter
    state: _LoadState
    retries: int = 0

    def run(self) -> Applied:
        export, earlier, holding = self.export, self.state, Holding.of(self.export.graph, self.export.results)
        own = {pattern: set(element.names.values()) for pattern, element, _ in self._types()}
        known = {
            name: own.get(name, set()) | earlier.properties.get(name, set()) for name in {*own, *earlier.properties}
        }
        self.writer = replace(self.writer, dropped={name: sorted(known[name] - own[name]) for name in own})
        self._remove_erased(earlier.holdings)
        deltas = [] if self.writer.settings.whole else deltas_from(earlier.holdings, export)
        if any(self._is_renamed(delta) for delta in deltas):
            deltas = no_delta(export, "a label or a property has another name now")
        if deltas:
            mixed = [*(held for held in earlier.holdings if held != holding), holding]
            self._record(_LoadState(holdings=mixed, properties=known))
            kept = self._apply(deltas)
            if miscount := self._miscount():
                deltas = no_delta(export, f"its rows were changed by hand: after the delta it had {miscount}")
        if not deltas:
            self._record(_LoadState(properties=known))
            kept = self._merge_all()
            if miscount := self._miscount():
                raise GraphBuilderError(f"Neo4j has {miscount}. Load again, alone.")
        self._record(_LoadState(holdings=[holding], properties=known if kept else own), export.graph.id)
        if kept:
            export.notes.append(
                f"{kept:,} node(s) left the graph but are kept, as they have relationships that it did not load."
            )
        return Applied(deltas, self.retries)

    def _remove_erased(self, holdings: list[Holding]) -> None:
        """Unlike a vertex that only left the graph, an erased one goes even if others' relationships lead to it."""
        for held in filter(None, (holding.open(self.export.graph.root) for holding in holdings)):
            for type, uids in held.unseen.removed.items():
                pattern = node_pattern(elements(self.export.of(held.graph, held.results), _OURS)[0][type])
                cypher = f"MATCH {pattern} WHERE it.uid IN $uids AND it._graph = $graph DETACH DELETE it"
                with open_session(self.writer.settings) as session:
                    session.run(cypher, self.writer.marks | {"uids": uids}).consume()

    def _types(self) -> list[tuple[str, Element, int]]:
        """Each one's pattern, element and number of rows."""
        writer, manifest = self.writer, self.export.manifest
        return [
            *(
                (node_pattern(labels), labels, manifest.vertex_types[type].count)
                for type, labels in writer.nodes.items()
            ),
            *((rel_pattern(labels), labels, manifest.edge_types[type].count) for type, labels in writer.rels.items()),
        ]

    def _old_writer(self, delta: Delta) -> BoltWriter:
        nodes, rels = elements(delta.old, _OURS)
        return replace(self.writer, manifest=delta.old.manifest, nodes=nodes, rels=rels)

    def _is_renamed(self, delta: Delta) -> bool:
        old = self._old_writer(delta)
        return is_renamed(old.nodes, self.writer.nodes) or is_renamed(old.rels, self.writer.rels)

    def _record(self, state: _LoadState, snapshot: int | None = None) -> None:
        """Replace the state that this load last saw. If another load has replaced it, no state is to be trusted."""
        cypher = (
            f"MERGE (it:{RECORD} {{graph: $graph}}) SET it.snapshot = null "  # which locks it
            "WITH it, coalesce(it.attempt, '') = $seen AS alone "
            "SET it.state = CASE WHEN alone THEN $state ELSE $unknown END, it.attempt = $attempt, "
            "it.snapshot = CASE WHEN alone THEN $held END RETURN alone"
        )
        state.attempt = unique_name()
        unknown = state.model_copy(update={"holdings": []})
        states = {"state": state.model_dump_json(), "unknown": unknown.model_dump_json()}
        with open_session(self.writer.settings) as session:
            given = (
                self.writer.marks | states | {"seen": self.state.attempt, "attempt": state.attempt, "held": snapshot}
            )
            if not all(session.run(cypher, given).value()):
                raise GraphBuilderError("Another load of this graph ran at the same time. Load again, alone.")
        self.state = state

    def _merge_all(self) -> int:
        export, runner = self.export, self.export.runner
        rekeyed = {  # a type that is resolved no longer has dropped its members
            type
            for type, kind in export.manifest.vertex_types.items()
            if members_column(kind.properties) or self.writer.dropped[node_pattern(self.writer.nodes[type])]
        }
        self.retries += self.writer.release_keys(runner, [block for block in export.vertices if block.type in rekeyed])
        self.retries += self.writer.merge_nodes(runner, export.vertices)
        self.retries += self.writer.merge_rels(runner, export.edges(identified=True))
        stale = "it._graph = $graph AND it._snapshot <> $snapshot"
        with open_session(self.writer.settings) as session:
            session.run(f"MATCH ()-[it]->() WHERE {stale} {_DELETE}", self.writer.marks).consume()
        return self._delete_nodes(stale)

    def _apply(self, deltas: list[Delta]) -> int:
        runner, writer = self.export.runner, self.writer
        for delta in deltas:
            old, edges, vertices = self._old_writer(delta), delta.edges, delta.vertices
            pairs = list(zip(edges.outdated, edges.changed, strict=True))
            moved = runner.collect(runner.map(pairs, partial(_moved, runner.scratch)))
            self.retries += old.delete_rels(runner, [*edges.removed, *moved])
            self.retries += old.mark_left(runner, vertices.removed)
            renamed = [block for block in vertices.changed if vertices.columns[block.type, "key"]]
            self.retries += writer.release_keys(runner, [*vertices.added, *renamed])
            self.retries += writer.merge_nodes(runner, vertices.added)
            self.retries += writer.update_nodes(runner, vertices.changed, set(vertices.columns))
        for delta in deltas:
            self.retries += writer.merge_rels(runner, [*delta.edges.added, *delta.edges.changed])
        return self._delete_nodes(f"it._graph = $graph AND it._snapshot = {LEFT}")

    def _delete_nodes(self, condition: str) -> int:
        """Gives how many must stay for others' relationships."""
        with open_session(self.writer.settings) as session:
            marks = self.writer.marks
            session.run(f"MATCH (it) WHERE {condition} AND NOT EXISTS {{ (it)--() }} {_DELETE}", marks).consume()
            return session.run(
                f"MATCH (it) WHERE {condition} SET it._snapshot = {LEFT} RETURN count(*)", marks
            ).value()[0]

    def _miscount(self) -> str | None:
        """Neo4j knows a label's count at once. Only if that differs are our own rows counted, one by one."""
        conditions = ("", f"WHERE it._graph = $graph AND it._snapshot <> {LEFT}")
        with open_session(self.writer.settings) as session:
            for pattern, element, rows in self._types():
                for condition in conditions:
                    [found] = session.run(f"MATCH {pattern} {condition} RETURN count(*)", self.writer.marks).value()
                    if found == rows:
                        break
                else:
                    return f"{found:,} of the {rows:,} {element.label} rows"
        return None


def _moved(scratch: Scratch, pair: tuple[Block, Block]) -> Outcome:
    """The outdated edges whose key now joins other vertices."""
    output, old, new = Output(scratch), pair[0].read(), pair[1].read([SRC_UID, DST_UID])
    output.add(pair[0].type, old.filter(pc.or_(*(pc.not_equal(old[end], new[end]) for end in new.column_names))))
    return output.finish()
