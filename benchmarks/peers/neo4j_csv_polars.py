"""CSV for Neo4j's importer, from a snapshot of a plain edge list. An id is a row's number, so no join is needed.

usage: neo4j_csv_polars.py SNAPSHOT_FOLDER OUT_PREFIX
"""

import sys

import polars as pl

snapshot, out = sys.argv[1:]
vertices = pl.read_parquet(f"{snapshot}/vertices/*/*.parquet", columns=["id", "uid", "key"]).sort("id")
vertices.select("uid", "key").write_csv(f"{out}.vertices.csv")
uids = pl.lit(vertices["uid"].rechunk())
ends = {end: uids.gather(pl.col(end)) for end in ("src", "dst")}
pl.scan_parquet(f"{snapshot}/edges/*/*/*.parquet").select(**ends, weight="weight").sink_csv(f"{out}.edges.csv")
