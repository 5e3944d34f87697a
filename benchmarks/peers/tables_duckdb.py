"""The spec in benchmarks/tables.py as a DuckDB script: cast, filter, split, number the vertices, 2D hash cut.

usage: tables_duckdb.py CSV_FILE OUT_FOLDER
"""

import sys
from pathlib import Path

import duckdb

source, out = sys.argv[1:3]
Path(out).mkdir(parents=True, exist_ok=True)
db = duckdb.connect(config={"preserve_insertion_order": False})
types = {"customer": "VARCHAR", "products": "VARCHAR", "quantity": "BIGINT", "price": "DOUBLE"}
types |= {"gift": "BOOLEAN", "placed": "TIMESTAMP", "channel": "VARCHAR"}
db.read_csv(source, header=True, dtype=types).create_view("orders")
db.execute("""
    create table raw as select customer, unnest(split(products, '|')) as product, quantity, price, gift, placed, channel
    from orders where price >= 10""")
db.execute("""
    create table ids as select type, key, (row_number() over (order by type, key) - 1)::int as id
    from (select 'Customer' as type, customer as key from raw union select 'Product', product from raw)""")
db.table("ids").write_parquet(f"{out}/vertices.parquet")
db.sql("""
    select s.id as s, d.id as d, quantity, price, gift, placed, channel, hash(s.id) % 2 * 4 + hash(d.id) % 4 as part
    from raw join (from ids where type = 'Customer') s on customer = s.key
             join (from ids where type = 'Product') d on product = d.key
""").write_parquet(f"{out}/edges", partition_by=["part"], overwrite=True)
