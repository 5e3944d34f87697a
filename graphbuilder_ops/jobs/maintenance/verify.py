"""The verify job: is every file of a snapshot there and unchanged, and do the files agree with each other?"""

import hashlib
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import PAGE


def verify(graph: Graph, engine: Any = "embedded") -> list[str]:
    """What is wrong with the snapshot and the results that serve it; nothing if they are whole."""
    manifest = graph.manifest
    first_ids: dict[str, int] = {}
    folders = {graph.folder: manifest.files()} | {
        result.folder: result.manifest.all_files() for result in graph.results().values()
    }
    numbered = [
        (kind.first_id, files) for kind in manifest.vertex_types.values() for files in (kind.files, kind.placement)
    ]
    for first_id, files in [*numbered, *((0, files) for folder, files in folders.items() if folder != graph.folder)]:
        starts = first_id + np.cumsum([0, *(file.rows for file in files)])
        first_ids |= {file.path: int(start) for file, start in zip(files, starts, strict=False)}
    checks = [(folder, file, first_ids.get(file.path)) for folder, files in folders.items() for file in files]
    with open_job(graph, engine) as job, job.step("verify"):
        results = job.engine.map(checks, partial(_check, manifest.statistics.vertices))
    problems = [
        f"{folder / file.path} {problem}"
        for (folder, file, _), (problem, _) in zip(checks, results, strict=True)
        if problem
    ]
    if not problems and sum(degrees for _, degrees in results) != 2 * sum(file.rows for file in manifest.edge_files()):
        problems.append("The vertices' degrees do not add up to the edges.")
    listed = {folder / file.path for folder, file, _ in checks} | {folder / "manifest.json" for folder in folders}
    found = [file for folder in folders for file in folder.files()]
    strangers = [file for file in found if file not in listed and not file.name.startswith(".")]
    return problems + [f"{file} is not part of the snapshot, and would mislead other readers." for file in strangers]


def _check(vertices: int, check: tuple[Location, DataFile, int | None]) -> tuple[str | None, int]:
    """The file's problem, and the sum of the degrees in it."""
    folder, file, first_id = check
    try:
        data = (folder / file.path).read()
    except FileNotFoundError:
        return "is missing.", 0
    if len(data) != file.bytes:
        return f"has {len(data):,} bytes instead of {file.bytes:,}.", 0
    if hashlib.sha256(data).hexdigest() != file.sha256:
        return "was altered: its checksum differs.", 0
    if file.path == PAGE:
        return None, 0
    section = file.path.partition("/")[0]
    wanted = {"edges": ["src", "dst"], "vertices": ["id"], "placement": ["id", "in_degree", "out_degree"]}.get(
        section, []
    )
    table = pq.ParquetFile(pa.BufferReader(data)).read(wanted, use_threads=False)
    columns = [column.to_numpy() for column in table.columns]
    if table.num_rows != file.rows:
        return f"has {table.num_rows:,} rows instead of {file.rows:,}.", 0
    if first_id is not None and not np.array_equal(columns[0], np.arange(first_id, first_id + file.rows)):
        return "does not hold its range of ids.", 0
    if section == "edges" and not all(ids.min() >= 0 and ids.max() < vertices for ids in columns):
        return "names a vertex that does not exist.", 0
    return None, sum(int(degrees.sum()) for degrees in columns[1:]) if section == "placement" else 0
