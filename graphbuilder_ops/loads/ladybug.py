"""Loading a Ladybug database. One transaction changes the tables of the graph's earlier load, and no others."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.delta import Delta
from graphbuilder_ops.exports.ladybug import Tables, cypher_text, tables_for, write_files
from graphbuilder_ops.exports.neo4j import RECORD
from graphbuilder_ops.loads.base import Applied, deltas_from, no_delta
from graphbuilder_ops.loads.ladybug_delta import delta_statements, is_slower_than_whole
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.holdings import Holding

Ask = Callable[..., list[list[Any]]]


def load(export: Export, settings: Load, graph_number: int, on_begin: Callable[[], None]) -> Applied:
    ladybug, tables = import_extra("ladybug", "ladybug"), tables_for(export)
    try:
        with ladybug.Database(settings.into) as database, ladybug.Connection(database) as connection:

            def ask(cypher: str, **parameters: Any) -> list[list[Any]]:
                return connection.execute(cypher, parameters).get_all()

            ask("BEGIN TRANSACTION")
            try:
                deltas = _update(ask, tables, export, graph_number, settings.whole)
                on_begin()
            except BaseException:
                with contextlib.suppress(RuntimeError):  # a failed statement has rolled back already
                    ask("ROLLBACK")
                raise
            ask("COMMIT")
    except RuntimeError as error:
        raise GraphBuilderError(f"{settings.into} is unchanged, as Ladybug says: {error}") from None
    return Applied(deltas)


def _update(ask: Ask, tables: Tables, export: Export, graph: int, whole: bool) -> list[Delta]:
    ask(f"CREATE NODE TABLE IF NOT EXISTS {RECORD}(graph INT64 PRIMARY KEY, snapshot INT64, tables STRING)")
    ask(f"ALTER TABLE {RECORD} ADD IF NOT EXISTS holding STRING")
    [(shapes, held)] = ask(f"MATCH (it:{RECORD} {{graph: $graph}}) RETURN it.tables, it.holding", graph=graph) or [
        ["{}", None]
    ]
    present = {f"`{name}`": kind == "NODE" for name, kind in ask("CALL show_tables() RETURN name, type")}
    ours = {name: shape for name, shape in json.loads(shapes).items() if name in present}
    _require_untouched(ask, tables, present, ours)
    holdings = [Holding.model_validate_json(held)] if held and not whole else []
    if (deltas := deltas_from(holdings, export)) and (reason := _against(ask, deltas[0], tables, present, ours)):
        deltas = no_delta(export, reason)
    if deltas:
        statements = delta_statements(deltas[0], tables)
    else:
        dropped = [f"DROP TABLE {name}" for name in sorted(ours, key=present.__getitem__)]
        statements = [*dropped, *tables.statements, *write_files(export, tables)]
    for statement in statements:
        ask(statement)
    ask(
        f"MERGE (it:{RECORD} {{graph: $graph}}) SET it.snapshot = $snapshot, it.tables = $tables, it.holding = $held",
        graph=graph,
        snapshot=export.graph.id,
        tables=json.dumps(_counted_shapes(ask, tables, export)),
        held=Holding.of(export.graph, export.results).model_dump_json(),
    )
    return deltas


def _require_untouched(ask: Ask, tables: Tables, present: dict[str, bool], ours: dict[str, list[int]]) -> None:
    others = {name.casefold() for name in present.keys() - ours.keys()}
    for table in (
        type_table
        for type_table in [*tables.nodes.values(), *tables.rels.values()]
        if type_table.name.casefold() in others
    ):
        raise GraphBuilderError(
            f"The database has a table {table.name} that this graph did not load. Choose another database."
        )
    for name in (name for name, shape in ours.items() if _shape(ask, name, present[name]) != shape):
        raise GraphBuilderError(
            f"Rows or columns of {name} were added or removed since it was loaded. Drop it to load anew."
        )


def _against(ask: Ask, delta: Delta, tables: Tables, present: dict[str, bool], ours: dict[str, Any]) -> str | None:
    """The reason to load whole instead, if there is one."""
    if tables_for(delta.old).statements != tables.statements:
        return "the tables or their columns have changed"
    if len(ours) != len(tables.nodes) + len(tables.rels):
        return "one of its tables was dropped"
    # Dropping a table would lose its indexes, and is refused if a table of someone else's leads to it.
    others = [name for name, is_node in present.items() if not is_node and name not in ours]
    is_relied_on = others or ask("CALL show_indexes() WHERE index_name <> '_PK' RETURN 1")
    return "that is quicker for so many changes" if not is_relied_on and is_slower_than_whole(delta) else None


def _counted_shapes(ask: Ask, tables: Tables, export: Export) -> dict[str, list[int]]:
    shapes, manifest = {}, export.manifest
    for own, kinds, is_node in ((tables.nodes, manifest.vertex_types, True), (tables.rels, manifest.edge_types, False)):
        for type, table in own.items():
            rows, _ = shapes[table.name] = _shape(ask, table.name, is_node)
            if rows != kinds[type].count:
                raise GraphBuilderError(
                    f"Ladybug took {rows:,} of {kinds[type].count:,} {type} rows, so nothing was kept."
                )
    return shapes


def _shape(ask: Ask, table: str, is_node: bool) -> list[int]:
    """Its rows and columns."""
    rows = ask(f"MATCH {f'(:{table})' if is_node else f'()-[:{table}]->()'} RETURN count(*)")[0][0]
    return [rows, len(ask(f"CALL table_info({cypher_text(table[1:-1])}) RETURN name"))]
