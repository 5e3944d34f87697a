"""As diff_duckdb.py, in Polars. An id is a row's number, so a gather takes the place of each join.

usage: diff_polars.py OLD_FOLDER NEW_FOLDER OUT
"""

import json
import sys
from pathlib import Path

import polars as pl

old, new, out = sys.argv[1:]
Path(out).mkdir(parents=True, exist_ok=True)
vertices = {
    folder: pl.read_parquet(f"{folder}/vertices/*/*.parquet", columns=["id", "uid", "key"]).sort("id").drop("id")
    for folder in (old, new)
}


def signed(folder, sign):
    uids = pl.lit(vertices[folder]["uid"].rechunk())
    pair = uids.gather(pl.col("src")) * 2**32 + uids.gather(pl.col("dst"))
    return pl.scan_parquet(f"{folder}/edges/*/*/*.parquet").select(pair=pair, count=pl.lit(sign, pl.Int32))


totals = pl.concat([signed(old, -1), signed(new, 1)]).group_by("pair").agg(pl.col("count").sum())
surplus = totals.filter(pl.col("count") != 0).collect(engine="streaming")
surplus = surplus.with_columns(src=pl.col("pair") // 2**32, dst=pl.col("pair") % 2**32)
counts = {"vertices": {}, "edges": {}}
for change, side, other, sign in (("added", new, old, 1), ("removed", old, new, -1)):
    edges = surplus.filter(pl.col("count") * sign > 0)
    edges = edges.with_columns(copy=pl.int_ranges(pl.col("count") * sign)).explode("copy").select("src", "dst")
    for end, name in (("src", "source"), ("dst", "target")):
        edges = edges.join(vertices[side].rename({"uid": end, "key": name}), on=end)
    tables = {"vertices": vertices[side].join(vertices[other].select("uid"), on="uid", how="anti"), "edges": edges}
    for name, table in tables.items():
        table.write_parquet(f"{out}/{change}-{name}.parquet")
        counts[name][change] = len(table)
print(json.dumps(counts))
