"""The usual way into Neo4j: a bulk import, and then a delta each night. `--edges N` sets the size."""

import json
import os
import sys
import time
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuilder_ops import build, export, open_graph
from tests.handoff.neo4j_server import PASSWORD, Neo4jHome
from tests.plugins.support import add_spec
from tests.production.client import Airflow
from tests.servers import eventually, running
from tests.support import ROOT, free_port, wait_for_port, write

LABELS = [["Member"], ["Member"], ["Customer", "Member"], ["Customer"]]  # for the import and each night
PATIENCE = 3600
UNHURRIED = {  # Neo4j may leave Airflow little of the processor
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "300",
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "600",
    "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "600",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
}


def fingerprint(ask):
    """Each row's values go into a sum, for each kind of row and for 1,000 groups of uids."""
    names = "[name IN keys(it) WHERE NOT name STARTS WITH '_']"
    nodes = f"MATCH (it:Person) WITH labels(it) + {names} AS kind, it.uid AS uid, toInteger(it.key) * 101 + it.score"
    rels = f"MATCH (a)-[it]->(b) WITH {names} + type(it) AS kind, a.uid AS uid, b.uid * 101 + toInteger(it.weight * 4)"
    mixed = "AS value WITH kind, uid, (uid * 1000000007 + value) % 2147483647 AS mixed"
    sums = "RETURN kind, uid % 1000, count(*), sum(mixed * mixed % 2147483647)"
    counts, totals = Counter(), Counter()
    for kind, group, count, total in [*ask(f"{nodes} {mixed} {sums}"), *ask(f"{rels} {mixed} {sums}")]:
        counts[name := " ".join(sorted(kind))] += count
        totals[name, group] += total
    return counts, totals


def nights(folder, edges):
    """Writes the input of the import, and then of each night. Half a percent of each table changes."""
    rng, people = np.random.default_rng(0), edges // 10

    def links(rows, most):  # with hubs, and with equal edges
        src, dst = ((most * rng.random(rows) ** 2).astype(np.int64) for _ in range(2))
        src[: rows // 50], dst[: rows // 50] = src[-(rows // 50) :], dst[-(rows // 50) :]
        return pa.table({"src": src, "dst": dst, "stars": rng.integers(1, 21, rows) / 4})

    scores, tables = rng.integers(100, size=2 * people), {"knows": edges - edges // 10, "rated": edges // 10}
    tables = {name: links(rows, people) for name, rows in tables.items()}
    folder.mkdir(parents=True)
    for night in range(1, 5):
        present = np.arange(people + night * people // 200)
        present = present[(present < people // 2) | (present % 200 != night)]
        pq.write_table(pa.table({"id": present, "score": scores[present]}), folder / "people.parquet")
        for name, table in tables.items():
            pq.write_table(table, folder / f"{name}.parquet")
            kept = table.filter(rng.random(len(table)) > 0.005)
            tables[name] = pa.concat_tables([kept, links(max(50, len(table) // 200), len(present))])
        scores[rng.integers(people, size=people // 200)] += 1
        yield night


def spec(out, labels):
    ends = {"source": {"type": "Person", "key": "src"}, "target": {"type": "Person", "key": "dst"}, "dangling": "drop"}
    return {
        "name": "people",
        "out": str(out),
        "airflow": {"tasks": "one", "retries": 0},
        "sources": {name: f"in/{name}.parquet" for name in ("people", "knows", "rated")},
        "vertices": {"Person": {"from": "people", "key": "id", "properties": ["score"], "labels": labels}},
        "edges": {"KNOWS": {"from": "knows", **ends}, "RATED": {"from": "rated", "weight": "stars", **ends}},
        "partition": {"method": "grid"},
        "load": [{"connection": "people"}],
    }


def imported(graph, folder):
    (home := Neo4jHome(folder / "neo4j")).bulk_import(export(graph, "neo4j", folder / "export"))
    return home


@pytest.mark.timeout(2 * PATIENCE)
def test_an_import_and_three_nights_of_deltas_equal_a_fresh_import(tmp_path, request):
    dags, graph, port = tmp_path / "dags", tmp_path / "graph", free_port()
    write(dags, {"graphbuilder_dags.py": (ROOT / "dags/graphbuilder_dags.py").read_text()})
    next(inputs := nights(dags / "specs/in", request.config.getoption("edges")))
    add_spec(dags, spec(graph, LABELS[0]))
    home = imported(first := build(dags / "specs/people.yaml"), tmp_path / "first")
    print(f"imported {first.manifest.statistics.edges:,} edges", flush=True)
    connection = {"conn_type": "neo4j", "host": "127.0.0.1", "port": home.port, "login": "neo4j", "password": PASSWORD}
    command = [sys.executable, ROOT / "docker/local_airflow.py", "--dags", dags, "--port", port]
    command += ["--home", tmp_path / "airflow"]
    with home.started() as ask:
        with running(command, env=os.environ | UNHURRIED | {"AIRFLOW_CONN_PEOPLE": json.dumps(connection)}) as process:
            wait_for_port(port, process, PATIENCE)
            (airflow := Airflow(port, tmp_path / "airflow")).wait_for_dag("people_load")

            airflow.timeout = 600

            def ended(dag, count):
                time.sleep(3)
                runs = airflow.ask(f"/dags/{dag}/dagRuns?order_by=id")["dag_runs"]
                return len(runs) == count and runs[-1]["end_date"] and runs[-1]

            for night in inputs:
                add_spec(dags, spec(graph, LABELS[night - 1]))
                airflow.trigger("people")
                assert eventually(lambda: ended("people", night - 1), PATIENCE)["state"] == "success"  # noqa: B023
                run = eventually(lambda: ended("people_load", night - 1), PATIENCE)  # noqa: B023
                assert (run["run_type"], run["state"]) == ("asset_triggered", "success")
                assert ask("MATCH (it:GraphBuilderLoad) RETURN it.snapshot") == [[night]]
                print(f"the load of snapshot {night} took {run['duration']:.0f} s", flush=True)
        [[untouched, rows]] = ask("MATCH ()-[it]->() RETURN count(CASE it._snapshot WHEN 1 THEN 1 END), count(*)")
        assert 0.9 * rows < untouched < rows  # so no load was whole
        by_deltas = fingerprint(ask)
    with imported(last := open_graph(graph), tmp_path / "last").started() as ask:
        assert by_deltas == fingerprint(ask)
    kinds = last.manifest.vertex_types | last.manifest.edge_types
    names = {"Customer Person key score uid": "Person", "KNOWS weight": "KNOWS", "RATED weight": "RATED"}
    assert by_deltas[0] == {name: kinds[type].count for name, type in names.items()}
