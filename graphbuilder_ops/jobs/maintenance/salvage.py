"""What a damaged snapshot still knows of the uids."""

import contextlib
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import code_version
from graphbuilder_ops.jobs.lifecycle import Job
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import Log, SnapshotRef
from graphbuilder_ops.store.manifest import Cut, DataFile, Manifest, StageReport, Statistics, VertexType
from graphbuilder_ops.store.parquet import ParquetFile


def salvaged(job: Job, log: Log, snapshot: SnapshotRef, damaged: list[DataFile]) -> Graph:
    """The snapshot with only its whole files of vertices and retired keys. It serves as a ledger, and nothing else."""
    folder = log.root / snapshot.path
    if isinstance(manifest := log.remaining_manifest(snapshot), Manifest):
        for files in (manifest.retired, *(kind.files for kind in manifest.vertex_types.values())):
            files[:] = [file for file in files if file not in damaged]
    else:
        manifest = _from_files(job, folder, without_content(snapshot))
    return Graph(log.root, snapshot.id, folder, manifest)


def _from_files(job: Job, folder: Location, manifest: Manifest) -> Manifest:
    """Without a manifest, a file counts as whole if it can be read."""
    files = [file for section in ("vertices", "retired") for file in (folder / section).files()]
    paths = [file.uri.removeprefix(f"{folder}/") for file in files]
    for file, schema, last_uid in filter(None, job.engine.map(paths, partial(_described, folder))):
        manifest.next_uid = max(manifest.next_uid, last_uid + 1)
        if file.path.startswith("retired/"):
            manifest.retired.append(file)
        else:
            type = unquote(file.path.split("/")[1].removeprefix("type="))
            properties = pa.schema(column for column in schema if column.name not in tables.VERTEX.names)
            manifest.vertex_types.setdefault(type, VertexType(properties=properties)).files.append(file)
    return manifest


def _described(folder: Location, path: str) -> tuple[DataFile, pa.Schema, int] | None:
    data = (folder / path).read_buffer()
    with contextlib.suppress(OSError, pa.ArrowException, KeyError):
        (rows := ParquetFile(data, page_checksum_verification=True).read()).validate(full=True)
        file = DataFile(path=path, rows=len(rows), bytes=data.size, sha256="")
        return (file, rows.schema, pc.max(rows["uid"]).as_py()) if len(rows) else None
    return None


def without_content(snapshot: SnapshotRef) -> Manifest:
    """The manifest of a graph with no vertices, which no build gives."""
    statistics = Statistics(
        vertices=0,
        edges=0,
        isolated_vertices=0,
        max_degree=0,
        degree_distribution=[],
        hubs=[],
        power_law_exponent=None,
        power_law_min_degree=None,
    )
    return Manifest(
        name="ledger",
        code_version=code_version(),
        as_of=snapshot.as_of,
        spec={},
        spec_digest="",
        build_digest="",
        inputs={},
        salt=0,
        next_uid=snapshot.next_uid,
        vertex_types={},
        edge_types={},
        rejected=[],
        retired=[],
        stages={stage: StageReport() for stage in STAGES},
        partition=Cut(method="none", parts=1, replication_factor=1, balance=1, edges=[0], owned_vertices=[0]),
        statistics=statistics,
    )
