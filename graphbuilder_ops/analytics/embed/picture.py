"""A map of a sample of the embeddings."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_engine.workspace import one_blas_thread
from graphbuilder_ops.reports.drawing import caption, draw, in_turns, listed, table, vertex_picture, vertex_table
from graphbuilder_ops.reports.regions import Region, regions
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.results import Result
from linalg_ops.formats.vectors import as_array

_FILES, _SAMPLE, _POINTS = 8, 16_000, 600
_NEAREST, _STEPS = 12, 200
_TITLE = "Map of the embeddings"


def vector_map(subject: Subject, result: Result) -> Panel:
    files = result.manifest.files
    total = sum(file.rows for file in files)
    # Ids follow a hash of the key within each type, so a file's first rows are a random sample of their type.
    if total > _SAMPLE and len(files) > _FILES:
        hits = np.searchsorted(np.cumsum([file.rows for file in files]), (np.arange(_FILES) + 0.5) * total / _FILES)
        shares = np.bincount(hits, minlength=len(files)) / _FILES
    else:
        shares = np.array([file.rows / total for file in files])
    tasks = [
        (result.folder / file.path, math.ceil(_SAMPLE * share))
        for file, share in zip(files, shares, strict=True)
        if share
    ]
    sample = pa.concat_tables(subject.engine.map(tasks, _first_rows) or [result.schema.empty_table()])
    column = "id" if result.snapshot == subject.graph.id else "uid"
    vertices = subject.vertices(sample[column].to_numpy(), column)
    rows = sample["vector"].take(pc.index_in(vertices[column], sample[column]))
    vectors = as_array(rows, rows.type.list_size)
    usable = np.flatnonzero(vectors.any(axis=1))
    chosen = np.sort(usable[in_turns(vertices.take(usable).to_pylist())[:_POINTS]])
    if len(chosen) < 2:
        return Panel(_TITLE, "", "Too few vertices have a vector.")
    with one_blas_thread():
        places = t_sne(vectors[chosen])
    shown, types = vertices.take(chosen).to_pylist(), list(subject.graph.manifest.vertex_types)
    found = regions(subject, shown, places)
    named = [(f"{number}. {region.names[0]}", region.members) for number, region in enumerate(found, 1)]
    body = vertex_picture(shown, places, [], types, 0 if found else 16, named)
    if found:
        rows = [_about(number, region, shown) for number, region in enumerate(found, 1)]
        body += draw("more", "The clusters", table(("Cluster", "Linked to", "Holds", "Such as"), rows))
    among = f" from a sample of {len(sample):,}" * (len(sample) < total)
    note = (
        f"Vertices lie close if their edges are alike. These are {len(chosen):,} vertices{among}, the best connected "
        f"of each type.{' A cluster is named after what its vertices are linked to.' * bool(found)}"
    )
    return Panel(_TITLE, body + vertex_table(shown), note)


def _about(number: int, region: Region, vertices: list[dict[str, Any]]) -> tuple[Any, ...]:
    members = sorted((vertices[at] for at in region.members), key=lambda vertex: -vertex["degree"])
    types = Counter(vertex["type"] for vertex in members).most_common()
    holds = listed(listed([f"{count:,}", type], " ") for type, count in types)
    return f"{number}.", listed(region.names, " · "), holds, listed(map(caption, members[:3]), " · ")


def _first_rows(task: tuple[Location, int]) -> pa.Table:
    file, count = task
    rows = tables.read_parquet(file, ["id", "uid", "vector"])
    return rows.take(np.arange(min(count, len(rows))))  # a slice would take the whole file to the driver


def t_sne(vectors: np.ndarray) -> np.ndarray:
    """Places in the plane at which each vector's nearest, by cosine, stay near. It starts from the first two PCs."""
    units, count = vectors / np.linalg.norm(vectors, axis=1, keepdims=True), len(vectors)
    nearest = np.argsort(3 * np.eye(count) - units @ units.T, axis=1, kind="stable")[:, : min(_NEAREST, count // 3 + 1)]
    wanted = np.zeros((count, count), np.float32)
    np.put_along_axis(wanted, nearest, 1, axis=1)
    wanted = (wanted + wanted.T) / (2 * wanted.sum())
    places = np.random.default_rng(0).normal(0, 1e-4, (count, 2)).astype(np.float32)
    start = np.linalg.svd(units - units.mean(axis=0), full_matrices=False)[0][:, :2]
    places[:, : start.shape[1]] += 0.1 * start
    speed = np.zeros_like(places)
    for step in range(_STEPS):
        squares, ones = np.square(places).sum(axis=1), np.ones(count, np.float32)
        closeness = 1 / (np.c_[-2 * places, squares + 1, ones] @ np.c_[places, ones, squares].T)
        np.fill_diagonal(closeness, 0)
        boost = 6 if step < _STEPS // 4 else 1  # clusters form first
        pull = (wanted - closeness / (boost * closeness.sum())) * closeness
        speed = 0.8 * speed + count / 2 * (pull @ places - pull.sum(axis=1, keepdims=True) * places)
        places += speed
    return places
