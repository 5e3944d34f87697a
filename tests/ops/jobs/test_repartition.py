from collections import Counter
from pathlib import Path

import pytest

import graphbuilder_ops
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_ops.jobs.maintenance import repartition
from graphbuilder_ops.jobs.maintenance.verify import verify
from tests.ops.exports.corpus import mixed
from tests.support import build_edges, cli, edges, fails


def ring(first, last, extra=""):
    return "a,b\n" + "".join(f"{key},{key + 1}\n{key},{key * 7 % 40 + first}\n" for key in range(first, last)) + extra


def build(folder, *arguments, **options):
    overrides = {"gates.max_rejected": 5, "gates.max_loss": "100%"}
    return build_edges(folder, "e.csv", ring(*arguments), overrides, **options)


def rows(table):
    return Counter(map(repr, table.to_pylist()))


def retired(graph):
    return sorted(file.sha256 for file in graph.manifest.retired)


def uids(graph):
    return dict(zip(*graph.vertices().select(["key", "uid"]).to_pydict().values(), strict=True))


def test_every_type_and_value_stays_and_only_the_cut_changes(tmp_path):
    old = mixed(tmp_path)
    new = graphbuilder_ops.partition(tmp_path, 5, method="best", passes=12, seed=3)
    assert (new.id, graphbuilder_ops.open_graph(tmp_path).id, verify(new)) == (2, 2, [])
    assert rows(new.vertices()) == rows(old.vertices())
    assert rows(new.edges().drop_columns("partition")) == rows(old.edges().drop_columns("partition"))
    assert set(new.edges()["partition"].to_pylist()) == set(range(5))
    assert new.manifest.statistics == old.manifest.statistics
    used = {"partition": {"parts": 5, "method": "best", "passes": 12}, "seed": 3}
    assert new.manifest.spec == old.manifest.spec | used
    assert not list(tmp_path.glob("_work/partition-*"))


def test_no_source_is_read_and_the_ledger_rejects_and_results_carry_over(tmp_path, engine):
    first = build(tmp_path, 0, 100)
    old = build(tmp_path, 30, 130, "one,too,many\n")
    graphbuilder_ops.svd(old, rank=2)
    (tmp_path / "e.csv").unlink()
    new = graphbuilder_ops.partition(old.root.uri, 3, engine)
    assert (new.manifest.partition.parts, new.manifest.as_of) == (3, old.manifest.as_of)
    assert (uids(new), edges(new), retired(new)) == (uids(old), edges(old), retired(old))
    assert new.rejected().equals(old.rejected())
    assert len(new.rejected()) == min(len(new.manifest.retired), 1) == 1
    assert new.result("svd").equals(old.result("svd"))
    assert uids(build(tmp_path, 0, 100)) == uids(first)


def test_the_same_cut_is_not_committed_twice_and_a_build_goes_by_its_own_spec(tmp_path):
    root = build(tmp_path, 0, 100).root.uri
    assert [graphbuilder_ops.partition(root, parts).id for parts in (3, 3, None, 4)] == [2, 2, 2, 3]
    assert graphbuilder_ops.build(tmp_path / "spec.yaml", out=root).manifest.partition.parts == 8


def test_uids_that_a_backfill_gave_out_are_not_forgotten(tmp_path):
    latest, backfill = build(tmp_path, 0, 50, as_of="2025-02-01"), build(tmp_path, 100, 150, as_of="2025-01-01")
    assert uids(graphbuilder_ops.partition(latest.root.uri, 2)) == uids(latest)
    later = uids(build(tmp_path, 0, 200))
    assert later.items() >= (uids(latest) | uids(backfill)).items()
    assert len(set(later.values())) == len(later)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_build_that_commits_meanwhile_is_never_displaced(tmp_path, monkeypatch, pinned):
    old, serialize, racers = build(tmp_path, 0, 50, as_of="2025-01-01"), repartition.serialize, []

    def overtaken(*arguments):
        racers[:] = racers or [build(tmp_path, 20, 90, as_of="2025-01-01")]
        return serialize(*arguments)

    monkeypatch.setattr(repartition, "serialize", overtaken)
    if pinned:
        with fails("Only the latest", "is 2 and not 1"):
            graphbuilder_ops.partition(old.uri, 2)
    else:
        assert graphbuilder_ops.partition(old.root.uri, 2).manifest.partition.parts == 2
    latest = graphbuilder_ops.open_graph(old.root.uri)
    assert (edges(latest), uids(latest)) == (edges(racers[0]), uids(racers[0]))
    assert len(list((tmp_path / "graph/snapshots").iterdir())) == latest.id


def test_bad_settings_and_damage_commit_nothing(tmp_path):
    graph = build(tmp_path, 0, 50)
    for settings, message in (
        ({"parts": 4097}, "4096"),
        ({"method": "bset"}, "best"),
        ({"pases": 3}, "passes"),
        ({"method": "greedy", "max_task_edges": 5}, "max_task_edges"),
    ):
        with fails(message):
            graphbuilder_ops.partition(graph, **settings)
    file = Path((graph.folder / graph.manifest.edge_files()[0].path).path)
    file.write_bytes(file.read_bytes()[::-1])
    with fails("damaged", file.name):
        graphbuilder_ops.partition(graph, 2)
    assert (graphbuilder_ops.open_graph(graph.root.uri).id, len(graph.folder.parent.children())) == (1, 1)


def test_a_graph_without_edges_can_be_cut_and_compared(tmp_path):
    graph = build(tmp_path, 0, 0)
    assert graphbuilder_ops.partition(graph, 2).manifest.partition.edges == [0, 0]
    assert {it[1:3] for it in repartition.compare(graph, {}, EmbeddedEngine())} == {(1, 1)}


def test_compare_prints_the_figures_that_the_command_then_commits(tmp_path):
    root = build(tmp_path, 0, 300).root.uri
    table = {
        line.split()[0]: line.split()[1:] for line in cli("partition", root, "--parts", 6, "--compare").splitlines()
    }
    assert table.keys() >= {"random", "grid", "oblivious", "greedy", "auto", "best"}
    assert "graph@2" in cli("partition", root, "--parts", 6, "--method", "best")
    cut = graphbuilder_ops.open_graph(root).manifest.partition
    assert table["best"][:2] == [f"{cut.replication_factor:.3f}", f"{cut.balance:.3f}"]
