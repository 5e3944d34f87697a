"""Every job from S3 to S3 on the cluster, beside the same job on the embedded engine. The tests share their graphs."""

import random

import numpy as np
import pyarrow as pa
import pytest

import graphbuilder_ops as ops
from examples.widest_paths import WIDEST
from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.registry import ANALYSES, EXPORT_FORMATS
from tests.faults.scene import contents

KINDS = ["person", "place", "organisation", "thing"]
# `memory: 0` spreads even so small a graph over tasks, and few iterations keep the suite short.
SETTINGS = {
    "rank": {"iterations": 3},
    "components": {},
    "communities": {},
    "triangles": {},
    "cores": {},
    "links": {"top": 3},
    "paths": {"sources": "u0"},
    "svd": {"rank": 2, "tolerance": 0.01},
    "embed": {"dim": 4, "tolerance": 0.01},
    "propagate": {"edges": "LIKES", "tolerance": 0.3},
    "topics": {"topics": 2, "edges": "LIKES", "iterations": 2},
    "recommend": {"edges": "LIKES", "rank": 2, "iterations": 2},
    "train": {"label": "team", "features": ["person"], "epochs": 1},
    "predict": {},
    "report": {},
}


def upload(night):
    rng, users = random.Random(0), [f"u{number}" for number in range(40 + night)]
    tables = {
        "users": [
            ["key", "team", *KINDS],
            *([user, "ab"[index % 2], *np.eye(4)[index % 4]] for index, user in enumerate(users)),
        ],
        "knows": [["a", "b"], *((user, other) for user in users for other in rng.sample(users, 5) if other != user)],
        "likes": [["user", "item"], *((user, f"i{item}") for user in users for item in rng.sample(range(20), 4))],
    }
    for name, rows in tables.items():
        Location(f"s3://graphs/jobs/{name}/rows.csv").write("\n".join(",".join(map(str, row)) for row in rows).encode())
    return {
        "name": "jobs",
        "sources": {name: f"s3://graphs/jobs/{name}/" for name in tables},
        "vertices": {
            "User": {"from": "users", "key": "key", "properties": {"team": "string", **dict.fromkeys(KINDS, "double")}}
        },
        "edges": {
            "KNOWS": {"from": "knows", "source": {"type": "User", "key": "a"}, "target": {"type": "User", "key": "b"}},
            "LIKES": {
                "from": "likes",
                "source": {"type": "User", "key": "user"},
                "target": {"type": "Item", "key": "item"},
            },
        },
        "partition": {"parts": 2},
    }


@pytest.fixture(scope="module")
def both(stack):
    """Calls `job(graph, engine)` on the cluster and embedded, each with a graph of its own, and gives both outcomes."""
    with stack.spark_session() as spark:
        places = {"s3://graphs/jobs/cluster": spark, "s3://graphs/jobs/embedded": "embedded"}
        spec = upload(0)
        for root, engine in places.items():
            ops.build(spec, engine, out=root)
        yield lambda job: [job(root, engine) for root, engine in places.items()]


def require_same_result(both, name):
    ours, theirs = both(lambda root, _: ops.open_graph(root).result(name))
    assert ours.schema == theirs.schema
    assert len(ours) == len(theirs) > 0
    for own, other in zip(ours.columns, theirs.columns, strict=True):
        while pa.types.is_list(own.type) or pa.types.is_fixed_size_list(own.type):
            own, other = own.combine_chunks().flatten(), other.combine_chunks().flatten()
        expected = other.to_pylist()
        assert own.to_pylist() == (pytest.approx(expected, abs=1e-4) if pa.types.is_floating(own.type) else expected)


def require_same_graph(both):
    ours, theirs = both(lambda root, _: contents(ops.open_graph(root)))
    assert ours == theirs
    assert both(lambda root, _: verify(ops.open_graph(root))) == [[], []]


def test_build(both):
    require_same_graph(both)


@pytest.mark.parametrize("kind", sorted(ANALYSES.own, key=[*SETTINGS].index))  # a new analysis needs its settings
def test_an_analysis(both, kind):
    if kind == "report":
        assert all(Location(page).read() for page in both(lambda root, on: ops.report(root, f"{root}.html", on)))
        return
    both(lambda root, engine: getattr(ops, kind)(root, engine=engine, memory=0, **SETTINGS[kind]))
    require_same_result(both, kind)


def test_a_program_of_ones_own(both):
    both(lambda root, engine: ops.run_program(root, WIDEST, engine, name="widest", sources=["u0"], memory=0))
    require_same_result(both, "widest")


@pytest.mark.parametrize("format", EXPORT_FORMATS.own)
def test_an_export(both, format):
    def files(root, engine):
        ops.export(root, format, out := f"{root}-{format}", engine)
        return [file.uri.removeprefix(out) for file in Location(out).files()]

    ours, theirs = both(files)
    assert ours == theirs
    assert len(ours) > 1


def test_why(both):
    ours, theirs = both(lambda root, engine: repr(ops.why(root, "u1", engine=engine)).replace(root, ""))
    assert ours == theirs
    assert "users/rows.csv" in ours


def test_run_and_diff(both):
    spec = upload(1) | {"refresh": {"cores": {}}, "export": ["csv"], "retain": {"keep": 5}}
    before = both(lambda root, _: ops.open_graph(root).id)[0]
    assert both(lambda root, engine: ops.run(spec, engine, out=root).failures) == [[], []]
    require_same_graph(both)
    require_same_result(both, "cores")
    both(lambda root, engine: ops.diff(f"{root}@{before}", root, f"{root}-diff", engine))
    ours, theirs = both(lambda root, _: [file.uri.removeprefix(root) for file in Location(f"{root}-diff").files()])
    assert len(ours) == len(theirs) > 1


def test_load(both, stack):
    import ladybug

    def count(root, engine):
        ops.load(root, into := stack.folder / f"{Location(root).name}.lbug", engine)
        with ladybug.Database(str(into)) as database, ladybug.Connection(database) as connection:
            return connection.execute("MATCH (:User)-[e:LIKES]->() RETURN count(e)").get_all()[0][0]

    assert both(count) == both(lambda root, _: len(ops.open_graph(root).edges("LIKES")))


def test_partition_and_rollback(both):
    before = both(lambda root, _: ops.open_graph(root).id)[0]
    assert both(lambda root, engine: ops.partition(root, 3, engine).manifest.partition.parts) == [3, 3]
    require_same_graph(both)
    assert both(lambda root, engine: ops.rollback(root, before, engine).manifest.partition.parts) == [2, 2]
    require_same_graph(both)


def test_erase(both):
    both(lambda root, engine: ops.erase(root, "u7", engine=engine))
    require_same_graph(both)
    assert both(lambda root, _: "u7" in ops.open_graph(root).vertices()["key"].to_pylist()) == [False, False]


def test_verify_repair_and_gc(both):
    def mended(root, engine):
        graph = ops.open_graph(root)
        (graph.folder / graph.manifest.edge_types["KNOWS"].files[0].path).delete()
        assert "is missing" in verify(graph, engine)[0]
        ops.repair(root, engine)
        ops.gc(root, keep=1, grace_hours=0)
        return verify(ops.open_graph(root), engine)

    assert both(mended) == [[], []]
    require_same_graph(both)
