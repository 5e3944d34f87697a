"""A graph's life, drawn from a seed: files come, change and go, between kills, races, rollbacks, gc and loads."""

import json
import random
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import graphbuilder_ops as gb
from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.store import leases
from tests.history import model
from tests.ops.exports.readers import from_ladybug
from tests.ops.loads.test_ladybug import opened
from tests.support import fails

PERSON, WORD = {"type": "Person", "key": "who"}, {"type": "Word", "key": "word"}
OTHER = {"type": "Person", "key": "other"}
MAPPINGS = {
    "vertices": {"Person": {"from": "people", "key": "who", "properties": {"name": "string", "tags": "list<string>"}}},
    "edges": {
        "KNOWS": {"from": "links", "source": PERSON, "target": OTHER, "weight": "weight"},
        "MET": {"from": "links", "source": PERSON, "target": OTHER, "direction": "undirected", "duplicates": "merge"},
        "PAID": {"from": "payments", "source": PERSON, "target": OTHER, "key": "id", "properties": {"note": "string"}},
        "SAID": {"from": "words", "source": PERSON, "target": WORD, "duplicates": "merge"},
    },
    "tabulate": [{"function": "tfidf", "edges": "SAID"}],
    "transform": {"dangling": "create"},
    "gates": {"max_loss": 1},
    "partition": {"parts": 3},
}
SOURCES = ("people", "links", "payments", "words")
SLOTS = 4  # files of a source; each has people and payments of its own, so that no two disagree
TEXTS = [None, "", "Ann", "it's \\ a longer text, of more than twelve bytes", "港\n"]


class Ladybug:
    def __init__(self, folder):
        self.target, self.other = folder / "deltas.lbug", folder / "whole.lbug"

    def rows(self, path=None):
        with opened(path or self.target) as ask:
            return model.database_rows(*from_ladybug(ask))

    def whole(self, graph, results):
        self.other.unlink(missing_ok=True)
        assert gb.load(graph, self.other, results=results).since == ()
        gb.gc(graph, forget=[str(self.other)])
        return self.rows(self.other)

    def killed(self, rng):
        import ladybug

        return model.killed_at(rng.randrange(25), ladybug.Connection, ["execute"])


class Story:
    def __init__(self, seed, folder, database, out=None, engine="embedded"):
        self.rng, self.folder, self.database, self.engine = random.Random(seed), folder, database, engine
        self.out, self.task_size = out or str(folder / "graph"), self.rng.choice([1 << 12, 1 << 26])
        self.ledger, self.contents, self.tally = {}, {}, Counter()
        self.has_age, self.loaded, self.present = False, None, set()
        for source in SOURCES:
            self.write(source, 0)
            self.write(source, 1)
        self.build()
        gb.svd(self.out, 2)

    def run(self, steps):
        """Each kind of step comes up before any comes again."""
        kinds = [self.build, self.load] * 2 + [self.crash, self.race, self.rollback, self.gc, self.refresh, self.diff]
        plan = [step for _ in range(0, steps, len(kinds)) for step in self.rng.sample(kinds, len(kinds))]
        for step in [*plan[:steps], self.build, self.load, self.sweep]:
            self.edit()
            step()
            self.check_snapshots()
        return self.tally

    # The input

    def write(self, source, slot, folder=None):
        rng = self.rng

        def person():
            return f"p{rng.randrange(6 * SLOTS + 6)}"

        own = rng.sample(range(6 * slot, 6 * slot + 6), rng.randrange(3, 7))
        rows = {
            "people": lambda n: {
                "who": f"p{n}",
                "name": rng.choice(TEXTS),
                "tags": rng.choice([None, [], ["a"], ["a", TEXTS[3]]]),
                "age": rng.choice([None, 30, 40]),
            },
            "links": lambda n: {"who": f"p{n % 3}", "other": rng.choice(["p0", person()]), "weight": rng.randint(1, 2)},
            "payments": lambda n: {
                "id": f"t{n}",
                "who": f"p{n}",
                "other": f"p{rng.randrange(2)}",
                "note": rng.choice(TEXTS),
            },
            "words": lambda n: {"who": person(), "word": f"w{rng.randrange(12)}"},
        }[source]
        file = (folder or self.folder / "input") / source / f"{slot}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{json.dumps(rows(n))}\n" for n in own))

    def edit(self):
        for _ in range(self.rng.randrange(3)):
            source, slot = self.rng.choice(SOURCES), self.rng.randrange(SLOTS)
            file = self.folder / "input" / source / f"{slot}.jsonl"
            if file.exists() and len(list(file.parent.iterdir())) > 1 and self.rng.random() < 0.4:
                file.unlink()
            else:
                self.write(source, slot)
        self.has_age ^= self.rng.random() < 0.05

    def spec(self, folder=None):
        spec = json.loads(json.dumps(MAPPINGS)) | {"name": "story", "tasks": {"size": self.task_size}}
        spec["vertices"]["Person"]["properties"] |= {"age": "long"} if self.has_age else {}
        return spec | {"sources": {it: str((folder or self.folder / "input") / it) for it in SOURCES}}

    def fresh(self, spec):
        shutil.rmtree(self.folder / "fresh", ignore_errors=True)
        return model.content(gb.build(spec, out=self.folder / "fresh"))

    # The steps

    def build(self):
        graph = gb.build(self.spec(), self.engine, out=self.out)
        assert model.content(graph) == self.fresh(self.spec())
        assert gb.open_graph(self.out).id == gb.build(self.spec(), out=self.out).id == graph.id

    def crash(self):
        before = model.content(gb.open_graph(self.out))
        self.write("links", 0)
        with model.killed_at(int(2 ** self.rng.uniform(0, 9))):
            gb.build(self.spec(), out=self.out)
        assert model.content(gb.open_graph(self.out)) in (before, self.fresh(self.spec()))

    def race(self):
        """Two builds with other input, some of it never seen before, and a gc that keeps the least that it may."""
        rival = self.folder / "rival"
        shutil.rmtree(rival, ignore_errors=True)
        shutil.copytree(self.folder / "input", rival)
        self.write("people", self.rng.randrange(SLOTS, 9), rival)
        self.write("links", 1)
        specs = [self.spec(), self.spec(rival)]
        expected = list(map(self.fresh, specs))

        def racer(spec):
            with leases.lease(Location(self.out)):  # or gc may take the loser's snapshot before it is read here
                graph = gb.build(spec, out=self.out)
                return model.content(graph), model.uids(graph)

        with ThreadPoolExecutor(2) as pool:
            racers = [pool.submit(racer, spec) for spec in specs]
            for _ in range(3):
                gb.gc(self.out, keep=1, grace_hours=0)
            for own, (content, uids) in zip(expected, (it.result() for it in racers), strict=True):
                assert content == own
                self.check_uids(uids)

    def rollback(self):
        old = self.rng.choice(self.kept())
        if self.rng.random() < 0.3:
            with model.killed_at(self.rng.randrange(40)):
                gb.rollback(self.out, old)
        latest = gb.rollback(f"{self.out}@{old}", engine=self.engine)
        assert (model.content(latest), gb.open_graph(self.out).id) == (self.contents[old], latest.id)
        if not latest.find_result("svd"):  # it went with a withdrawn snapshot, and gc has taken the older ones
            self.refresh()

    def gc(self):
        keep, before = self.rng.randint(1, 3), self.kept()
        with mock.patch.object(leases, "LAPSE_SECONDS", self.rng.choice([-5, 600])):  # as if killed jobs were long dead
            if self.rng.random() < 0.3:
                with model.killed_at(self.rng.randrange(40)):
                    gb.gc(self.out, keep, grace_hours=0)
            gb.gc(self.out, keep, grace_hours=0)
        last = [it.id for it in gb.history(self.out)][-keep:]
        assert set(self.kept()) >= {*last, self.loaded} & set(before)

    def refresh(self):
        gb.svd(self.out, 2)

    def diff(self):
        old, new = (gb.open_graph(f"{self.out}@{self.rng.choice(self.kept())}") for _ in range(2))
        found = gb.diff(old, new, engine=self.engine)
        assert [found.vertices[:3], found.edges[:3]] == model.differences(old, new)

    def load(self):
        results = ["svd"] if self.rng.random() < 0.9 else None
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            with self.database.killed(self.rng) if self.loaded else nullcontext():
                gb.load(f"{self.out}@{self.rng.choice(self.kept())}", self.database.target, results=results)
        graph = gb.open_graph(self.out)
        loaded = gb.load(graph, self.database.target, self.engine, results=results)
        assert not [note for note in loaded.notes if "is gone" in note or "by hand" in note]
        self.loaded = graph.id
        self.tally[["whole loads", "deltas", "deltas after a half-applied load"][min(len(loaded.since), 2)]] += 1
        assert self.database.rows() == self.database.whole(graph, results)

    def sweep(self):
        """In the end the graph's folders hold only what the latest snapshot reaches."""
        with mock.patch.object(leases, "LAPSE_SECONDS", -5):
            gb.gc(self.out, 1, grace_hours=0)
        graph, root = gb.open_graph(self.out), Location(self.out)
        stored = [*(root / "snapshots").files(), *(root / "results").files()]
        assert set(stored) == {*graph.folder.files(), *graph.results()["svd"].folder.files()}
        assert verify(graph) == []

    # What always holds

    def kept(self):
        return [it.id for it in gb.history(self.out) if not it.is_collected]

    def check_uids(self, uids):
        assert all(self.ledger.setdefault(vertex, uid) == uid for vertex, uid in uids.items())
        assert len(set(self.ledger.values())) == len(self.ledger)

    def check_snapshots(self):
        kept = self.kept()
        for id in self.contents.keys() - kept:
            with fails(f"Snapshot {id} ", "removed by `gc`"):
                gb.open_graph(f"{self.out}@{id}")
            del self.contents[id]
            self.tally["collected"] += 1
        for graph in (gb.open_graph(f"{self.out}@{id}") for id in kept):
            if graph.id not in self.contents:
                self.contents[graph.id], uids = model.content(graph), model.uids(graph)
                self.tally["snapshots"] += 1
                self.tally["keys that came back"] += len(uids.keys() & self.ledger.keys() - self.present)
                self.check_uids(uids)
                self.present = set(uids)
            assert {graph.folder / it.path for it in graph.manifest.files()} <= set(graph.folder.files())
