"""The verify job: is every file of a snapshot there and unchanged, and do the files agree with each other?"""

from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import DamagedFileError, Location
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.store.entries import MANIFEST, REPAIR
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.integrity import problem
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import PAGE

REMEDY = "Restore these files from a copy, or run `graphbuilder repair` on the graph."


def verify(graph: Graph, engine: Any = "embedded") -> list[str]:
    """What is wrong with the log, the snapshot and the results that serve it; nothing if they are whole."""
    log = Log(graph.root)
    entries = filter(None, in_threads(log.numbers(), partial(_entry_problem, log)))
    results = (log.root / result.path / MANIFEST for result in graph.damaged_results().values())
    return [*entries, *(f"{file} is missing or was altered." for file in results), *_file_problems(graph, engine)]


def _entry_problem(log: Log, number: int) -> str | None:
    try:
        log.written(number)
    except DamagedFileError as error:
        return str(error).removesuffix(f" {REPAIR}")
    return None


def _file_problems(graph: Graph, engine: Any) -> list[str]:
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
        f"{folder / file.path} {found}" for (folder, file, _), (found, _) in zip(checks, results, strict=True) if found
    ]
    if not problems and sum(degrees for _, degrees in results) != 2 * sum(file.rows for file in manifest.edge_files()):
        problems.append("The vertices' degrees do not add up to the edges.")
    listed = {folder / file.path for folder, file, _ in checks} | {folder / MANIFEST for folder in folders}
    found = [file for folder in folders for file in folder.files()]
    strangers = [file for file in found if file not in listed and not file.name.startswith(".")]
    misleading = "is not part of the snapshot, and would mislead other readers. Move it away."
    return problems + [f"{file} {misleading}" for file in strangers]


def _check(vertices: int, check: tuple[Location, DataFile, int | None]) -> tuple[str | None, int]:
    """The file's problem, and the sum of the degrees in it."""
    folder, file, first_id = check
    if found := problem(folder, file):
        return found, 0
    if file.path == PAGE or file.path.startswith("model/"):
        return None, 0
    section = file.path.partition("/")[0]
    wanted = {"edges": ["src", "dst"], "vertices": ["id"], "placement": ["id", "in_degree", "out_degree"]}.get(
        section, []
    )
    table = pq.ParquetFile((folder / file.path).read_buffer()).read(wanted, use_threads=False)
    columns = [column.to_numpy() for column in table.columns]
    if table.num_rows != file.rows:
        return f"has {table.num_rows:,} rows instead of {file.rows:,}.", 0
    if first_id is not None and not np.array_equal(columns[0], np.arange(first_id, first_id + file.rows)):
        return "does not hold its range of ids.", 0
    if section == "edges" and not all(ids.min() >= 0 and ids.max() < vertices for ids in columns):
        return "names a vertex that does not exist.", 0
    return None, sum(int(degrees.sum()) for degrees in columns[1:]) if section == "placement" else 0
