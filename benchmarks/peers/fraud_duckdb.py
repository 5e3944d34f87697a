"""The spec in examples/fraud as a DuckDB script, with SciPy's components. It shares no code with GraphBuilder.

usage: fraud_duckdb.py DATA_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

import adbc_driver_sqlite.dbapi as sqlite
import duckdb
import numpy as np
import openpyxl
import pyarrow as pa

ACCOUNTS = """
create table accounts as select (row_number() over () - 1)::int as n, * from (
    select id, name, born, email, phone, seen, 1 as preferred from crm
    union all select id, name, born, lower(mail), phone, seen, 0 from shop)"""
LINKS = " union all ".join(
    f"""select n as a, leader as b from accounts join (
        select {columns}, min(n) as leader from accounts where ({columns}) is not null
        group by all having count(*) between 2 and 20) using ({columns}) where n <> leader"""
    for columns in ("email", "phone", "name, born")
)
GRAPH = """
create table owners as select id as account, label as person from accounts positional join labels;
create table Person as
select label as id, min(id) as key, list_sort(list(id)) as members,
       arg_max(name, preferred * 100000 + (seen - date '1970-01-01')) as name,
       arg_max(born, preferred * 100000 + (seen - date '1970-01-01')) as born,
       list(email) filter (email is not null) as email, list(phone) filter (phone is not null) as phone
from accounts positional join labels group by label;
create table uses as
select person, device.id as device, min(device.trust) as weight
from (select account, unnest(devices) as device from events) left join owners using (account) group by all;
create table Device as
select (row_number() over () - 1 + (select count(*) from Person))::int as id, key
from (select distinct device as key from uses);
create table USED as
select person as src, id as dst, weight from uses join Device on device = key where person is not null;
create table Merchant as
select (row_number() over () + (select max(id) from Device))::int as id, key
from (select distinct merchant as key from payments);
create table PAID as
select person as src, Merchant.id as dst, amount as weight, category
from payments join owners using (account) join Merchant on payments.merchant = key left join codes using (mcc);
create table SHARES_DEVICE as
with shared as (from USED semi join (select dst from USED group by dst having count(*) between 2 and 20) using (dst))
select a.src as src, b.src as dst, count(*)::double as weight
from shared a join shared b on a.dst = b.dst and a.src < b.src group by all;
"""


def scipy_components(count, one, other):
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(one), bool), (one, other)), (count, count)), directed=False)[1]


def build(data, components=scipy_components):
    """Gives a database with a table for each type, and `rings` with each person's component."""
    db = duckdb.connect(config={"preserve_insertion_order": True})

    def labels(table, links):
        ends = db.sql(links).fetchnumpy().values()
        return pa.table({"label": components(len(db.table(table)), *ends)})

    for name in ("crm", "shop"):
        db.read_csv(str(data / f"{name}.csv"), dtype={"phone": "VARCHAR", "born": "DATE"}).create_view(name)
    read = db.read_parquet if any(data.glob("events/*.parquet")) else db.read_json
    read(str(data / "events/*")).create_view("events")
    _, *codes = openpyxl.load_workbook(data / "codes.xlsx")["mcc"].values
    db.register("codes", pa.Table.from_pylist([{"mcc": mcc, "category": category} for mcc, category in codes]))
    with sqlite.connect(str(data / "bank.sqlite")) as bank, bank.cursor() as cursor:
        cursor.execute("select account, merchant, mcc, amount from payments")
        db.register("payments", cursor.fetch_arrow_table())
    db.execute(ACCOUNTS)
    db.register("labels", labels("accounts", LINKS))
    db.execute(GRAPH)
    rings = labels("Person", "select src, dst from SHARES_DEVICE")
    db.register("rings", rings.append_column("id", pa.array(np.arange(len(rings)))))
    return db


if __name__ == "__main__":
    database, out = build(Path(sys.argv[1])), Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    database.execute("set preserve_insertion_order = false")
    for type in ("Person", "Device", "Merchant", "rings"):
        database.sql(f"from {type}").write_parquet(str(out / f"{type}.parquet"))
    for type in ("USED", "PAID", "SHARES_DEVICE"):
        edges = database.sql(f"select *, hash(src) % 2 * 4 + hash(dst) % 4 as part from {type}")
        edges.write_parquet(str(out / type), partition_by=["part"], overwrite=True)
