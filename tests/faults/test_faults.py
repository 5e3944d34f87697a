"""Seeded rounds of faults. A round's seed picks its kind of fault, its data, its store and its moment."""

import itertools
import random
import signal
from collections import Counter
from functools import partial

import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops import build, open_graph
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.spec.model import STAGES
from tests.faults.proxy import HANG, faulty_s3
from tests.faults.scene import Scene, new_version, reader
from tests.faults.victim import Build, Fault, race
from tests.support import cli, edges


def killed_in(phase, rng, folder, bucket, _endpoint):
    scene = Scene(rng, folder, rng.choice([folder, bucket]))
    with scene.watched():
        status, printed = Build(scene.new.spec, scene.root, Fault(phase, rng.randint(1, scene.moments[phase]))).wait()
        assert status == -signal.SIGKILL, printed
        assert open_graph(scene.root).id in {"commit": (1, 2), "tidy": (2,)}.get(phase, (1,))


def full_disk(rng, folder, _bucket, _endpoint):
    scene, phase = Scene(rng, folder, folder), rng.choice([*STAGES, "commit"])
    moment = rng.randint(1, 6 if phase == "commit" else scene.moments[phase])  # a commit writes nothing later
    with scene.watched():
        status, printed = Build(scene.new.spec, scene.root, Fault(phase, moment, room=rng.randrange(300))).wait()
        assert (status, open_graph(scene.root).id) == (1, 1), printed
        assert "File too large" in printed


def s3_errors(rng, folder, bucket, endpoint):
    """A few requests, the commit among them, fail up to six times in a row, before or after they take effect."""
    scene, turns, left, spoilt = Scene(rng, folder, bucket), itertools.count(), Counter(), []
    chosen = set(rng.sample(range(200), 3))

    def decide(method, path):
        if next(turns) in chosen or (method == "PUT" and "/log/" in path and (method, path) not in left):
            left[method, path] = rng.choice([1, 1, 2, 2, 3, 6])
        if not left[method, path]:
            return True, None
        left[method, path] -= 1
        spoilt.append(path)
        return rng.random() < 0.5, rng.choice([500, 503])

    with scene.watched(), faulty_s3(endpoint, decide) as proxy:
        scene.require_honest(*Build(scene.new.spec, scene.root, variables={"AWS_ENDPOINT_URL": proxy}).wait())
    assert spoilt


def s3_timeouts(rng, folder, bucket, endpoint):
    """The commit and one other PUT take effect, but their answers never come."""
    scene, turns, chosen, lost = Scene(rng, folder, bucket), itertools.count(), rng.randrange(30), []

    def decide(method, path):
        if method == "PUT" and path not in lost and (next(turns) == chosen or path.endswith("/log/0000000002.json")):
            lost.append(path)
            return True, HANG
        return True, None

    with scene.watched(), faulty_s3(endpoint, decide) as proxy:
        variables = {"AWS_ENDPOINT_URL": proxy, "GRAPHBUILDER_S3_TIMEOUT": "3"}
        status, printed = Build(scene.new.spec, scene.root, variables=variables).wait()
        assert (status, open_graph(scene.root).id, len(lost)) == (0, 2, 2), printed


def eight_racing(rng, folder, bucket, _endpoint):
    """Some of the builds may be twins, which share their work."""
    store = rng.choice([folder, bucket])
    old, *new = (new_version(rng, folder, store) for _ in range(1 + rng.choice([1, 3, 8, 8])))
    root = build(old.spec, out=f"{store}/graph").root.uri
    with reader(root, [old, *new]):
        results = race([version.spec for version in itertools.islice(itertools.cycle(new), 8)], root)
    assert [status for status, _ in results] == [0] * 8, "".join(text for status, text in results if status)
    snapshots = [open_graph(f"{root}@{number}") for number in range(1, len((Location(root) / "log").files()) + 1)]
    assert not any(map(verify, snapshots))
    assert {repr(edges(it, "weight")) for it in snapshots} == {repr(version.edges) for version in (old, *new)}
    assert len(snapshots) == len(new) + 1 or len(new) == 3  # a twin may come after another input's commit
    ledger = {(row["key"], row["uid"]) for snapshot in snapshots for row in snapshot.vertices().to_pylist()}
    assert len(ledger) == len({key for key, _ in ledger}) == len({uid for _, uid in ledger})


KINDS = {f"killed_in_{phase}": partial(killed_in, phase) for phase in (*STAGES, "commit", "tidy")}
KINDS |= {kind.__name__: kind for kind in (full_disk, s3_errors, s3_timeouts, eight_racing)}


def test_readers_see_only_whole_snapshots_and_a_rerun_equals_an_unbroken_run(seed, tmp_path, bucket, minio):
    print(kind := list(KINDS)[seed % len(KINDS)])
    KINDS[kind](random.Random(seed), tmp_path, bucket, minio)


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (lambda file: file.delete(), "is missing"),
        (lambda file: file.write(file.read()[:-9]), "bytes instead of"),
        (lambda file: file.write(file.read()[::-1]), "was altered"),
    ],
)
def test_verify_finds_a_missing_cut_or_altered_file_on_s3(tmp_path, bucket, damage, finding):
    rng = random.Random(finding)
    graph = build(new_version(rng, tmp_path, bucket).spec, out=f"{bucket}/graph")
    damage(file := graph.folder / rng.choice(graph.manifest.files()).path)
    assert any(file.uri in line and finding in line for line in cli("verify", graph.root, status=1).splitlines())
