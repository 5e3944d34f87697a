"""A user's query over a snapshot. DuckDB gets the files as Arrow datasets, and may open none itself: so no query can
change the graph, and S3 needs neither an extension nor a copy of the credentials."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.integrity import read_footer, require_whole
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.parquet import defeats_pyarrow
from graphbuilder_ops.tables.sql import quoted

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # DuckDB knows no dataset's size, and would put the edges into a hash table in place of the vertices.
    "disabled_optimizers": "build_side_probe_side",
}
_LOCK_DOWN = "SET TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
_QUESTIONS = ("SELECT", "EXPLAIN", "MULTI")  # PIVOT is several statements in one
_ENDS = {"source": "src", "target": "dst"}
_BATCH_ROWS = 1 << 17


def sql(graph: Graph, query: str) -> pa.Table:
    """See Graph.sql."""
    with answer(graph, query) as batches:
        return batches.read_all()


@contextmanager
def answer(graph: Graph, query: str) -> Iterator[pa.RecordBatchReader]:
    """The query's rows, as they come."""
    with (
        tempfile.TemporaryDirectory(prefix="graphbuilder-sql-") as spill,
        duckdb.connect(config={**_SETTINGS, "temp_directory": spill}) as connection,
    ):
        connection.execute(_LOCK_DOWN)
        views = (made := _Views(graph, connection)).create()
        try:
            statements = connection.extract_statements(query.encode(errors="replace").decode())
            is_question = len(statements) == 1 and statements[0].type.name in _QUESTIONS
            if not is_question or (rows := connection.sql(statements[0])) is None:
                raise GraphBuilderError(
                    "Give one query, such as a SELECT: SQL cannot change a graph. To write a file, use --out."
                )
            yield _with_intervals_as_text(rows).to_arrow_reader(_BATCH_ROWS)
        except duckdb.CatalogException as error:
            unknown = re.match(r"Catalog Error: Table with name (.*) does not exist", str(error))
            problem = unknown and f"The graph has no view {unknown[1]!r}. {suggest(unknown[1], views)}"
            raise GraphBuilderError(problem or str(error)) from None
        except duckdb.PermissionException:
            raise GraphBuilderError(
                "A query reads only the graph, and no other file. To write one, use --out."
            ) from None
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, duckdb.InvalidInputException | duckdb.IOException | pa.ArrowException | OSError):
                in_threads(made.files, lambda stored: require_whole(*stored))  # a damaged page may be the cause
            raise GraphBuilderError(str(error)) from None


def _with_intervals_as_text(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """A difference of times is an interval, which Arrow can neither print nor write to a file."""
    casts = ["::VARCHAR" * ("INTERVAL" in str(type)) for type in rows.types]
    columns = (f"#{at + 1}{casts[at]} AS {quoted(name)}" for at, name in enumerate(rows.columns))
    return rows.project(", ".join(columns)) if any(casts) else rows


class _Views:
    def __init__(self, graph: Graph, connection: duckdb.DuckDBPyConnection) -> None:
        self.graph, self.connection, self._numbers, self.names = graph, connection, count(), list[str]()
        self.files: list[tuple[Location, DataFile]] = []

    def create(self) -> list[str]:
        """A view for each type, and `vertices` and `edges` for all. SQL ignores case, so some names get a `_`."""
        self.connection.execute("CREATE SCHEMA _files")  # which SHOW TABLES leaves out
        graph, manifest, joins = self.graph, self.graph.manifest, self._result_joins()
        vertices, edges = [], []
        for type, kind in manifest.vertex_types.items():
            rows = self._scan(graph.folder, kind.files, tables.vertex_schema(kind))
            self._add(type, f"SELECT own.*{joins[0]} FROM {rows} own{joins[1]}")
            vertices.append(f"SELECT id, uid, {_literal(type)} AS type, key FROM {rows}")
        everyone = " UNION ALL ".join(vertices or ["SELECT 0 id, 0 uid, '' AS type, '' AS key WHERE false"])
        for type, edge_kind in manifest.edge_types.items():
            schema, columns, joined = tables.edge_schema(edge_kind), [], ""
            for side, (end, column) in enumerate(_ENDS.items()):
                types = {pair[side] for pair in edge_kind.endpoints}
                own = [rows for name, rows in zip(manifest.vertex_types, vertices, strict=True) if name in types]
                joined += f" LEFT JOIN ({' UNION ALL '.join(own) or everyone}) {end} ON {end}.id = own.{column}"
                columns += [f"{end}.key AS {end}_key", f"{end}.type AS {end}_type"]
            rows = f"{self._scan(graph.folder, edge_kind.files, schema)} own{joined}"
            ours = [f"{end}_{part}" for end in _ENDS for part in ("key", "type")]
            stored = [f"own.{quoted(name)} AS {quoted(tables.free_name(name, ours))}" for name in schema.names]
            self._add(type, f"SELECT {', '.join(columns + stored)} FROM {rows}")
            edges.append(f"SELECT {_literal(type)} AS type, {', '.join(columns + stored[:3])} FROM {rows}")
        self._add("vertices", f"SELECT own.*{joins[0]} FROM ({everyone}) own{joins[1]}")
        if edges:
            self._add("edges", " UNION ALL ".join(edges))
        return self.names

    def _result_joins(self) -> tuple[str, str]:
        """What results add to a SELECT and to a FROM. Their columns are named as in an export."""
        kinds = self.graph.manifest.vertex_types.values()
        taken = ["type", *tables.VERTEX.names, *(name for kind in kinds for name in kind.properties.names)]
        selected = joined = ""
        for name, result in self.graph.results().items():
            if columns := result.manifest.columns.names:
                rows = self._scan(result.folder, result.manifest.files, result.schema)
                joined += f" LEFT JOIN {rows} ON {rows}.uid = own.uid"
                for column in columns:
                    taken.append(tables.free_name(name if len(columns) == 1 else f"{name}_{column}", taken))
                    selected += f", {rows}.{quoted(column)} AS {quoted(taken[-1])}"
        return selected, joined

    def _scan(self, folder: Location, files: list[DataFile], schema: pa.Schema) -> str:
        """The name of a table of the files."""
        name, footers = f"_{next(self._numbers)}", in_threads(files, partial(read_footer, folder))
        self.files += [(folder, file) for file in files]
        if any(map(defeats_pyarrow, footers)):  # its scanner cannot read them, so they are held in memory
            rows = [schema.empty_table(), *(tables.read_parquet(folder / file.path) for file in files)]
            dataset = pyarrow.dataset.dataset(pa.concat_tables(rows, promote_options="default").select(schema.names))
        else:
            paths = [(folder / file.path).path for file in files]
            format = pyarrow.dataset.ParquetFileFormat(page_checksum_verification=True)
            dataset = pyarrow.dataset.FileSystemDataset.from_paths(paths, schema, format, folder.filesystem)
        self.connection.execute("USE _files")
        self.connection.from_arrow(dataset).create_view(name)
        self.connection.execute("USE main")
        return f"_files.{name}"

    def _add(self, wanted: str, select: str) -> None:
        name = tables.free_name(wanted, self.names)
        self.connection.execute(f"CREATE VIEW {quoted(name)} AS {select}")
        self.names.append(name)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
