"""No export is silently wrong, and none costs the user an earlier one or a file of their own."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_engine.storage import Location
from graphbuilder_ops import export, gc, load, load_spec, svd
from graphbuilder_ops.exports.attempts import AtomicLocation
from graphbuilder_ops.exports.ladybug import Ladybug
from graphbuilder_ops.jobs.handoff.applied import applied
from tests.ops.exports.test_exports import graph_of
from tests.ops.exports.test_neptune_delta import Neptune
from tests.support import build_edges, fails, load_into_ladybug

SERIES = {"export": [{"to": "neptune", "since": "previous"}]}


def contents(folder):
    return {file.uri: file.read() for file in Location(str(folder)).files()}


def test_big_numbers_stay_apart_in_features_targets_and_weights(tmp_path):
    big = [2**24, 2**24 + 1]
    rows = pa.table({"k": ["a", "b"], "n": big, "t": np.array(big, float), "huge": [2**53, 2**53 + 1], "small": [1, 2]})
    ends = {side: {"type": "V", "key": "k"} for side in ("source", "target")}
    spec = {
        "sources": {"rows": rows},
        "vertices": {"V": {"from": "rows", "key": "k", "properties": "all"}},
        "edges": {"E": {"from": "rows", **ends, "weight": "n"}},
    }
    graph = graphbuilder_ops.build(spec, out=tmp_path / "graph")

    def arrays(**options):
        notes = export(graph, "pyg", tmp_path / "out", label="t", **options).notes
        files = {name: (tmp_path / "out").rglob(f"*-{name}.npy") for name in ("x", "y", "weight")}
        return {name: np.concatenate([np.load(file) for file in own]) for name, own in files.items()}, " ".join(notes)

    found, notes = arrays(features=["n"])
    assert [sorted(array.ravel().tolist()) for array in found.values()] == [big] * 3
    assert "V.n has numbers that float32 would merge" in notes
    assert arrays(features=["small"])[0]["x"].dtype == np.float32
    assert "V.huge: 1 value(s) are too big for float64" in arrays(features=["huge"])[1]
    found, notes = arrays(features=["n"], precision="float32")
    assert ({array.dtype.name for array in found.values()}, notes.count("1 value(s) are too big")) == ({"float32"}, 3)


@pytest.mark.parametrize("entry", [{"to": "csv"}, SERIES["export"][0]])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_a_specs_export_that_lost_a_file_is_written_again(tmp_path, entry, damage):
    for last in "cd":
        graph = build_edges(tmp_path, "e.csv", f"src,dst\na,b\nb,{last}\n", {"export": [entry]})
    before = contents(folder := tmp_path / "graph/exports/2")
    damage(next(folder.rglob("*.csv")))
    assert graphbuilder_ops.build(tmp_path / "spec.yaml", out=graph.root.uri, overrides={"export": [entry]}).id == 2
    assert contents(folder) == before


def test_two_graphs_cannot_share_one_export_out(tmp_path):
    shared = {"export": [{"to": "csv", "out": str(tmp_path / "handoff")}]}
    build_edges(tmp_path / "one", "e.csv", "src,dst\na,b\n", shared)
    before = contents(tmp_path / "handoff")
    for last in "yz":  # the second has a snapshot number of its own
        with fails("another graph", "one/graph", "its own `out`"):
            build_edges(tmp_path / "two", "e.csv", f"src,dst\nx,{last}\n", shared)
    assert contents(tmp_path / "handoff") == before
    shutil.move(tmp_path / "one", tmp_path / "moved")
    build_edges(tmp_path / "moved", "e.csv", "src,dst\na,c\n", shared)
    assert (tmp_path / "handoff/2/csv/export.json").exists()


@pytest.fixture(params=["folder", "mount point", "s3"])
def out(request, tmp_path, monkeypatch):
    if request.param == "mount point":
        (tmp_path / "out").mkdir()
        rename = Path.rename
        monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path / "out")
        monkeypatch.setattr(Path, "rename", lambda path, to: 1 / 0 if path == tmp_path / "out" else rename(path, to))
    return Location(request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)) / "out"


def test_a_refused_or_failed_export_leaves_the_earlier_one(tmp_path, out, monkeypatch):
    graph = graph_of(tmp_path, {})
    export(graph, "csv", out.uri)
    export(graph, "json", out.uri)
    before, move = contents(out), Location.move_to
    assert not any(".csv" in name for name in before)
    with fails("No vertex has the property"):
        export(graph, "pyg", out.uri, label="nope")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ladybug, "write", lambda self, job: ((job.folder / "graph.json").write(b""), 1 / 0))
        export(graph, "ladybug", out.uri)
    assert contents(out) == before
    if not out.is_local or os.path.ismount(Path(out.path)):
        monkeypatch.setattr(Location, "move_to", lambda file, to: 1 / 0 if to.name == "load.cypher" else move(file, to))
        with pytest.raises(ZeroDivisionError):
            export(graph, "ladybug", out.uri)
        assert contents(out) == before


@pytest.mark.parametrize("marker", [b"", b'{"files": ["half.csv"]}'])
def test_a_leftover_marker_gives_no_right_to_other_files(tmp_path, out, marker):
    (out / "_unfinished").write(marker)
    (out / "thesis.tex").write(b"mine")
    with fails("other files", "thesis.tex"):
        export(graph := graph_of(tmp_path, {}), "json", out.uri)
    assert (out / "thesis.tex").read() == b"mine"
    (out / "thesis.tex").delete()
    if marker:
        (out / "half.csv").write(b"")
    export(graph, "json", out.uri)
    assert {file.name for file in out.files()} == {"export.json", "graph.json", "vertices.jsonl", "edges.jsonl"}


def test_an_export_follows_a_link_to_another_disk(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as elsewhere:
        (Path(elsewhere) / "real").mkdir()
        (tmp_path / "out").symlink_to(Path(elsewhere) / "real")
        for format in ("csv", "json"):
            export(graph_of(tmp_path, {}), format, tmp_path / "out")
        assert (tmp_path / "out").is_symlink()
        assert [path.name for path in Path(elsewhere).iterdir()] == ["real"]
        assert (Path(elsewhere) / "real/graph.json").exists()


def test_a_killed_second_attempt_never_touches_the_winners_file(out):
    file = AtomicLocation(out.uri, out / "attempts") / "data" / "part-0.csv"
    with pytest.raises(KeyboardInterrupt), file.create() as loser:
        loser.write(b"ha")
        with file.create() as winner:
            winner.write(b"whole")
        with file.create() as late:
            assert file.read() == b"whole"
            late.write(b"whole")
        raise KeyboardInterrupt
    assert [found.read() for found in (out / "data").files()] == [b"whole"]


def test_gc_keeps_deltas_until_they_are_applied(tmp_path):
    for last in "cdef":
        graph = build_edges(tmp_path, "e.csv", f"src,dst\na,b\nb,{last}\n", SERIES)
    gc(graph, 1)
    folders = sorted((tmp_path / "graph/exports").glob("*/neptune"))
    assert vars(Neptune(*folders)) == vars(Neptune(export(graph, "neptune", tmp_path / "whole").folder))
    with fails("no Neptune delta of snapshot 9", "1 (neptune)"):
        applied(graph, 9)
    assert applied(graph, 2) == list(map(str, folders[:2]))
    gc(graph, 1)
    assert sorted((tmp_path / "graph/exports").glob("*/neptune")) == folders[2:]


def test_a_series_does_not_skip_an_export_whose_record_is_lost(tmp_path):
    for last in "cd":
        build_edges(tmp_path, "e.csv", f"src,dst\na,b\nb,{last}\n", SERIES)
    (tmp_path / "graph/exports/2/neptune/export.json").write_text("{")
    with fails("2/neptune/export.json is missing or damaged"):
        build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,e\n", SERIES)


def test_an_export_without_a_holding_is_a_base_for_a_delta(tmp_path):
    svd(old := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\n"), 1)
    file = Path(export(old, "neptune", tmp_path / "first", results=["svd"]).folder) / "export.json"
    first_release = ("graph", "snapshot", "snapshot_folder", "options", "results", "usage", "notes", "files")
    file.write_text(json.dumps({name: json.loads(file.read_text())[name] for name in first_release}))
    svd(new := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,d\n"), 1)
    delta = export(new, "neptune", tmp_path / "delta", results=["svd"], since=file.parent).folder
    whole = export(new, "neptune", tmp_path / "whole", results=["svd"]).folder
    assert vars(Neptune(file.parent, delta)) == vars(Neptune(whole))
    with fails("lacks snapshot 1"):
        export(graph_of(tmp_path / "other", {}), "neptune", tmp_path / "delta", since=file.parent)


def test_ladybug_takes_types_with_dots(tmp_path):
    graph = graph_of(tmp_path, {"a.b": [1, 2]}, "crm.User", "crm.KNOWS")
    assert "'crm.User' is named 'crm_User'" in export(graph, "ladybug", tmp_path / "out").notes[0]
    ask = load_into_ladybug(tmp_path / "out")
    assert sorted(ask("MATCH (v:crm_User)-[e:crm_KNOWS]->() RETURN v.key, e.`a.b`")) == [["a", 1], ["b", 2]]
    assert [load(graph, tmp_path / "db").since for _ in range(2)] == [(), (1,)]


@pytest.mark.parametrize(
    "uri", ["bolt://me:s3cr3t@db:7687", "postgresql://me:a@s3cr3t/x@db/x", "x://db?password=s3cr3t"]
)
@pytest.mark.parametrize(
    "setting", ["load.connection", "load.into", "load.batch", "sources.input.connection", "seed", "airflow.tasks"]
)
def test_no_error_shows_a_password(setting, uri):
    spec = {"as": "edges", "sources": {"input": {"path": "e.csv"}}, "load": {"writers": 1}}
    with fails(setting.rpartition(".")[2]) as raised:
        load_spec(spec, [f"{setting}={uri}"])
    assert "s3cr3t" not in str(raised.value)
