"""A build that takes over earlier work gives what a fresh build gives."""

import json
import random
import shutil
from collections import Counter
from datetime import date, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.building import pipeline, stage_cache
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.sources import headers
from graphbuilder_ops.sources.reading import Reader
from graphbuilder_ops.stages.partition import sticky, sticky_placing
from graphbuilder_ops.stages.serialize.stage import serialize
from tests.support import TINY_TASKS, build, edges, fails, vertices, write

LENIENT = {"gates.max_loss": 1, "gates.max_rejected": 1000, "gates.max_created": 1, "partition.method": "grid"}
_fresh = count()


def content(graph):
    stages = {name: (it.rows_in, it.rows_out, +it.rejected, +it.dropped) for name, it in graph.manifest.stages.items()}
    return {
        "vertices": graph.vertices().drop_columns("uid").to_pylist(),
        "edges": sorted(map(repr, graph.edges().drop_columns("partition").to_pylist())),
        "rejected": sorted(map(repr, graph.rejected().to_pylist())),
        "stages": stages,
    }


def as_fresh(folder, spec, overrides=(), **options):
    """Build on the last snapshot, and check that against a build from nothing."""
    overrides = LENIENT | dict(overrides)
    graph = build(folder, spec, overrides=overrides, **options)
    fresh = build(folder, spec, overrides=overrides, out=folder / f"fresh{next(_fresh)}", **options)
    assert content(graph) == content(fresh)
    return graph


@pytest.fixture
def opened(monkeypatch):
    """The names of the inputs that builds into folder/graph read."""
    names, rows = [], Reader.rows

    def spy(self, share, tally):
        if share.input.counted and "/graph/" in self.scratch.folder.uri:
            own = (
                [share.input.names[it] for it in share.part.where] if len(share.input.names) > 1 else share.input.names
            )
            names.extend(name.rpartition("/")[2] for name in own)
        return rows(self, share, tally)

    monkeypatch.setattr(Reader, "rows", spy)
    return names


TABLES = """
sources:
  people: {path: people, where: "name <> 'n0'"}
  calls: calls
  likes: likes
vertices:
  Person: {from: people, key: id, properties: [name, tag], merge: {latest: at, collect: [tag]}}
  Place: {from: likes, key: place}
edges:
  CALLED:
    from: calls
    source: {type: Person, key: a}
    target: {type: Person, key: b}
    weight: minutes
    properties: [note]
    merge: {collect: [note]}
  KNOWS: {from: calls, source: {type: Person, key: a}, target: {type: Person, key: b}, dangling: drop}
  LIKES: {from: likes, source: {type: Fan, key: who}, target: {type: [Person, Place], key: what}, dangling: drop}
tabulate: [{function: tfidf, edges: LIKES}]
"""
_times = count()


def table(rng, kind):
    def person():
        return f"p{rng.randrange(40)}" if rng.random() > 0.03 else ""

    rows = range(rng.randrange(12))
    if kind == "people":
        return "id,name,tag,at\n" + "".join(f"{person()},n{rng.randrange(9)},t{n},{next(_times)}\n" for n in rows)
    if kind == "calls":
        minutes = [0.1, 0.7, 3, 1e9, "bad"]
        return "a,b,minutes,note\n" + "".join(f"{person()},{person()},{rng.choice(minutes)},{n}\n" for n in rows)
    liked = (rng.choice([person(), f"x{rng.randrange(9)}"]) for _ in rows)
    return "who,what,place\n" + "".join(f"f{rng.randrange(9)},{it},x{rng.randrange(9)}\n" for it in liked)


def stir(rng, folder, kinds, make, suffix):
    """Add, change or remove some files. Gives the names of those that are new or changed."""
    written = set()
    for _ in range(rng.randrange(1, 3)):
        kind = rng.choice(kinds)
        file = folder / kind / f"{kind}{rng.randrange(6)}.{suffix}"
        if file.exists() and rng.random() < 0.5 and len(list(file.parent.iterdir())) > 1:
            file.unlink()
            written.discard(file.name)
        else:
            file.write_text(make(rng, kind))
            written.add(file.name)
    return written


@pytest.mark.parametrize(("seed", "overrides"), [(0, {}), (1, {}), (2, {"tasks.size": 2048})])
def test_tables_after_any_changes_to_their_files(tmp_path, opened, seed, overrides):
    rng, kinds = random.Random(seed), ["people", "calls", "likes"]
    write(tmp_path, {f"{kind}/{kind}{n}.csv": table(rng, kind) for kind in kinds for n in (2, 4)})
    build(tmp_path, TABLES, overrides=LENIENT | overrides)
    for _ in range(8):
        opened.clear()
        written = stir(rng, tmp_path, kinds, table, "csv")
        graph = as_fresh(tmp_path, TABLES, overrides)
        assert set(opened) == written
    assert verify(graph) == []
    [record] = (tmp_path / "graph/_work").glob("*/done.json")
    kept = stage_cache.Draft.model_validate_json(record.read_bytes()).files()
    assert {it for it in Location(str(tmp_path / "graph/_work")).files() if it.name.endswith(".arrow")} == kept


GROWING = """
sources: {people: people, calls: calls, likes: likes}
vertices: {Person: {from: people, key: id}}
edges:
  CALLED: {from: calls, source: {type: Person, key: a}, target: {type: Person, key: b}, weight: w, properties: [note]}
  KNOWS: {from: likes, source: {type: Fan, key: a}, target: {type: Person, key: b}, direction: undirected}
transform: {dangling: create}
partition: {parts: 3}
incremental: {max_turnover: 100%, max_drift: 100%}
"""


@pytest.mark.parametrize("overrides", [{}, {"tasks.size": 16384}])
def test_added_files_are_merged_into_the_last_snapshot(tmp_path, monkeypatch, overrides):
    rng, inherited = random.Random(0), []

    def add(kind, number, rows):
        ends = [(rng.randrange(30 + 9 * number), rng.randrange(30)) for _ in range(rows)]
        lines = "".join(f"p{a},p{a},p{b},{rng.random()},{next(_times):09}\n" for a, b in ends)
        write(tmp_path, {f"{kind}/{number}.csv": f"id,a,b,w,note\n{lines}"})

    def spy(context, spec, draft, *rest):
        inherited.append(draft.growth is not None)
        return serialize(context, spec, draft, *rest)

    def placed(graph):
        uids, rows = graph.vertices()["uid"].to_pylist(), graph.edges().to_pylist()
        return Counter((uids[row["src"]], uids[row["dst"]], row["note"], row["partition"]) for row in rows)

    monkeypatch.setattr(pipeline, "serialize", spy)
    for kind in ("people", "calls", "likes"):
        add(kind, 0, 300)
    graph = build(tmp_path, GROWING, overrides=LENIENT | overrides)
    for number, kind in enumerate(["likes", "calls", "calls"], 1):
        add(kind, number, 20)
        inherited.clear()
        before, graph = graph, as_fresh(tmp_path, GROWING, overrides)
        assert inherited == [True, False]
        assert placed(before) <= placed(graph)
        uids = [{(row["type"], row["key"], row["uid"]) for row in it.vertices().to_pylist()} for it in (before, graph)]
        assert uids[0] < uids[1]
    assert verify(graph) == []
    calls = graph.edges("CALLED").select(["partition", "src", "dst", "note"])
    assert calls.equals(calls.sort_by([(name, "ascending") for name in calls.column_names]))
    matched = build(tmp_path, GROWING, overrides=LENIENT | overrides | {"incremental.extract": False})
    files = [[file.sha256 for file in it.manifest.edge_types["KNOWS"].files] for it in (graph, matched)]
    assert files[0] == files[1]
    add("calls", 4, 20)
    next(Path(matched.folder.path).glob("edges/*/*/*.parquet")).write_bytes(b"damaged")
    as_fresh(tmp_path, GROWING, overrides)


def test_long_keys_do_not_keep_added_files_from_being_merged(tmp_path, monkeypatch):
    def rows(count):
        return "src,dst\n" + "".join(f"{rng.randrange(50):0200},{rng.randrange(50):0200}\n" for _ in range(count))

    rng, overrides = random.Random(0), LENIENT | {"tasks.size": 65536, "incremental.max_drift": "100%"}
    first = build(tmp_path, EDGES, {"in/1.csv": rows(4000)}, overrides=overrides)
    monkeypatch.delattr("graphbuilder_ops.stages.partition.sticky._match_edges")
    second = build(tmp_path, EDGES, {"in/2.csv": rows(40)}, overrides=overrides)
    assert second.manifest.stages["partition"].notes.edges_that_kept_their_partition == 4000
    assert len(second.manifest.vertex_files()) == len(first.manifest.vertex_files())


def dump(rng, _kind):
    def page(title):
        links = " ".join(f"[[P{rng.randrange(25)}]] word{'abcdefg'[rng.randrange(7)]} 12" for _ in range(4))
        target = f"P{rng.randrange(25)}"
        redirect, text = (
            (f'<redirect title="{target}"/>', f"#REDIRECT [[{target}]]") if rng.random() < 0.3 else ("", links)
        )
        return (
            f"<page><title>{title}</title><ns>0</ns><id>{next(_times) + 1}</id>{redirect}"
            f"<revision><text>{text}</text></revision></page>\n"
        )

    return "<mediawiki>\n" + "".join(page(f"P{n}") for n in rng.sample(range(25), 5)) + "</mediawiki>\n"


def text(rng, _kind):
    return " ".join(rng.choices(["ash", "birch", "cedar", "elm", "fir", "oak", "the", "7"], k=rng.randrange(9)))


def web_page(rng, _kind):
    return "<html><body>" + "".join(f'<a href="in{rng.randrange(7)}.html">x</a>' for _ in range(3))


@pytest.mark.parametrize(
    ("kind", "make", "suffix", "settings"),
    [
        ("wiki-links", dump, "xml", {}),
        ("wiki-words", dump, "xml", {"min_documents": 2}),
        ("doc-words", text, "txt", {"stop_words": ["the"], "max_documents": "90%"}),
        ("web-links", web_page, "html", {}),
    ],
)
def test_documents_with_redirects_limits_and_tfidf(tmp_path, opened, kind, make, suffix, settings):
    rng, spec = random.Random(3), {"as": kind, "sources": {"input": {"path": "in", **settings}}}
    write(tmp_path, {f"in/in{n}.{suffix}": make(rng, "") for n in (1, 3, 4, 7, 8)})
    build(tmp_path, spec, overrides=LENIENT)
    for _ in range(5):
        opened.clear()
        written = stir(rng, tmp_path, ["in"], make, suffix)
        as_fresh(tmp_path, spec)
        assert set(opened) == written


def test_a_new_index_page_changes_where_old_links_lead(tmp_path):
    spec = {"as": "web-links", "sources": {"input": "site"}}
    build(tmp_path, spec, {"site/a.html": '<a href="sub/">x</a>', "site/sub/b.html": "<p>"})
    write(tmp_path, {"site/sub/index.html": "<p>"})
    assert edges(as_fresh(tmp_path, spec)) == [("/a.html", "/sub/index.html")]


def test_a_new_file_that_widens_a_column_has_the_old_ones_read_again(tmp_path, opened):
    def lines(value, rows=1):
        return "".join(json.dumps({"id": f"{value}-{n}", "size": value, "pad": "x" * 999}) + "\n" for n in range(rows))

    spec = {"sources": {"v": "v"}, "vertices": {"V": {"from": "v", "key": "id", "properties": "all"}}}
    build(tmp_path, spec, {"v/a.jsonl": lines(1, 300) + '{"id": "late", "extra": 1}\n'}, overrides=LENIENT)
    for name, value, read in [("b.jsonl", 2, ["b.jsonl"]), ("c.jsonl", 2.5, ["a.jsonl", "b.jsonl", "c.jsonl"])]:
        opened.clear()
        write(tmp_path, {f"v/{name}": lines(value)})
        assert vertices(as_fresh(tmp_path, spec))["late"] == {"extra": 1}
        assert sorted(set(opened)) == read


EDGES = {"as": "edges", "sources": {"input": "in"}}


def test_the_same_content_written_again_makes_no_snapshot(tmp_path):
    files = {"in/a.csv": "src,dst\n1,2\n2,3\n", "in/b.csv": "src,dst\n3,4\n"}
    assert [build(tmp_path, EDGES, files).id for _ in range(3)] == [1, 1, 1]


def test_a_damaged_snapshot_is_built_again_and_lost_work_is_done_again(tmp_path):
    build(tmp_path, EDGES, {"in/a.csv": "src,dst\n1,2\n2,3\n"})
    next((tmp_path / "graph/snapshots").glob("*/edges/*/*/*.parquet")).unlink()
    assert (build(tmp_path, EDGES).id, verify(build(tmp_path, EDGES))) == (2, [])
    next((tmp_path / "graph/_work").glob("*/*/*.arrow")).unlink()
    assert len(edges(build(tmp_path, EDGES, {"in/b.csv": "src,dst\n3,4\n"}))) == 3
    shutil.rmtree(tmp_path / "graph/_work")
    assert len(edges(build(tmp_path, EDGES, {"in/c.csv": "src,dst\n4,5\n"}))) == 4


def test_old_bad_rows_count_against_the_gate_when_good_files_go(tmp_path):
    files = {"in/bad.csv": "src,dst\n1,2\n3\n", "in/good.csv": "src,dst\n" + "5,6\n" * 30}
    build(tmp_path, EDGES, files, overrides={"gates.max_rejected": "10%"})
    (tmp_path / "in/good.csv").unlink()
    with fails("bad.csv:3", "max_rejected"):
        build(tmp_path, EDGES, overrides={"gates.max_rejected": "10%"})


def test_nights_of_small_files_do_not_pile_up_as_blocks(tmp_path):
    for night in range(20):
        graph = build(tmp_path, EDGES, {f"in/{night:02}.csv": f"src,dst\n{night},{night + 1}\n"}, overrides=LENIENT)
    [record] = (tmp_path / "graph/_work").glob("*/done.json")
    assert (len(edges(graph)), len(json.loads(record.read_text())["edges"]) < 16) == (20, True)


def communities(rng, rows):
    group = rng.integers(40, size=rows) * 50
    pairs = zip(group + rng.integers(50, size=rows), group + rng.integers(50, size=rows), strict=True)
    return "src,dst\n" + "".join(f"{a},{b}\n" for a, b in pairs)


def share_kept(before, after):
    return (Counter(edges(before, "partition")) & Counter(edges(after, "partition"))).total() / after.edges().num_rows


@pytest.mark.parametrize("overrides", [{}, {"tasks.size": 1 << 16, "partition.parts": 70}])
def test_edges_keep_their_partitions_as_files_come_and_go(tmp_path, overrides):
    rng = np.random.default_rng(0)
    graph = build(tmp_path, EDGES, {f"in/{n}.csv": communities(rng, 500) for n in range(40)}, overrides=overrides)
    for night, action in enumerate(["add", "remove", "add", "remove", "remove"]):
        if action == "add":
            write(tmp_path, {f"in/new{night}.csv": communities(rng, 200)})
        else:
            (tmp_path / f"in/{night}.csv").unlink()
        before, graph = graph, build(tmp_path, EDGES, overrides=overrides)
        assert share_kept(before, graph) > 0.95
        assert graph.manifest.partition.balance <= 1.05
    fresh = build(tmp_path, EDGES, overrides=overrides, out=tmp_path / "fresh")
    assert graph.manifest.partition.replication_factor < 1.05 * fresh.manifest.partition.replication_factor
    assert (edges(graph), verify(graph)) == (edges(fresh), [])


@pytest.mark.parametrize("parts", [6, 70])
@pytest.mark.parametrize("goes", [False, True])
def test_new_edges_beyond_one_task_are_placed_by_several_loaders(tmp_path, monkeypatch, engine, parts, goes):
    rng, held, place = np.random.default_rng(0), [], sticky.place_loose
    overrides = {"partition.parts": parts, "partition.max_task_vertices": 400, "incremental.max_drift": 0.5}
    files = {f"in/{n}.csv": communities(rng, rows) for n, rows in enumerate([20_000, 300])}
    before = build(tmp_path, EDGES, files, overrides=overrides)
    shutil.copytree(tmp_path, other := tmp_path / "other")
    monkeypatch.setattr(sticky, "place_loose", lambda *given: held.append(place(*given)) or held[-1])
    loaded, rooms = [], sticky_placing._rooms
    monkeypatch.setattr(sticky_placing, "_rooms", lambda free, sizes: loaded.extend(sizes) or rooms(free, sizes))
    new = communities(rng, 1500) + "".join(f"new{n // 3},{n}\n" for n in range(600))
    new += "".join(f"hub{n % 2},{n // 2 % 8}\n" for n in range(960))  # both ends have many new edges
    for folder in (tmp_path, other) if goes else ():
        (folder / "in/1.csv").unlink()
    graph = build(tmp_path, EDGES, {"in/new.csv": new}, overrides=overrides, engine=engine)
    (_, factor), cut = held[0], graph.manifest.partition
    assert graph.manifest.stages["partition"].notes.cut_anew is None
    assert share_kept(before, graph) > 0.85
    assert max(loaded) < 400 < sum(loaded) / 4
    assert cut.balance <= 1.05
    assert factor == pytest.approx(cut.replication_factor, rel=0.02 * goes + 1e-9)
    second = build(other, EDGES, {"in/new.csv": new}, overrides=overrides | {"tasks.size": 1 << 16})
    assert edges(graph, "partition") == edges(second, "partition")


def test_old_ids_that_a_worker_cannot_hold_are_matched_in_ranges(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    before = build(tmp_path, EDGES, {"in/a.csv": communities(rng, 5000)})
    monkeypatch.setattr("graphbuilder_ops.stages.compress.growth.MOST_CODES_BYTES", 1000)
    monkeypatch.setattr("graphbuilder_ops.stages.compress.growth._joined", None)
    assert share_kept(before, build(tmp_path, EDGES, {"in/b.csv": communities(rng, 50)})) > 0.98


def test_past_its_limits_the_graph_is_cut_anew(tmp_path):
    def reason(files=None, overrides=()):
        return build(tmp_path, EDGES, files, overrides=overrides).manifest.stages["partition"].notes.cut_anew

    rng = np.random.default_rng(1)
    reason({"in/a.csv": communities(rng, 10_000)})
    noise = "src,dst\n" + "".join(f"{a},{b}\n" for a, b in rng.integers(2000, size=(1000, 2)))
    assert "replication factor" in reason({"in/b.csv": noise})
    assert "30% of the edges" in reason({"in/c.csv": communities(rng, 5000)})
    assert "settings" in reason(overrides={"partition.parts": 3})


def test_spark_takes_over_what_the_embedded_engine_left_on_s3(tmp_path, spark_engine, bucket):
    rng = np.random.default_rng(2)
    files = {f"in/{n}.csv": communities(rng, 1000) for n in range(10)}
    before = build(tmp_path, EDGES, files, out=f"{bucket}/graph")
    (tmp_path / "in/3.csv").unlink()
    graph = build(tmp_path, EDGES, {"in/00.csv": communities(rng, 100)}, spark_engine, out=f"{bucket}/graph")
    assert (graph.manifest.stages["extract"].notes.reused_files, share_kept(before, graph) > 0.9) == (9, True)
    assert edges(graph) == edges(build(tmp_path, EDGES))


WINDOW = """
window: {column: day, days: 3}
sources: {people: people.csv, calls: calls}
vertices:
  Person: {from: people, key: id, properties: [day]}
edges:
  CALLED: {from: calls, source: {type: Person, key: a}, target: {type: Line, key: b}}
"""


def test_a_window_moves_with_the_date_and_reads_only_the_files_that_it_crosses(tmp_path, opened):
    days = [date(2025, 3, 1) + timedelta(n) for n in (0, 1, 2, 3, 9)]
    files = {f"calls/{day}.csv": f"a,b,day\np,{day},{day}\n,,\n" for day in days}
    first = build(tmp_path, WINDOW, files | {"people.csv": "id,day\np,1999-01-01\n"}, as_of="2025-03-03T06:00")
    assert [key for _, key in edges(first)] == ["2025-03-01", "2025-03-02", "2025-03-03"]
    assert vertices(first, "Person") == {"p": {"day": "1999-01-01"}}
    assert first.manifest.stages["extract"].dropped == {"after the window": 2, "empty row": 5}
    opened.clear()
    assert (build(tmp_path, WINDOW, as_of="2025-03-03T23:00").id, opened) == (first.id, [])
    moved = as_fresh(tmp_path, WINDOW, as_of="2025-03-04")
    assert sorted(opened) == ["2025-03-01.csv", "2025-03-04.csv"]
    assert sorted(vertices(moved, "Line")) == ["2025-03-02", "2025-03-03", "2025-03-04"]
    assert [key for _, key in edges(as_fresh(tmp_path, WINDOW, as_of="2025-03-01"))] == ["2025-03-01"]


@pytest.mark.parametrize(
    ("row", "window", "message"),
    [
        ("1,2,1740787200", {"column": "at"}, ["e.csv:2", "1740787200", "epoch_seconds"]),
        ("1,2,", {"column": "at"}, ["e.csv:2", "no time"]),
        ("1,2,2025-03-01", {"column": "att"}, ["window.column", "'at'"]),
        ("1,2,2025-03-01", {"column": "at", "sources": "imput"}, ["window.sources", "'input'"]),
    ],
)
def test_a_window_that_cannot_tell_the_time(tmp_path, row, window, message):
    spec = {"as": "edges", "sources": {"input": "e.csv"}, "window": window | {"days": 7}}
    with fails(*message):
        build(tmp_path, spec, {"e.csv": f"src,dst,at\n{row}\n"})


FEED = """
sources:
  feed: {path: feed, changes: {key: id, order: lsn, operation: op}, where: "b <> 'hidden'"}
edges:
  E: {from: feed, source: {type: V, key: a}, target: {type: V, key: b}, properties: {id: long}}
"""


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
def test_a_change_feed_equals_the_table_that_it_describes(tmp_path, opened, overrides):
    rng, files = random.Random(5), {}
    positions = iter(rng.sample(range(2**60, 2**60 + 999), 999))  # out of order, and too close for a double
    for night in range(6):
        opened.clear()
        rows = [(next(positions), rng.randrange(15), rng.choice("iuuD")) for _ in range(12)]
        ends = [
            ("", "") if op == "D" else (f"v{rng.randrange(9)}", rng.choice(["hidden", "x", "y"])) for *_, op in rows
        ]
        files[name := f"{rng.randrange(1000)}.csv"] = [(*row, *end) for row, end in zip(rows, ends, strict=True)]
        write(
            tmp_path, {f"feed/{name}": "lsn,id,op,a,b\n" + "".join(",".join(map(str, it)) + "\n" for it in files[name])}
        )
        if night == 4:
            (tmp_path / "feed" / (gone := next(iter(files)))).unlink()
            del files[gone]
        graph = as_fresh(tmp_path, FEED, overrides)
        last = {id: (op, a, b) for _, id, op, a, b in sorted(row for rows in files.values() for row in rows)}
        expected = [(a, b, id) for id, (op, a, b) in last.items() if op != "D" and b != "hidden"]
        assert (edges(graph, "id"), set(opened)) == (sorted(expected, key=repr), set(files) if night == 4 else {name})
        report = graph.manifest.stages["extract"]
        assert report.rows_in == 12 * len(files) == len(expected) + report.dropped.total()


def test_a_feed_in_debeziums_shape_and_one_with_a_flag(tmp_path):
    events = [
        {"op": "c", "ts": 1, "after": {"id": 1, "name": "Ash"}},
        {"op": "c", "ts": 1, "after": {"id": 2, "name": "Birch"}},
        {"op": "u", "ts": 1, "after": {"id": 1, "name": None}},
        {"op": "d", "ts": 2, "before": {"id": 2}},
    ]
    source = {
        "path": "v.jsonl",
        "select": {"id": 'coalesce("after.id", "before.id")'},
        "changes": {"key": "id", "order": "ts", "operation": "op"},
    }
    spec = {"sources": {"v": source}, "vertices": {"V": {"from": "v", "key": "id", "properties": ["after.name"]}}}
    assert vertices(build(tmp_path, spec, {"v.jsonl": "\n".join(map(json.dumps, events))})) == {"1": {}}
    changes = {"key": "id", "order": "at", "operation": "gone"}
    spec = {"sources": {"v": {"path": "v.csv", "changes": changes}}, "vertices": {"V": {"from": "v", "key": "id"}}}
    flagged = {"v.csv": "id,at,gone\na,2025-01-02,True\na,2025-01-01,False\nb,2025-01-01,\n"}
    flagged["v.csv"] = flagged["v.csv"].replace("\nb,", "\n,,\nb,")
    with fails("v.csv:2", "gone 'True' is no operation", "changes.delete"):
        build(tmp_path, spec, flagged)
    changes["delete"] = True
    assert list(vertices(build(tmp_path, spec, flagged))) == ["b"]


def test_the_headers_of_unchanged_files_are_not_read_again(tmp_path, monkeypatch):
    spec = {"sources": {"rows": "rows"}, "edges": {"E": {"from": "rows"}}}
    spec["edges"]["E"] |= {"source": {"type": "V", "key": "a"}, "target": {"type": "V", "key": "b"}}
    build(tmp_path, spec, {"rows/1.csv": "A title\na;b\n1;2\n", "rows/2.csv": "b,a\n3,4\n"})
    write(tmp_path, {"rows/2.csv": "a|b\n3|4\n", "rows/3.csv": "a,b\n5,6\n"})
    names, real = [], headers.open_file
    monkeypatch.setattr(headers, "open_file", lambda file, **rest: names.append(file.uri[-5:]) or real(file, **rest))
    assert edges(build(tmp_path, spec)) == [("1", "2"), ("3", "4"), ("5", "6")]
    assert names == ["2.csv", "3.csv"]
