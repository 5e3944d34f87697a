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

from graphbuilder_engine.errors import GraphBuilderError, TransientError
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import unique_name
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID
from graphbuilder_ops.exports.delta import Delta
from graphbuilder_ops.exports.neo4j import (
    RECORD,
    Element,
    LoadState,
    constraints,
    elements,
    is_renamed,
    node_pattern,
    rel_pattern,
)
from graphbuilder_ops.loads.base import Applied, deltas_from, no_delta
from graphbuilder_ops.loads.bolt import LEFT, BoltWriter, label_list, open_session
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.holdings import Holding
from graphbuilder_ops.store.members import members_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Outcome, Output

_IN_BATCHES = "IN TRANSACTIONS OF 10000 ROWS"
_DELETE = f"CALL {{ WITH it DELETE it }} {_IN_BATCHES}"
_OUR_REL = "coalesce(it._graph, startNode(it)._graph) = $graph"  # an imported one has only `_snapshot`


def load(export: Export, settings: Load, graph_number: int, on_begin: Callable[[], None]) -> Applied:
    marks = {"graph": graph_number, "snapshot": export.graph.id}
    writer = BoltWriter(settings, export.manifest, export.runner.scratch, *elements(export), marks)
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
    return _Loader(export, writer, LoadState.model_validate_json(found[0]) if found else LoadState()).run()


@dataclass
class _Loader:
    export: Export
    writer: BoltWriter
    state: LoadState
    retries: int = 0

    def run(self) -> Applied:
        export, earlier = self.export, self.state
        own = LoadState.of(export, self.writer.nodes, self.writer.rels)
        known = LoadState(
            properties=_united(own.properties, earlier.properties),
            labels=_united(own.labels, earlier.labels),
            is_imported=earlier.is_imported,
        )
        dropped = {name: sorted(known.properties[name] - names) for name, names in own.properties.items()}
        self.writer = replace(self.writer, dropped=dropped, is_imported=earlier.is_imported)
        self._remove_erased(earlier.holdings)
        deltas = [] if self.writer.settings.whole else deltas_from(earlier.holdings, export)
        if any(self._is_renamed(delta) for delta in deltas):
            deltas = no_delta(export, "a label or a property has another name now")
        if deltas:
            mixed = [*(held for held in earlier.holdings if held not in own.holdings), *own.holdings]
            self._record(known.model_copy(update={"holdings": mixed}))
            self._remove_labels(known, own)
            kept = self._apply(deltas)
            self._add_labels(earlier, own)
            if miscount := self._miscount():
                deltas = no_delta(export, f"its rows were changed by hand: after the delta it had {miscount}")
        if not deltas:
            self._record(known)
            self._remove_labels(known, own)
            kept = self._merge_all()
            if miscount := self._miscount():
                raise GraphBuilderError(f"Neo4j has {miscount}. Stop whatever else writes them, and load again.")
        own.properties = known.properties if kept else own.properties
        own.is_imported = earlier.is_imported and bool(deltas)
        self._record(own, export.graph.id)
        if kept:
            export.notes.append(
                f"{kept:,} node(s) left the graph but are kept, as they have relationships that it did not load."
            )
        return Applied(deltas, self.retries)

    def _remove_labels(self, known: LoadState, own: LoadState) -> None:
        for pattern, labels in known.labels.items():
            if gone := labels - own.labels.get(pattern, set()):
                self._on_all_nodes(pattern, f"REMOVE it{label_list(gone)}")

    def _add_labels(self, earlier: LoadState, own: LoadState) -> None:
        """To the nodes that a delta does not write. After an unfinished load, any label may be missing."""
        for pattern, labels in own.labels.items():
            if missing := labels - earlier.labels.get(pattern, set()) if len(earlier.holdings) == 1 else labels:
                self._on_all_nodes(pattern, f"SET it{label_list(missing)}")

    def _on_all_nodes(self, pattern: str, change: str) -> None:
        cypher = f"MATCH {pattern} WHERE it._graph = $graph CALL {{ WITH it {change} }} {_IN_BATCHES}"
        with open_session(self.writer.settings) as session:
            session.run(cypher, self.writer.marks).consume()

    def _remove_erased(self, holdings: list[Holding]) -> None:
        """Unlike a vertex that only left the graph, an erased one goes even if others' relationships lead to it."""
        for held in filter(None, (holding.open(self.export.graph.root) for holding in holdings)):
            for type, uids in held.unseen.removed.items():
                pattern = node_pattern(elements(self.export.of(held.graph, held.results))[0][type])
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
        nodes, rels = elements(delta.old)
        return replace(self.writer, manifest=delta.old.manifest, nodes=nodes, rels=rels)

    def _is_renamed(self, delta: Delta) -> bool:
        old = self._old_writer(delta)
        return is_renamed(old.nodes, self.writer.nodes) or is_renamed(old.rels, self.writer.rels)

    def _record(self, state: LoadState, snapshot: int | None = None) -> None:
        """Replace the state that this load last saw. Another load can replace it only if this one has lost its
        lock, as when the server restarts. Then no state is to be trusted."""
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
                raise TransientError("Another load of this graph ran at the same time. Load again, alone.")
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
        stale = "it._snapshot <> $snapshot"
        with open_session(self.writer.settings) as session:
            session.run(f"MATCH ()-[it]->() WHERE {stale} AND {_OUR_REL} {_DELETE}", self.writer.marks).consume()
        return self._delete_nodes(f"it._graph = $graph AND {stale}")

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
        with open_session(self.writer.settings) as session:
            for pattern, element, rows in self._types():
                ours = "it._graph = $graph" if pattern == node_pattern(element) else _OUR_REL
                for condition in ("", f"WHERE {ours} AND it._snapshot <> {LEFT}"):
                    [found] = session.run(f"MATCH {pattern} {condition} RETURN count(*)", self.writer.marks).value()
                    if found == rows:
                        break
                else:
                    return f"{found:,} of the {rows:,} {element.label} rows"
        return None


def _united(one: dict[str, set[str]], other: dict[str, set[str]]) -> dict[str, set[str]]:
    return {name: one.get(name, set()) | other.get(name, set()) for name in {*one, *other}}


def _moved(scratch: Scratch, pair: tuple[Block, Block]) -> Outcome:
    """The outdated edges whose key now joins other vertices."""
    output, old, new = Output(scratch), pair[0].read(), pair[1].read([SRC_UID, DST_UID])
    output.add(pair[0].type, old.filter(pc.or_(*(pc.not_equal(old[end], new[end]) for end in new.column_names))))
    return output.finish()
