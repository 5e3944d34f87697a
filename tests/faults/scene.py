"""A graph with one snapshot, the input for its next, and a reader that never stops looking."""

import contextlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import yaml

from graphbuilder_engine.storage import Location
from graphbuilder_ops import build, open_graph
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.store.log import Log
from tests.faults.victim import moments
from tests.support import edges


class Version(NamedTuple):
    spec: Path
    edges: list
    """What the graph must hold, worked out without GraphBuilder."""


def new_version(rng, folder, store, rows=600):
    """Every stage has work to do, in several tasks."""
    pairs = [(f"v{rng.randrange(rows // 2)}", f"v{int(rows * rng.random() ** 3)}") for _ in range(rows)]
    name = f"{rng.getrandbits(48):x}"
    data = Location(str(store)) / "input" / f"{name}.csv"
    data.write("\n".join(["from,to", *map(",".join, pairs)]).encode())
    spec = {
        "name": "faults",
        "as": "edges",
        "sources": {"input": data.uri},
        "tabulate": [{"function": "wc"}],
        "transform": {"self_loops": "drop"},
        "partition": {"parts": 3},
        "tasks": {"size": 32 << 10},
    }
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(spec))
    counted = [(src, dst, float(count)) for (src, dst), count in Counter(pairs).items() if src != dst]
    return Version(folder / f"{name}.yaml", sorted(counted, key=repr))


def contents(graph):
    order = [("src", "ascending"), ("dst", "ascending")]
    return graph.vertices().to_pylist(), graph.edges().sort_by(order).to_pylist(), graph.placement().to_pylist()


@contextlib.contextmanager
def reader(root, versions):
    """Fails unless, all the while, the latest snapshot is whole and one of the versions, and never goes back."""
    done = threading.Event()

    def read():
        last = 0
        while True:
            finished, graph = done.wait(0.2), open_graph(root)
            assert graph.id >= last
            assert verify(graph) == []
            assert edges(graph, "weight") in [version.edges for version in versions]
            if finished:
                return
            last = graph.id

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            yield
        finally:
            done.set()
        reading.result()


class Scene:
    def __init__(self, rng, folder, store):
        self.root, self.old, self.new = f"{store}/graph", *(new_version(rng, folder, store) for _ in range(2))
        build(self.old.spec, out=self.root)
        build(self.old.spec, out=f"{store}/unbroken")
        with moments() as self.moments:
            self.unbroken = build(self.new.spec, out=f"{store}/unbroken")

    @contextlib.contextmanager
    def watched(self):
        """Around a build that meets a fault. Afterwards a rerun must give just what the unbroken run gave."""
        with reader(self.root, [self.old, self.new]):
            yield
            rerun = build(self.new.spec, out=self.root)
        assert edges(rerun, "weight") == self.new.edges
        assert contents(rerun) == contents(self.unbroken)
        assert Log(rerun.root).numbers() == [1, 2]

    def require_honest(self, status, printed):
        """A build that says it succeeded has published, and one that failed says why."""
        assert (status == 0 and open_graph(self.root).id == 2) or (status == 1 and "Error: " in printed), printed
