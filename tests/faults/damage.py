"""A graph with three nights behind it, and each command with a check of its answer that needs no GraphBuilder."""

import csv
import json
import random
import shutil
from pathlib import Path

import ladybug
import networkx as nx
import pytest
import yaml

import graphbuilder_ops as gb
from graphbuilder_ops.jobs.maintenance.verify import REMEDY, verify
from tests.support import edges, write

SPEC = {
    "name": "damage",
    "out": "graph",
    "sources": {"links": "links/"},
    "edges": {"LINKS": {"from": "links", "source": {"type": "P", "key": "a"}, "target": {"type": "P", "key": "b"}}},
    "gates": {"max_rejected": 10},
    "partition": {"parts": 2},
    "tasks": {"size": 4096},
    "refresh": {"rank": {"tolerance": 1e-9}},
    "export": [{"to": "csv"}, {"to": "neptune", "since": "previous"}],
}
ERASED = "forgotten"
KINDS = {
    "entry": "log/*",
    "entry copy": "_log_copy/*",
    "mark": "collected/*",
    "manifest": "snapshots/*/manifest.json",
    "manifest copy": "snapshots/*/.manifest-copy.json",
    **{name: f"snapshots/*/{name}/**/*.parquet" for name in ("vertices", "edges", "placement", "rejected", "retired")},
    "result manifest": "results/*/*/manifest.json",
    "result": "results/**/*.parquet",
    "cache": "_work/**/*.arrow",
    "cache record": "_work/*/done.json",
    "erasure": "**/erased/*",
    "load record": "loads/*",
    "export": "exports/*/csv/**/*.csv",
    "export record": "exports/*/csv/export.json",
}


def _pairs(file):
    """Those of one input file. Its keys overlap with the next file's, and keys of the first return in the last."""
    rng, keys = random.Random(file), [f"p{number % 40}" for number in range(10 * file, 10 * file + 16)]
    return sorted({(rng.choice(keys[:6]), rng.choice(keys[6:]))[:: rng.choice([1, -1])] for _ in range(24)})


def links(night):
    """A night's input is two files, of which the night before had one."""
    return sorted({*_pairs(night - 1), *_pairs(night)}, key=repr)


def keys(night):
    return {key for pair in links(night) for key in pair}


RANKS = {night: nx.pagerank(nx.DiGraph(links(night)), tol=1e-12, max_iter=1000) for night in range(1, 5)}


class Life:
    """The graph, and what must be true of it. Its caches name their own paths, so each round restores it in place."""

    def __init__(self, folder):
        self.folder, self.root, self.spec = folder, folder / "graph", folder / "spec.yaml"
        write(folder, {"spec.yaml": yaml.safe_dump(SPEC)})
        for file in range(5):
            rows = ["a,b", *map(",".join, _pairs(file)), ",nobody", f"{ERASED},{_pairs(file)[0][0]}"]
            write(folder, {f"all/{file}.csv": "\n".join(rows)})
        self.nights, self.uids, self.given, self.night, self.at_risk = {}, {}, {}, 0, set()
        self._deliver(1)
        gb.erase(gb.build(self.spec), ERASED)
        for command in (self.build, self.rank, *[self.build_next, self.rank] * 2):
            command()
        _, self.older, self.latest = self.nights
        gb.applied(self.root, self.older)
        gb.gc(self.root, 2)
        self._kept = json.dumps([list(self.nights.items()), self.uids, list(self.given.items())])
        self.root.rename(folder / "pristine")

    def reset(self):
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.folder / "pristine", self.root)
        nights, self.uids, given = json.loads(self._kept)
        self.nights, self.given, self.lost, self.undone = dict(nights), dict(given), set(), set()
        self.at_risk = set()
        self._deliver(3)
        self.served = 3

    def choose(self, kind, rng):
        """A file of that kind. Half the time it is the latest snapshot's, if there is such a one."""
        found = filter(Path.is_file, self.root.glob(KINDS[kind]))
        files = sorted(found, key=lambda file: (file.stat().st_mtime_ns, file))
        latest = gb.open_graph(self.root)
        folders = [latest.folder.uri, latest.results()["rank"].uri, f"{self.root}/exports/{latest.id}"]
        own = [file for file in files if any(map(file.is_relative_to, folders))] or files[-1:]
        file = rng.choice(own if rng.random() < 0.5 else files)
        if kind == "vertices" and file.is_relative_to(latest.folder.uri):
            self.at_risk = keys(3) - keys(2) - keys(1)  # no other snapshot knows them
        return file

    def _deliver(self, night):
        self.night = night
        shutil.rmtree(self.folder / "links", ignore_errors=True)
        (self.folder / "links").mkdir()
        for file in (night - 1, night):
            shutil.copy2(self.folder / f"all/{file}.csv", self.folder / "links")

    def _check(self, graph, night):
        self.nights[graph.id] = night
        assert edges(graph) == links(night)
        found = {row["key"]: row["uid"] for row in graph.vertices().to_pylist()}
        assert found.keys() == keys(night)
        for key, uid in found.items():
            assert self.given.setdefault(uid, key) == key
            if self.uids.setdefault(key, uid) != uid:
                assert key in self.at_risk
                self.uids[key] = uid
                self.at_risk.remove(key)

    def _open(self):
        return gb.open_graph(self.root)

    def readers(self):
        return [self.show, self.read, self.read_older, self.result, self.history, self.verify, self.explore, self.diff]

    def writers(self):
        makers = [self.build, self.build_next, self.rank, self.export, self.load]
        return [*makers, self.rollback, self.partition, self.gc, self.erase]

    def show(self):
        shown = self._open().describe()
        assert (shown["vertices"], shown["edges"]) == (len(keys(self.served)), len(links(self.served)))

    def read(self):
        self._check(graph := self._open(), self.served)
        assert (sum(graph.placement()["out_degree"].to_pylist()), len(graph.rejected())) == (len(links(self.served)), 2)

    def read_older(self):
        if self.older not in self.lost:
            self._check(gb.open_graph(f"{self.root}@{self.older}"), 2)

    def result(self):
        try:
            rows = (graph := self._open()).result("rank")
        except gb.GraphBuilderError as error:
            # A rollback withdraws later results, and the one before them may be the damaged one.
            if not (self.undone and "Compute it with `graphbuilder rank`" in str(error)):
                raise
            self.rank()
            rows = (graph := self._open()).result("rank")
        snapshot = int(rows.schema.metadata[b"snapshot"])
        assert snapshot not in self.undone
        for key, value in zip(rows["key"].to_pylist(), rows["rank"].to_pylist(), strict=True):
            if value is not None or snapshot == graph.id or key not in keys(3) - keys(2):
                assert value == pytest.approx(RANKS[self.nights[snapshot]].get(key), abs=1e-6)

    def history(self):
        for snapshot in gb.history(self.root):
            if snapshot.id in self.nights and snapshot.edges is not None:
                assert snapshot.edges == len(links(self.nights[snapshot.id]))

    def verify(self):
        if problems := verify(self._open()):
            raise gb.GraphBuilderError("\n".join([*problems, REMEDY]))
        self.read()

    def explore(self):
        graph, pairs = self._open(), links(self.served)
        found = graph.sql("SELECT source_key, target_key FROM LINKS").to_pylist()
        assert sorted((tuple(row.values()) for row in found), key=repr) == pairs
        key = pairs[0][0]
        expected = {other for pair in pairs if key in pair for other in pair} - {key}
        assert set(graph.neighbours(key)["key"].to_pylist()) == expected

    def diff(self):
        if self.older not in self.lost:
            found, old, new = gb.diff(f"{self.root}@{self.older}", self.root), set(links(2)), set(links(self.served))
            assert (found.edges.added, found.edges.removed) == (len(new - old), len(old - new))

    def build(self):
        try:
            graph = gb.build(self.spec)
        except gb.GraphBuilderError as error:
            if "Export without `since`" not in str(error):  # the last delta's snapshot is lost
                raise
            gb.build(self.spec, overrides={"export": ["neptune"]})
            graph = gb.build(self.spec)
        self._check(graph, self.night)
        self.served = self.night
        assert _exported(self.root / f"exports/{graph.id}/csv") == links(self.night)

    def build_next(self):
        self._deliver(min(self.night + 1, 4))
        self.build()

    def rank(self):
        self.nights[gb.rank(self.root, tolerance=1e-9).snapshot] = self.served

    def export(self):
        gb.export(self.root, "csv", self.folder / "csv")
        assert _exported(self.folder / "csv") == links(self.served)
        shutil.rmtree(self.folder / "csv")

    def load(self):
        gb.load(self.root, database := self.folder / "db")
        with ladybug.Database(str(database)) as opened, ladybug.Connection(opened) as connection:
            found = connection.execute("MATCH (a)-[:LINKS]->(b) RETURN a.key, b.key").get_all()
        database.unlink()
        assert sorted(map(tuple, found), key=repr) == links(self.served)

    def erase(self):
        """A key that the graph never had, so that the other checks hold. It reads every snapshot all the same."""
        gb.erase(self.root, "stranger", missing_ok=True)
        self._check(self._open(), self.served)

    def rollback(self):
        if self.older not in self.lost:
            self._check(gb.rollback(self.root, self.older), 2)
            self.served = 2
            self.undone |= {id for id, night in self.nights.items() if night > 2}

    def partition(self):
        self._check(gb.partition(self.root, 3), self.served)

    def gc(self):
        gb.gc(self.root, 1, grace_hours=0)
        self.lost |= {snapshot.id for snapshot in gb.history(self.root) if snapshot.is_collected}

    def repair(self):
        """And what its report says to do next."""
        found = gb.repair(self.root)
        self.lost |= set(found.lost_snapshots)
        if found.published:
            self.build()
        if "rank" not in self._open().results():
            self.rank()


def _exported(folder: Path):
    rows = (row for file in folder.glob("edges/*/*.csv") for row in csv.DictReader(file.read_text().splitlines()))
    return sorted(((row["source_key"], row["target_key"]) for row in rows), key=repr)
