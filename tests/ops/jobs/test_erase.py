"""`erase`: afterwards no file in the graph's folder holds the key, and all else is as it was."""

import gzip
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from graphbuilder_engine.storage import Location
from graphbuilder_ops import diff, export, gc, history, load, open_graph, rank, recommend, rollback
from graphbuilder_ops.cli.commands import app
from graphbuilder_ops.jobs.building import stage_cache
from graphbuilder_ops.jobs.building.build import run_stage
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.erasing import erase as erasing
from graphbuilder_ops.jobs.erasing.erase import erase
from graphbuilder_ops.jobs.maintenance.repair import repair
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.jobs.results.analyse import analyse
from graphbuilder_ops.spec.load import load_spec
from graphbuilder_ops.store.log import Log
from tests.ops.exports.test_neptune_delta import Neptune
from tests.ops.loads.test_ladybug import opened
from tests.support import ROOT, TINY_TASKS, build, build_edges, edges, fails, vertices, write

KEY, NAME = "ann@example.org", "Ann Erasmus"
SPEC = """
sources: {people: people.csv, follows: follows.csv}
vertices: {User: {from: people, key: email, properties: [name]}}
edges:
  FOLLOWS: {from: follows, source: {type: User, key: who}, target: {type: User, key: whom}, weight: w}
gates: {max_rejected: 5}
"""
SERIES = {"export": [{"to": "neptune", "since": "previous"}]}


def people(folder, night=0, without=None, **options):
    """Ann is a hub, and one unreadable row names her."""
    rng, keys = random.Random(0), [f"u{n}@example.org" for n in range(12 + night)]
    pairs = [(key, KEY) for key in keys[:8]] + [(KEY, keys[0]), (KEY, KEY)]
    pairs += [(rng.choice(keys[:12]), rng.choice(keys[:12])) for _ in range(25)] + [(key, keys[0]) for key in keys[12:]]
    tables = {
        "people.csv": ["email,name", f"{KEY},{NAME}", *(f"{key},User {key[:3]}" for key in keys)],
        "follows.csv": ["who,whom,w", *(f"{a},{b},2" for a, b in pairs), f"{KEY},x,1,extra", "y,z,1,extra"],
    }
    files = {
        name: "".join(f"{row}\n" for row in rows if not without or without not in row) for name, rows in tables.items()
    }
    return build(folder, SPEC, files, **options)


def holders(root, *texts):
    """The files whose decoded content has any of the texts."""

    def decoded(file):
        if (data := file.read())[:4] == b"PAR1":
            return repr(pq.read_table(pa.BufferReader(data)).to_pylist()).encode() + data
        if data[:6] == b"ARROW1":
            return repr(file.read_table().to_pylist()).encode() + data
        return gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data

    spellings = [spelt.encode() for text in texts for spelt in (text, text.replace("@", "%40"))]
    files = {file.uri.removeprefix(f"{root}/"): decoded(file) for file in Location(str(root)).files()}
    return sorted(path for path, data in files.items() if any(text in data for text in spellings))


def kept(root):
    return [open_graph(f"{root}@{snapshot.id}") for snapshot in history(root) if not snapshot.is_collected]


def by_key(graph, column):
    return {row["key"]: row[column] for row in graph.vertices().to_pylist()}


def test_no_file_holds_an_erased_key_and_all_else_stays(tmp_path, engine):
    exports = {"export": ["csv", "ntriples", {"to": "json", "gzip": True}, {"to": "csv", "out": "handoff"}]}
    rank(first := people(tmp_path, overrides=exports), sources=[KEY])
    rank(graph := people(tmp_path, 1, overrides=exports | {"tasks.size": 4096}))
    recommend(graph, edges="FOLLOWS", rank=2, top=20)
    for kind in ("communities", "triangles", "cores", "report"):
        analyse(graph, kind, {})
    export(graph, "parquet", tmp_path / "graph/mine/out", results=["recommend"])
    export(graph, "graphml", tmp_path / "elsewhere")
    diff(first, graph, tmp_path / "graph/changes")
    root = graph.root.uri
    places = {"snapshots", "results", "_work", "exports", "mine"}
    assert places <= {path.partition("/")[0] for path in holders(root, KEY)}
    before = [(by_key(old, "uid"), edges(old, "weight", "partition")) for old in kept(root)]
    lists, ranks = graph.result("recommend").to_pylist(), graph.result("rank").to_pylist()

    files = graph.root.files()
    preview = erase(root, KEY, dry_run=True)
    assert graph.root.files() == files
    erased = erase(root, KEY, engine=engine)

    assert (erased.vertices, erased.exports) == (preview.vertices, preview.exports)
    assert holders(root, KEY, NAME) == []
    for new, (uids, pairs) in zip(kept(root), before, strict=True):
        assert verify(new) == []
        assert by_key(new, "uid") == {key: uid for key, uid in uids.items() if key != KEY}
        assert edges(new, "weight", "partition") == [pair for pair in pairs if KEY not in pair]
        assert len(new.rejected()) == 2
    latest = open_graph(root)
    assert [(row["key"], row["rank"]) for row in latest.result("rank").to_pylist()] == [
        (row["key"], row["rank"]) for row in ranks if row["key"] != KEY
    ]
    assert [list(zip(row["items"], row["scores"], strict=True)) for row in latest.result("recommend").to_pylist()] == [
        [pair for pair in zip(row["items"], row["scores"], strict=True) if pair[0] != KEY]
        for row in lists
        if row["key"] != KEY
    ]
    assert holders(latest.require_result("report").folder, "u0@example.org", "User u0")
    assert holders(tmp_path / "graph/mine", "u0@example.org") and holders(
        tmp_path / "graph/exports/1", "u0@example.org"
    )
    left = "\n".join(erased.out_of_reach)
    assert all(place in left for place in ("people.csv", "handoff/1/csv", str(tmp_path / "elsewhere")))
    rank(latest)
    assert sum(open_graph(root).result("rank")["rank"].to_pylist()) == pytest.approx(1)


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
def test_later_builds_keep_an_erased_key_out_and_count_it(tmp_path, overrides):
    erase(first := people(tmp_path, overrides=overrides), KEY)
    graph = people(tmp_path, 1, overrides=overrides)
    clean = people(tmp_path / "clean", 1, without=KEY)
    assert (vertices(graph), edges(graph, "weight")) == (vertices(clean), edges(clean, "weight"))
    dropped = graph.manifest.stages["extract"].dropped
    assert (dropped["erased vertex"], dropped["edge of an erased vertex"]) == (1, 10)
    assert by_key(graph, "uid")["u12@example.org"] == first.manifest.next_uid
    rollback(graph, first.id)
    gc(graph, 2)
    assert holders(graph.root, KEY, NAME) == []
    assert verify(open_graph(graph.root.uri)) == []


def test_the_next_load_removes_an_erased_vertex_as_a_delta(tmp_path):
    recommend(graph := people(tmp_path), edges="FOLLOWS", rank=2, top=20)
    load(graph, database := tmp_path / "graph.lbug", results=["recommend"])
    assert str(database) in "\n".join(erase(graph, KEY).out_of_reach)
    for night in (None, 1):
        latest = people(tmp_path, night) if night else open_graph(graph.root.uri)
        assert load(latest, database, results=["recommend"]).since == (1,)
        with opened(database) as ask:
            assert KEY not in repr(ask("MATCH (user:User) RETURN user"))
            assert sorted(map(tuple, ask("MATCH (a)-[]->(b) RETURN a.key, b.key")), key=repr) == edges(latest)


class DetachingNeptune(Neptune):
    def delete(self, is_edge, ids, names):
        """What is not there is passed over, and a vertex takes its edges with it."""
        super().delete(is_edge, [id for id in ids if id in (self.edges if is_edge else self.vertices)], names)
        self.edges = {id: edge for id, edge in self.edges.items() if {*list(edge.values())[1:3]} <= {*self.vertices}}


@pytest.mark.parametrize("applied_before", [0, 1, 2])
def test_neptunes_deltas_lose_an_erased_vertex_whenever_they_are_applied(tmp_path, applied_before):
    series = {"export": [SERIES["export"][0] | {"results": "recommend"}]}
    for night in range(2):
        recommend(people(tmp_path, night), edges="FOLLOWS", rank=2, top=20)
        graph = people(tmp_path, night, overrides=series)
    gc(graph, 1)
    shutil.copytree(tmp_path / "graph/exports", tmp_path / "sent")
    erase(graph, KEY)
    assert holders(graph.root, KEY, NAME) == []
    recommend(people(tmp_path, 2), edges="FOLLOWS", rank=2, top=20)
    graph = people(tmp_path, 2, overrides=series)
    sent, own = (sorted(folder.glob("*/neptune")) for folder in (tmp_path / "sent", tmp_path / "graph/exports"))
    whole = export(graph, "neptune", tmp_path / "whole", results=["recommend"]).folder
    assert vars(DetachingNeptune(*sent[:applied_before], *own[applied_before:])) == vars(Neptune(whole))


class Killed(BaseException):
    pass


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_erasure_that_is_killed_at_any_write_is_finished_by_the_next(tmp_path, monkeypatch):
    small = {"partition.parts": 1, "export": ["csv", *SERIES["export"]]}
    rank(people(tmp_path, overrides=small))
    root, allowed = tmp_path / "graph", [0]
    shutil.copytree(root, tmp_path / "saved")

    def mortal(action):
        def act(*arguments, **options):
            allowed[0] -= 1
            if allowed[0] < 0:  # and so is every later one, as no clean-up runs after a kill
                raise Killed
            return action(*arguments, **options)

        return act

    for writes in range(1, 1000, 4):
        shutil.rmtree(root)
        shutil.copytree(tmp_path / "saved", root)
        allowed[0] = writes
        with monkeypatch.context() as patch:
            for name in ("create", "delete"):
                patch.setattr(Location, name, mortal(getattr(Location, name)))
            try:
                erase(root, KEY)
                break
            except Killed:
                pass
        assert verify(open_graph(root)) == []
        erase(root, KEY)
        assert (holders(root, KEY, NAME), verify(open_graph(root))) == ([], [])
    assert writes > 30


def test_a_build_that_commits_meanwhile_is_erased_too(tmp_path, monkeypatch):
    graph, replace = people(tmp_path), Log.replace

    def overtaken(log, head, replacements):
        monkeypatch.setattr(Log, "replace", replace)
        shutil.move(tmp_path / "graph/erased", tmp_path / "erased")  # as if the build had begun earlier
        shutil.rmtree(tmp_path / "graph/_log_copy/erased")
        people(tmp_path, 1)
        return replace(log, head, replacements)

    monkeypatch.setattr(Log, "replace", overtaken)
    assert erase(graph, KEY).vertices == {1: 1, 2: 1}
    assert holders(graph.root, KEY) == []


@pytest.mark.parametrize("stage", ["extract", "transform", "partition"])
@pytest.mark.parametrize("known", [True, False])
def test_a_build_that_an_erasure_overtakes_keeps_the_key_out(tmp_path, monkeypatch, stage, known):
    graph, attempt = people(tmp_path, without=None if known else KEY), stage_cache.attempt

    def overtaken(run, name, work):
        draft = attempt(run, name, work)
        if name == stage:
            monkeypatch.undo()
            monkeypatch.setattr(erasing._Attempt, "_clear_caches", lambda *_: None)  # as if they were written later
            erase(graph, KEY, missing_ok=True)
        return draft

    monkeypatch.setattr(stage_cache, "attempt", overtaken)
    assert KEY not in by_key(people(tmp_path, 1), "uid")
    assert holders(graph.root, KEY) == []


def test_a_stage_that_runs_as_a_task_and_is_overtaken_keeps_no_copy_of_the_key(tmp_path, monkeypatch):
    graph, attempt = people(tmp_path), stage_cache.attempt

    def overtaken(run, name, work):
        monkeypatch.undo()
        draft = attempt(run, name, work)
        monkeypatch.setattr(erasing._Attempt, "_clear_caches", lambda *_: None)
        erase(graph, KEY)
        return draft

    write(tmp_path, {"follows.csv": (tmp_path / "follows.csv").read_text()})  # so that it is read again
    (graph.root / "_work").delete()
    monkeypatch.setattr(stage_cache, "attempt", overtaken)
    run_stage(Run.freeze(load_spec(tmp_path / "spec.yaml"), graph.uri).save(), "extract")
    assert stage_cache.attempt is attempt
    assert holders(graph.root, KEY) == []


def test_a_result_that_was_begun_before_an_erasure_is_not_committed(tmp_path, monkeypatch):
    graph = people(tmp_path)
    monkeypatch.setattr(erasing._Attempt, "_remove_old", lambda *_: [])
    erase(graph, KEY)
    with fails("written again"):
        rank(graph)


def test_a_dry_run_says_that_an_export_of_an_unknown_format_would_go(tmp_path):
    export(graph := people(tmp_path), "csv", out := tmp_path / "graph/mine")
    record = out / "export.json"
    record.write_text(record.read_text().replace('"to": "csv",', ""))  # format version 1 did not record it
    assert erase(graph, KEY, dry_run=True).exports == erase(graph, KEY).exports == {str(out): "removed"}


def test_a_key_of_two_types_needs_a_type_and_an_unknown_key_is_refused(tmp_path):
    ends = {"source": {"type": "User", "key": "u"}, "target": {"type": "Film", "key": "f"}}
    spec = {"sources": {"rated": "r.csv"}, "edges": {"RATED": {"from": "rated", **ends, "properties": ["via"]}}}
    files = {"r.csv": "u,f,via\n1,1,\n2,1,1\n2,2,\n3,2,\n3,3,\n"}
    recommend(graph := build(tmp_path, spec, files), rank=1)
    for keys, type, message in (
        ("1", None, "Film and User"),
        (["3", "4"], "User", "--missing-ok"),
        ("1", "Usr", "'User'"),
    ):
        with fails(message):
            erase(graph, keys, type)
    with fails("every snapshot"):
        erase(graph.uri, "1", "User")
    said = CliRunner().invoke(app, ["erase", graph.root.uri, "1", "4", "--type", "User", "--missing-ok"]).stdout
    assert "1 value(s) of the property RATED.via" in said
    assert ["1"] in open_graph(graph.root.uri).result("recommend")["items"].to_pylist()
    later = build(tmp_path, spec, {"r.csv": files["r.csv"] + "4,4,\n"})
    assert (sorted(vertices(later, "User")), sorted(vertices(later, "Film"))) == (["2", "3"], ["1", "2", "3", "4"])


def test_a_key_that_has_left_the_graph_and_the_last_vertices_can_be_erased(tmp_path):
    rank(build_edges(tmp_path, "e.csv", f"src,dst\n{KEY},b\nb,c\n"))
    gc(graph := build_edges(tmp_path, "e.csv", "src,dst\nb,c\n"), 1)
    assert (erase(graph, KEY).results, holders(graph.root, KEY)) == (["rank of snapshot 1"], [])
    erase(graph.root.uri, ["b", "c"])
    empty = open_graph(graph.root.uri)
    assert (vertices(empty), edges(empty), verify(empty)) == ({}, [], [])


def test_any_members_key_erases_the_whole_resolved_vertex(tmp_path):
    spec = {
        "sources": {"people": "p.csv", "calls": "c.csv"},
        "vertices": {"P": {"from": "people", "key": "id", "properties": ["phone"]}},
        "edges": {"CALLS": {"from": "calls", "source": {"type": "P", "key": "a"}, "target": {"type": "P", "key": "b"}}},
    }
    files = {
        "p.csv": "id,phone\nann-1,5550100\nann-2,5550100\nbob,2\ncy,3\n",
        "c.csv": "a,b\nann-1,bob\nbob,cy\ncy,bob\n",
    }
    build(tmp_path, spec, files)
    spec["transform"] = {"resolve": {"P": {"match": ["phone"]}}}
    assert erase(graph := build(tmp_path, spec, files), "ann-2").vertices == {1: 2, 2: 1}
    assert sorted(vertices(build(tmp_path, spec, files))) == ["bob", "cy"]
    assert holders(graph.root, "ann-", "5550100") == []


def test_an_erasure_on_s3(tmp_path, bucket):
    graph = people(tmp_path, out=f"{bucket}/graph", overrides={"export": ["csv", *SERIES["export"]]})
    erase(graph, KEY)
    assert (holders(graph.root, KEY, NAME), verify(open_graph(graph.root.uri))) == ([], [])


def test_the_users_own_files_in_the_graphs_folder_stay_and_are_named(tmp_path):
    graph = people(tmp_path, overrides={"export": ["csv"]})
    own = ["exports/2024/march/sales.csv", "exports/1/csv/notes.txt", f"snapshots/{graph.folder.name}/notes.txt"]
    write(tmp_path / "graph", dict.fromkeys(own, KEY))
    left = "\n".join(erase(graph, KEY).out_of_reach)
    assert holders(graph.root, KEY) == sorted(own)
    assert "exports/1/csv that no export's record lists" in left and own[2] in left


@pytest.mark.parametrize("remove", [lambda graph: erase(graph, KEY), lambda graph: gc(graph, grace_hours=0)])
def test_a_model_that_a_killed_job_left_is_removed(tmp_path, remove):
    graph, left = people(tmp_path), tmp_path / "graph/results/train" / ("0" * 16)
    write(left, {"model/net.npz": "", f"model/{'1' * 16}.parquet": KEY})
    remove(graph)
    assert not left.exists()


@pytest.mark.parametrize("key", ["Doha", "Elba"])
def test_format_version_1_loses_a_key_also_from_its_ledger(tmp_path, key):
    shutil.copytree(ROOT / "tests/version1/stored/graph", root := tmp_path / "graph")
    assert any("retired" in path for path in holders(root, key))
    erase(root, key)
    assert (holders(root, key), [verify(graph) for graph in kept(root)]) == ([], [[]] * 4)


def test_a_word_leaves_its_topics_even_if_a_summary_has_such_a_field(tmp_path):
    ends = {"source": {"type": "Doc", "key": "d"}, "target": {"type": "Word", "key": "w"}}
    rows = "".join(f"{doc},{word}\n" for doc in range(6) for word in ("tokens", "weight", "cat", "dog"))
    graph = build(
        tmp_path, {"sources": {"r": "r.csv"}, "edges": {"E": {"from": "r", **ends}}}, {"r.csv": f"d,w\n{rows}"}
    )
    before = analyse(graph, "topics", {"topics": 2, "iterations": 3}).result.summary
    erase(graph, ["tokens", "weight"])
    after = open_graph(graph.root.uri).require_result("topics").summary
    assert after | {"topics": None} == before | {"topics": None}
    for old, new in zip(before["topics"], after["topics"], strict=True):
        chances = dict(zip(old["words"], old["probabilities"], strict=True))
        assert dict(zip(new["words"], new["probabilities"], strict=True)) == {
            word: chances[word] for word in ("cat", "dog")
        }


@pytest.mark.parametrize("lost", [["log"], ["log", "_log_copy"]])
def test_an_erasure_outlasts_a_lost_log(tmp_path, lost):
    known = by_key(graph := people(tmp_path), "uid")
    erase(graph, KEY)
    for folder in lost:
        shutil.rmtree(tmp_path / "graph" / folder)
    repair(graph.root.uri)
    assert by_key(people(tmp_path), "uid") == {key: uid for key, uid in known.items() if key != KEY}
    assert holders(graph.root, KEY) == []


def test_a_damaged_record_of_an_erasure_stops_builds_until_it_is_made_again(tmp_path):
    erase(graph := people(tmp_path), KEY)
    first, second = tmp_path.glob("graph/**/erased/*.json")
    first.write_text(first.read_text().replace('"salt": "', '"salt": "0'))
    assert KEY not in vertices(people(tmp_path, 2))
    second.unlink()
    with fails("is damaged", "--missing-ok"):
        people(tmp_path, 1)
    first.unlink()
    erase(graph.root.uri, KEY, missing_ok=True)
    assert KEY not in vertices(people(tmp_path, 1))
