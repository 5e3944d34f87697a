"""The spec in benchmarks/reshaping.py as a DuckDB script: unnest, join, number the vertices, 2D hash cut.

usage: reshaping_duckdb.py EVENTS_FILE DEVICES_FILE OUT_FOLDER
"""

import sys
from pathlib import Path

import duckdb

events, devices, out = sys.argv[1:4]
Path(out).mkdir(parents=True, exist_ok=True)
db = duckdb.connect(config={"preserve_insertion_order": False})
db.execute(f"""
    create table raw as select user, item.id as device, item.trust as trust, model
    from (select user, unnest(devices) as item from '{events}') left join '{devices}' as known on item.id = known.id""")
db.execute("""
    create table ids as select type, key, (row_number() over (order by type, key) - 1)::int as id
    from (select 'Person' as type, user as key from raw union select 'Device', device from raw)""")
db.table("ids").write_parquet(f"{out}/vertices.parquet")
db.sql("""
    select s.id as s, d.id as d, trust, model, hash(s.id) % 2 * 4 + hash(d.id) % 4 as part
    from raw join (from ids where type = 'Person') s on user = s.key
             join (from ids where type = 'Device') d on device = d.key
""").write_parquet(f"{out}/edges", partition_by=["part"], overwrite=True)
