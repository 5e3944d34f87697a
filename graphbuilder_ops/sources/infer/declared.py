"""The tables of a SQLite or Postgres database, with the keys that it declares."""

import re
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.infer.naming import noun
from graphbuilder_ops.sources.infer.profile import SAMPLE_ROWS, ForeignKey, SampledTable, profile_column
from graphbuilder_ops.sources.tables.database import POSTGRES, Database, open_query
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.tables.sql import quoted

# Each query for keys gives: table, constraint, column, and for a foreign key its table and column; in the key's order.
_SQLITE_TABLES = """
SELECT name, name, name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite!_%'
ESCAPE '!' ORDER BY name"""
_SQLITE_KEYS = """
SELECT owner, name, own, target, other FROM (
    SELECT t.name AS owner, 'p' AS name, c.name AS own, '' AS target, '' AS other, c.pk AS place
    FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.rootpage AND c.pk
    UNION ALL SELECT t.name, 'f' || f.id, f."from", f."table", coalesce(f."to", ''), f.seq
    FROM sqlite_master t, pragma_foreign_key_list(t.name) f WHERE t.type = 'table' AND t.rootpage
) ORDER BY owner, name, place"""
_POSTGRES_TABLES = """
SELECT c.oid::text, c.relname::text, format('%I.%I', n.nspname, c.relname)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)' ORDER BY 2, 3"""
_POSTGRES_KEYS = """
SELECT k.conrelid::text, k.conname::text, a.attname::text, coalesce(nullif(k.confrelid, 0)::text, ''),
    coalesce(b.attname::text, '')
FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS pair(own, other, place)
JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = pair.own
LEFT JOIN pg_attribute b ON b.attrelid = k.confrelid AND b.attnum = pair.other
WHERE k.contype IN ('p', 'f') AND k.conparentid = 0 ORDER BY 1, 2, pair.place"""


def is_postgres(path: str) -> bool:
    return path.startswith(("postgres://", "postgresql://"))


def is_sqlite(file: Location) -> bool:
    with file.open() as opened:
        return file.is_local and opened.read(16) == b"SQLite format 3\0"


def database_tables(address: str, left_out: list[str]) -> list[SampledTable]:
    if re.search(r"://[^/]*:[^/]*@|password=", address, re.IGNORECASE):
        raise GraphBuilderError("A spec must not hold a password. Leave it out of the URI, and set PGPASSWORD.")
    database = Database(address, address, None, ".")
    postgres = database.driver == POSTGRES
    with database.cursor() as cursor:
        listed, keys = (
            cursor.execute(query).fetchall()
            for query in ((_POSTGRES_TABLES, _POSTGRES_KEYS) if postgres else (_SQLITE_TABLES, _SQLITE_KEYS))
        )
    tables: dict[str, SampledTable] = {}
    for identity, name, written in listed:
        try:
            tables[identity.casefold()] = _sampled(name, address, written if postgres else quoted(written))
        except GraphBuilderError as error:
            left_out.append(str(error))
    constraints = [(owner.casefold(), [*rows]) for (owner, _), rows in groupby(keys, itemgetter(0, 1))]
    for owner, rows in constraints:
        if owner in tables and not rows[0][3]:
            tables[owner].primary_key = [row[2] for row in rows]
    for table in tables.values() if any(row[3] for row in keys) else ():
        table.foreign_keys = []
    for owner, rows in constraints:
        if owner in tables and (target := tables.get(rows[0][3].casefold())):
            columns = [row[4] for row in rows] if rows[0][4] else target.primary_key or []
            own = tables[owner]
            own.foreign_keys = [*(own.foreign_keys or []), ForeignKey([row[2] for row in rows], target, columns)]
    return list(tables.values())


def _sampled(name: str, address: str, written: str) -> SampledTable:
    settings: dict[str, Any] = {"database": address, "query": f"SELECT * FROM {written}"}
    with ExitStack() as stack:
        source = Source(database=address, query=f"{settings['query']} LIMIT {SAMPLE_ROWS}")
        [input] = open_query(name, source, ".", 1, stack)
        batches = [batch.table for batch in input.read(input.parts(1, [])[0], input.schema.names)]
    sample = pa.concat_tables(batches) if batches else input.schema.empty_table()
    columns = [profile_column(field, sample[field.name], False, {}, len(sample)) for field in input.natural_schema]
    return SampledTable(name, settings, columns, len(sample), len(sample) < SAMPLE_ROWS, noun(name))
