"""Made-up data for graph.yaml, and its true answer in truth/: which accounts are one person, and who is in a ring.

usage: python make_data.py FOLDER [--people N] [--night N]

A person has up to three accounts, and each shares an email, a phone, or a name and a birthday with the next. Five
people make a ring, in which each shares a device with the next. Couples share a tablet, and anyone may use a kiosk.
Run it for night 0, 1, 2, ... in turn: accounts open and close, so people merge, split and vanish.
"""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import xlsxwriter

CATEGORIES = {4111: "transport", 5411: "groceries", 5812: "restaurants", 7995: "betting"}
EVENT_FORMATS = {"jsonl": "json", "parquet": "parquet"}

# An account's `links` name what it shares with the one before and the one after: 0 email, 1 phone, 2 name and birthday.
ACCOUNTS = """
CREATE MACRO pick(n, what, choices) AS (hash(n * 16 + what) % choices::UBIGINT)::BIGINT;
CREATE MACRO accounts_of(person) AS 1 + pick(person, 0, 3);
CREATE MACRO account_id(person, place) AS
    (CASE WHEN (person + place) % 2 = 0 THEN 'C' ELSE 'S' END) || (3 * person + place);
CREATE MACRO any_account(n) AS account_id(pick(n, 1, {people}), pick(n, 2, accounts_of(pick(n, 1, {people}))));
CREATE TABLE accounts AS
SELECT person, place, 3 * person + place AS n, account_id(person, place) AS id, person < {ring_people} AS in_ring,
       [CASE WHEN place > 0 THEN (person + place - 1) % 3 END,
        CASE WHEN place + 1 < accounts_of(person) THEN (person + place) % 3 END] AS links
FROM range({people}) people(person), range(3) places(place)
WHERE place < accounts_of(person)
  AND ((person < {ring_people} AND place = 0) OR pick(3 * person + place, 3, 100) NOT BETWEEN {night} + 1 AND 7
       AND pick(3 * person + place, 4, 100) NOT BETWEEN 1 AND {night});
CREATE VIEW customers AS
SELECT id, CASE WHEN list_contains(links, 2) OR id[1] = 'C' THEN 'Person ' ELSE 'P. ' END || person AS name,
       CASE WHEN list_contains(links, 2) THEN DATE '1950-01-01' + pick(person, 5, 20000)::INT END AS born,
       CASE WHEN list_contains(links, 0) THEN 'person' || person
            WHEN pick(n, 6, 10) = 0 THEN 'noreply' ELSE 'own' || n END || '@example.org' AS email,
       CASE WHEN list_contains(links, 1) THEN '+1555' || person WHEN pick(n, 7, 2) = 0 THEN '+1556' || n END AS phone,
       DATE '2024-01-01' + (pick(person, 8, 300) + place)::INT AS seen
FROM accounts ORDER BY pick(n, 9, 1000000007);
"""
EVENTS = """
SELECT account, TIMESTAMP '2025-01-01' + INTERVAL (pick(n, 10, 86400) + 86400 * {night}) SECOND AS time,
       [{{id: 'phone-' || account, trust: pick(n, 11, 101) / 100}}]
       || CASE WHEN pick(n, 12, 15) = 0 THEN [{{id: 'kiosk-' || pick(n, 13, 2 + {people} // 2000), trust: 0.1}}]
               ELSE [] END AS devices
FROM (SELECT n, any_account(n) AS account FROM range({first}, {first} + {count}) events(n))
"""
PLANTED = """
UNION ALL
SELECT account_id(person, 0), TIMESTAMP '2025-01-01',
       CASE WHEN person >= {ring_people} THEN [{{id: 'tablet-' || person // 2, trust: 0.9}}]
            ELSE [{{id: 'burner-' || person, trust: 0.2}},
                  {{id: 'burner-' || (person - person % 5 + (person + 1) % 5), trust: 0.2}}] END
FROM range({people} // 2) people(person)
"""
PAYMENTS = """
SELECT any_account(n), 'shop-' || pick(n, 14, 5000), [4111, 5411, 5812, 7995, 9999][1 + pick(n, 14, 5000) % 5],
       pick(n, 15, 20000) / 100
FROM range(1000000000, 1000000000 + {people} + {night} * ({people} // 100)) payments(n)
"""
# Accounts are one person as long as none between them is missing.
TRUE_PEOPLE = """
SELECT id AS account, min(id) OVER (PARTITION BY person, run) AS person,
       CASE WHEN in_ring AND run = -1 THEN accounts.person // 5 END AS ring
FROM (SELECT *, place - row_number() OVER (PARTITION BY person ORDER BY place) AS run FROM accounts) accounts
"""


def make_data(folder: Path, people: int = 2000, night: int = 0, events: str = "jsonl") -> None:
    """About ten rows for each person."""
    for name in ("events", "truth"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    sizes = {"people": people, "night": night, "ring_people": people // 500 * 10}
    count = people // 20 if night else people * 13 // 2
    logins = (EVENTS + PLANTED * (not night)).format(first=night * people * 7, count=count, **sizes)
    with duckdb.connect() as db:
        db.execute(ACCOUNTS.format(**sizes))
        db.sql("FROM customers WHERE id[1] = 'C'").write_csv(str(folder / "crm.csv"))
        shop = "SELECT id, name, born, upper(email) AS mail, phone, seen FROM customers WHERE id[1] = 'S'"
        db.sql(shop).write_csv(str(folder / "shop.csv"))
        file = str(folder / "events" / f"night-{night}.{events}")
        db.execute(f"COPY ({logins}) TO ? (FORMAT {EVENT_FORMATS[events]})", [file])
        db.sql(TRUE_PEOPLE).write_csv(str(folder / "truth" / "people.csv"))
        _write_payments(folder / "bank.sqlite", db.sql(PAYMENTS.format(**sizes)).fetchall())
    with xlsxwriter.Workbook(folder / "codes.xlsx") as workbook:
        workbook.add_worksheet("about").write(0, 0, "Merchant category codes are on the next sheet.")
        sheet = workbook.add_worksheet("mcc")
        for row, cells in enumerate([("mcc", "category"), *CATEGORIES.items()]):
            sheet.write_row(row, 0, cells)


def _write_payments(file: Path, rows: list[tuple]) -> None:
    file.unlink(missing_ok=True)
    with closing(sqlite3.connect(file)) as bank, bank:
        bank.execute("CREATE TABLE payments (account TEXT, merchant TEXT, mcc INTEGER, amount REAL)")
        bank.executemany("INSERT INTO payments VALUES (?, ?, ?, ?)", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=2000)
    parser.add_argument("--night", type=int, default=0)
    parser.add_argument("--events", choices=EVENT_FORMATS, default="jsonl")
    make_data(**vars(parser.parse_args()))
