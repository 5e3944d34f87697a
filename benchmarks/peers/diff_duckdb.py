"""The vertices and edges that two snapshots of a plain edge list do not share, as Parquet with their keys.

usage: diff_duckdb.py OLD_FOLDER NEW_FOLDER OUT
"""

import json
import sys
from pathlib import Path

import duckdb

old, new, out = sys.argv[1:]
Path(out).mkdir(parents=True, exist_ok=True)
duckdb.sql("SET preserve_insertion_order = false; SET enable_progress_bar = false")
for side, folder in (("old", old), ("new", new)):
    duckdb.sql(f"CREATE TABLE {side}_vertices AS SELECT id, uid, key FROM '{folder}/vertices/*/*.parquet'")
signed = [
    f"SELECT a.uid AS src, b.uid AS dst, {sign} AS sign FROM '{folder}/edges/*/*/*.parquet' AS edge "
    f"JOIN {side}_vertices AS a ON a.id = edge.src JOIN {side}_vertices AS b ON b.id = edge.dst"
    for side, folder, sign in (("old", old, -1), ("new", new, 1))
]
duckdb.sql(
    f"CREATE TABLE surplus AS SELECT src, dst, sum(sign)::BIGINT AS count FROM ({' UNION ALL '.join(signed)}) "
    "GROUP BY src, dst HAVING count <> 0"
)
counts = {"vertices": {}, "edges": {}}
for change, side, other, sign in (("added", "new", "old", 1), ("removed", "old", "new", -1)):
    queries = {
        "vertices": f"SELECT key, uid FROM {side}_vertices ANTI JOIN {other}_vertices USING (uid)",
        "edges": f"SELECT a.key AS source, b.key AS target, src, dst, unnest(range(count * {sign})) FROM surplus "
        f"JOIN {side}_vertices AS a ON a.uid = src JOIN {side}_vertices AS b ON b.uid = dst WHERE count * {sign} > 0",
    }
    for name, query in queries.items():
        [counts[name][change]] = duckdb.execute(f"COPY ({query}) TO '{out}/{change}-{name}.parquet'").fetchone()
print(json.dumps(counts))
