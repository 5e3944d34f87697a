"""Loading a Ladybug database. One transaction replaces the tables of the graph's earlier load, and no others."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.ladybug import Script, cypher_text, write_files

_RECORD = "GraphBuilderLoad"
Ask = Callable[..., list[list[Any]]]


def load(export: Export, path: str, graph_number: int) -> None:
    ladybug = import_extra("ladybug", "ladybug")
    script = write_files(export)
    try:
        with ladybug.Database(path) as database, ladybug.Connection(database) as connection:

            def ask(cypher: str, **parameters: Any) -> list[list[Any]]:
                return connection.execute(cypher, parameters).get_all()

            ask("BEGIN TRANSACTION")
            try:
                _replace(ask, script, export, graph_number)
            except BaseException:
                with contextlib.suppress(RuntimeError):  # a failed statement has rolled back already
                    ask("ROLLBACK")
                raise
            ask("COMMIT")
    except RuntimeError as error:
        raise GraphBuilderError(f"{path} is unchanged, as Ladybug says: {error}") from None


def _replace(ask: Ask, script: Script, export: Export, graph: int) -> None:
    ask(f"CREATE NODE TABLE IF NOT EXISTS {_RECORD}(graph INT64 PRIMARY KEY, snapshot INT64, tables STRING)")
    earlier = ask(f"MATCH (it:{_RECORD} {{graph: $graph}}) RETURN it.tables", graph=graph)
    present = {f"`{name}`": kind for name, kind in ask("CALL show_tables() RETURN name, type")}
    ours = {name: shape for name, shape in json.loads(earlier[0][0] if earlier else "{}").items() if name in present}
    others = {name.casefold() for name in present.keys() - ours.keys()}
    for name in (name for name in [*script.nodes.values(), *script.rels.values()] if name.casefold() in others):
        raise GraphBuilderError(
            f"The database has a table {name} that this graph did not load. Choose another database."
        )
    for name in (name for name, shape in ours.items() if _shape(ask, name, present[name] == "NODE") != shape):
        raise GraphBuilderError(
            f"Rows or columns of {name} were added or removed since it was loaded. Drop it to load anew."
        )
    for name in sorted(ours, key=lambda name: present[name] == "NODE"):
        ask(f"DROP TABLE {name}")
    for statement in script.statements:
        ask(statement)
    shapes, manifest = {}, export.manifest
    for names, kinds, is_node in (
        (script.nodes, manifest.vertex_types, True),
        (script.rels, manifest.edge_types, False),
    ):
        for type, name in names.items():
            shapes[name] = _shape(ask, name, is_node)
            if shapes[name][0] != kinds[type].count:
                raise GraphBuilderError(
                    f"Ladybug took {shapes[name][0]:,} of {kinds[type].count:,} {type} rows, so nothing was kept."
                )
    record = f"MERGE (it:{_RECORD} {{graph: $graph}}) SET it.snapshot = $snapshot, it.tables = $tables"
    ask(record, graph=graph, snapshot=export.graph.id, tables=json.dumps(shapes))


def _shape(ask: Ask, table: str, is_node: bool) -> list[int]:
    """Its rows and columns."""
    rows = ask(f"MATCH {f'(:{table})' if is_node else f'()-[:{table}]->()'} RETURN count(*)")[0][0]
    return [rows, len(ask(f"CALL table_info({cypher_text(table[1:-1])}) RETURN name"))]
