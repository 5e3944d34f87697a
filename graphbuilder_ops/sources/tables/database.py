"""A SQL query on Postgres, SQLite or any other database with an ADBC driver, read in parallel ranges.

An input holds only the name of its connection. Each task finds the credentials in its own environment.
"""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, import_extra, suggest
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart, numbered
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.connections import find_connection, without_secrets
from graphbuilder_ops.tables.sql import quoted

POSTGRES, SQLITE, DUCKDB = "postgresql", "sqlite", "duckdb"
_VALUE_BYTES = 16
_SQLITE_SAMPLE_ROWS = 10_000
_SQLITE_TYPES = {"integer": pa.int64(), "real": pa.float64(), "blob": pa.binary()}


@dataclass(frozen=True)
class Database:
    source: str
    address: str | None
    connection: str | None
    folder: str
    stated_driver: str | None = None

    def uri(self) -> str:
        return self.address or find_connection(self.connection or "")

    @property
    def driver(self) -> str:
        return self.stated_driver or (POSTGRES if self.uri().startswith(("postgres://", "postgresql://")) else SQLITE)

    @contextmanager
    def cursor(self, snapshot: str | None = None) -> Iterator[Any]:
        """Read-only, where we know how to say so. On Postgres it sees the exported `snapshot`."""
        uri, manager = self.uri(), import_extra("adbc_driver_manager.dbapi", "databases")
        try:
            with self._connect(manager, uri) as link, link.cursor() as cursor:
                if self.driver == POSTGRES:
                    cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                if snapshot:
                    cursor.execute(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
                yield cursor
        except (manager.Error, OSError, pa.ArrowException) as error:
            reason = without_secrets(str(error), uri).split("\nQuery was")[0].strip()
            raise GraphBuilderError(f"source {self.source}: the database says: {reason}") from None

    def _connect(self, manager: ModuleType, uri: str) -> Any:
        package = f"adbc_driver_{(driver := self.driver)}"
        if driver in (POSTGRES, SQLITE):
            address = uri if driver == POSTGRES else f"{self._file(uri, 'SQLite').as_uri()}?mode=ro"
            return import_extra(f"{package}.dbapi", "databases").connect(address, autocommit=True)
        if driver == DUCKDB:  # its own `connect` would lock the file against other tasks, or create it
            options = {"path": str(self._file(uri, "DuckDB")), "access_mode": "read_only"}
            library = importlib.import_module(package).driver_path()
            return manager.connect(library, entrypoint="duckdb_adbc_init", db_kwargs=options, autocommit=True)
        if importlib.util.find_spec(package):
            return importlib.import_module(f"{package}.dbapi").connect(uri, autocommit=True)
        try:
            return manager.connect(driver, db_kwargs={"uri": uri}, autocommit=True)
        except manager.Error as error:
            if "[Driver Manager]" not in str(error):
                raise
            raise GraphBuilderError(
                f"source {self.source}: there is no ADBC driver {driver!r} here. Wherever tasks run, install its "
                f"package ({package.replace('_', '-')}), or its manifest ({driver}.toml) in ADBC_DRIVER_PATH."
            ) from None

    def _file(self, uri: str, kind: str) -> Path:
        path = re.sub(rf"^{kind.lower()}:///?", "", uri)
        if "://" in path or (self.connection and path == uri and "=" in uri):
            raise GraphBuilderError(
                f"source {self.source}: give a postgresql:// URI, or the path of a {kind} file. "
                "For another database, name its ADBC `driver`."
            )
        if not (file := Path(resolve(unquote(path) if path != uri else path, self.folder))).is_file():
            raise GraphBuilderError(f"source {self.source}: there is no {kind} file {file}. Check the path.")
        return file

    def column(self, name: str) -> str:
        """Other databases quote names in ways of their own, so a plain name goes to them bare."""
        return name if self.driver not in (POSTGRES, SQLITE, DUCKDB) and name.isidentifier() else quoted(name)


@dataclass
class QueryInput(Input):
    name: str
    schema: pa.Schema
    bytes: int
    database: Database
    query: str
    snapshot: str | None
    condition: str = "1 = 1"

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        return [InputPart(self.bytes)]

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        driver, rows = self.database.driver, f"FROM {_rows(self.query)} WHERE {self.condition}"
        fields = ", ".join(f"{_expression(self.schema.field(name), driver)} AS {quoted(name)}" for name in columns)
        with self.database.cursor(self.snapshot) as cursor:
            if driver != SQLITE:
                cursor.execute(f"SELECT {fields if driver in (POSTGRES, DUCKDB) else '*'} {rows}")
                yield from numbered(batch.select(columns) for batch in cursor.fetch_record_batch())
            else:
                # The driver fixes each column's type from its first rows, so a first row of text goes ahead.
                cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": "65536"})
                leader = ", ".join(f"{_leading_value(self.schema.field(name))} AS {quoted(name)}" for name in columns)
                cursor.execute(f"SELECT {leader} UNION ALL SELECT {fields} {rows}")
                batches = cursor.fetch_record_batch()
                yield from numbered(batch.slice(index == 0) for index, batch in enumerate(batches))


@dataclass
class SqliteInput(QueryInput):
    natural: pa.Schema | None = None

    @property
    def natural_schema(self) -> pa.Schema:
        return self.natural


def _rows(query: str) -> str:
    """Without AS, which not every database takes here."""
    return f"({query}\n) source_rows"


def _leading_value(field: pa.Field) -> str:
    return "x''" if field.type == pa.binary() else "''"


def _expression(field: pa.Field, driver: str) -> str:
    """A column of SQLite may mix types, so it is read as text; so are Postgres types that Arrow lacks, such as uuid."""
    name = quoted(field.name)
    if driver != SQLITE:
        return f"{name}::text" if field.metadata == _AS_TEXT else name
    if field.type == pa.binary():
        return f"CAST({name} AS BLOB)"
    return f"CASE typeof({name}) WHEN 'real' THEN quote({name}) ELSE CAST({name} AS TEXT) END"


_AS_TEXT = {b"read as": b"text"}


def open_query(name: str, source: Source, folder: str, part_bytes: int, stack: ExitStack) -> list[Input]:
    """An input for each range. `stack` holds the transaction whose snapshot all ranges read."""
    database, query = (
        Database(name, source.database, source.connection, folder, source.driver),
        (source.query or "").strip().rstrip(";"),
    )
    rows = _rows(query)
    snapshot = None
    if database.driver == POSTGRES:
        with ExitStack() as attempt:
            keeper = attempt.enter_context(database.cursor())
            keeper.execute("SELECT pg_export_snapshot()")
            snapshot = keeper.fetchall()[0][0]
            stack.callback(attempt.pop_all().close)
    with database.cursor(snapshot) as cursor:
        cursor.execute(f"SELECT * FROM {rows} WHERE 1 = 0")
        schema = cursor.fetch_arrow_table().schema
        if len(set(schema.names)) < len(schema):
            raise GraphBuilderError(f"source {name}: the query repeats a column name. Rename one with AS.")
        whole = _whole_query(f"source {name}", database, query, snapshot, schema, cursor)
        if not source.range_column:
            return [replace(whole, bytes=part_bytes)]
        if source.range_column not in schema.names:
            remedy = suggest(source.range_column, schema.names)
            raise GraphBuilderError(f"source {name}: the query has no range_column {source.range_column!r}. {remedy}")
        column = database.column(source.range_column)
        cursor.execute(f"SELECT min({column}), max({column}), count(*) FROM {rows}")
        [(least, most, count)] = cursor.fetchall()
    if least is None:
        return [whole]
    least, most = (
        int(end) if isinstance(end, Decimal) and not end.as_tuple().exponent else end for end in (least, most)
    )
    if not isinstance(least, int) or not isinstance(most, int):
        raise GraphBuilderError(f"source {name}: range_column must hold integers, but it has {most!r}. Choose another.")
    size = count * len(schema) * _VALUE_BYTES
    ranges = min(-(-size // part_bytes), most - least + 1)
    cuts = [least + (most - least + 1) * index // ranges for index in range(1, ranges)]
    conditions = [f"{column} >= {low} AND {column} < {high}" for low, high in pairwise(cuts)]
    conditions = (
        [f"{column} < {cuts[0]} OR {column} IS NULL", *conditions, f"{column} >= {cuts[-1]}"]
        if cuts
        else [whole.condition]
    )
    return [
        replace(whole, name=whole.name + f" where {condition}" * bool(cuts), bytes=size // ranges, condition=condition)
        for condition in conditions
    ]


def _whole_query(
    name: str, database: Database, query: str, snapshot: str | None, schema: pa.Schema, cursor: Any
) -> QueryInput:
    if database.driver != SQLITE:
        can_cast = database.driver in (POSTGRES, DUCKDB)
        fields = [
            pa.field(field.name, pa.string(), metadata=_AS_TEXT)
            if can_cast and _is_opaque(field)
            else field.remove_metadata()
            for field in schema
        ]
        return QueryInput(name, pa.schema(fields), 0, database, query, snapshot)
    kinds = ", ".join(f"group_concat(DISTINCT typeof({quoted(column)}))" for column in schema.names)
    cursor.execute(f"SELECT {kinds} FROM (SELECT * FROM ({query}\n) LIMIT {_SQLITE_SAMPLE_ROWS})")
    natural = {}
    for column, found in zip(schema.names, cursor.fetchall()[0], strict=True):
        storage = set((found or "").split(",")) - {"null"}
        storage -= {"integer"} if "real" in storage else set()
        natural[column] = _SQLITE_TYPES.get(storage.pop(), pa.string()) if len(storage) == 1 else pa.string()
    as_read = pa.schema({column: type if type == pa.binary() else pa.string() for column, type in natural.items()})
    return SqliteInput(name, as_read, 0, database, query, None, natural=pa.schema(natural))


def _is_opaque(field: pa.Field) -> bool:
    return isinstance(field.type, pa.BaseExtensionType) or b"ADBC:postgresql:typname" in (field.metadata or {})
