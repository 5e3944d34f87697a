"""linalg_ops beside MLlib, SciPy and NumPy. Times are of the computation alone. docs/linalg.md has the figures.

svd.py edges FILE FOLDER              turn an edge list of integers into a matrix in FOLDER
svd.py sparse ENTRIES FOLDER          write a square power-law matrix with ten entries a row
svd.py tall ROWS COLUMNS FOLDER       write a dense matrix
svd.py compare FOLDER CONTENDER...    embedded, spark, distributed (on Spark), mllib, scipy; ours take a :METHOD
svd.py product SIDE                   a dense block product beside NumPy's
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.dataset
import scipy.sparse
import scipy.sparse.linalg
from measure import HERE

import linalg_ops as la
from linalg_ops.matrices.coordinates import EntryBlock
from linalg_ops.matrices.tiles import Entries

RANK = 20
TOLERANCE = 1e-10  # MLlib's, on the same relative residual
PART_ENTRIES = 2_500_000


def edges(file: str, folder: str) -> None:
    options = pyarrow.csv.ReadOptions(autogenerate_column_names=True), pyarrow.csv.ParseOptions(delimiter="\t")
    with la.Workspace() as space:
        la.read_entries(space, pyarrow.csv.read_csv(file, *options), "f0", "f1", None).write_parquet(folder)


def sparse(entries: str, folder: str) -> None:
    """The degrees of make_edges.py, with the ids scattered."""
    count = int(entries)
    side = count // 10

    def part(start: int) -> EntryBlock:
        def read() -> Entries:
            rng, length = np.random.default_rng(start), min(PART_ENTRIES, count - start)
            rows, cols = ((side * rng.random(length) ** skew).astype(np.int64) * 7919 % side for skew in (2, 4))
            return Entries(rows, cols, rng.uniform(0.5, 1.5, length))

        return EntryBlock(read, min(PART_ENTRIES, count - start))

    with la.Workspace() as space:
        la.CoordinateMatrix(space, (side, side), list(map(part, range(0, count, PART_ENTRIES)))).write_parquet(folder)


def tall(rows: str, columns: str, folder: str) -> None:
    shape = int(rows), int(columns)
    mixing = np.linalg.qr(np.random.default_rng(0).standard_normal((shape[1],) * 2))[0]
    mixing /= np.sqrt(np.arange(1, shape[1] + 1))[:, None]

    def block(start: int, stop: int) -> np.ndarray:
        return np.random.default_rng(start).standard_normal((stop - start, shape[1])) @ mixing

    with la.Workspace() as space:
        la.RowMatrix.generate(space, shape, block).write_parquet(folder)


def compare(folder: str, *contenders: str) -> None:
    """Each contender runs in a process of its own. Values are compared with the first's."""
    first = None
    for name in contenders:
        command = [HERE / "peers/svd_mllib.py", _kind(folder), folder, RANK] if name == "mllib" else None
        command = [sys.executable, *map(str, command or [__file__, "run", folder, name])]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
        values = np.array(found.pop("values"))
        first = values if first is None else first
        difference = f"largest {values[0]:.12g}, last {values[-1]:.12g}, off by {np.abs(values / first - 1).max():.0e}"
        print(f"{name:<22} {found.pop('seconds'):7.2f} s  {difference}  {found or ''}", flush=True)


def run(folder: str, contender: str) -> None:
    name, _, method = contender.partition(":")
    found = _scipy(folder) if name == "scipy" else ours(folder, name, method or "auto")
    print(json.dumps(found | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}))


def product(side: str) -> None:
    a, b = np.random.default_rng(0).standard_normal((2, int(side), int(side)))
    expected, numpy_seconds = _timed(lambda: a @ b)
    with la.Workspace() as space:
        left, right = (la.BlockMatrix.from_numpy(space, array) for array in (a, b))
        found, seconds = _timed(lambda: left @ right)
        error = np.abs(found.to_numpy() - expected).max()
    print(f"NumPy {numpy_seconds:.2f} s, blocks {seconds:.2f} s, largest difference {error:.0e}")


def ours(folder: str, name: str, method: str) -> dict:
    engine, read = "embedded" if name == "embedded" else "spark", {"rows": la.read_rows, "entries": la.read_entries}
    with la.Workspace(engine, **({"memory": 0} if name == "distributed" else {})) as space:
        space.map([0], int)  # starts the engine
        matrix, layout_seconds = _timed(lambda: read[_kind(folder)](space, folder).operator(RANK))
        found, seconds = _timed(lambda: la.svd(matrix, RANK, method=method, tolerance=TOLERANCE))
    return {
        "seconds": seconds,
        "values": found.values.tolist(),
        "method": found.method,
        "passes": found.passes,
        "jobs": found.usage.jobs,
        "read_mb": found.usage.bytes_read >> 20,
        "written_mb": found.usage.bytes_written >> 20,
        "layout_seconds": round(layout_seconds, 1),
    }


def _scipy(folder: str) -> dict:
    rows, cols, values = (column.to_numpy() for column in pyarrow.dataset.dataset(folder).to_table().columns)
    matrix = scipy.sparse.csr_array((values, (rows.astype(np.int32), cols.astype(np.int32))))
    # svds squares its tolerance before it gives it to ARPACK.
    (_, found, _), seconds = _timed(lambda: scipy.sparse.linalg.svds(matrix, RANK, tol=TOLERANCE**0.5, rng=0))
    return {"seconds": seconds, "values": sorted(found, reverse=True)}


def _kind(folder: str) -> str:
    return "rows" if "vector" in pyarrow.dataset.dataset(Path(folder)).schema.names else "entries"


def _timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


if __name__ == "__main__":
    commands = {command.__name__: command for command in (edges, sparse, tall, compare, run, product)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs="+")
    given = parser.parse_args()
    commands[given.command](*given.arguments)
