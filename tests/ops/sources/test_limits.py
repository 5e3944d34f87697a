"""Input past a limit is refused, and input that is only awkward is read, with little memory and processor time."""

import bz2
import gzip
import os
import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops

DEEP = 200_000
MEGABYTE = 1 << 20


def page(text):
    return f"<page><title>A</title><ns>0</ns><id>1</id><revision><text>{text}</text></revision></page>".encode()


def one_long_value():
    sink, long = pa.BufferOutputStream(), pa.DictionaryArray.from_arrays(np.zeros(30_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"src": long, "dst": pa.repeat("a", len(long))}), sink, store_schema=False)
    return sink.getvalue().to_pybytes()


FILES = {
    "line.csv.gz": ("edges", lambda: gzip.compress(b"src,dst\na,b\n") + gzip.compress(b"x" * MEGABYTE) * 9000, "64 MB"),
    "rows.csv.bz2": (
        "edges",
        lambda: bz2.compress(b"src,dst\n") + bz2.compress((b"a" * 9000 + b",b\n") * 999) * 9000,
        "500 times",
    ),
    "pages.xml.bz2": (
        "wiki-links",
        lambda: bz2.compress(b"<mediawiki>") + bz2.compress(page("a" * MEGABYTE) * 9) * 9000,
        "500 times",
    ),
    "deep.jsonl": (
        "edges",
        lambda: b'{"a": 1, "b": 2, "c": %s%s}\n' % (b"[" * DEEP, b"]" * DEEP),
        ":1: this line is nested",
    ),
    "deep.html": ("web-links", lambda: b"<div>" * DEEP, "nested over the limit"),
    "deep.xml": ("wiki-words", lambda: b"<mediawiki>%s</mediawiki>" % page("{{a|[[b|" * DEEP), "Built"),
    "open.sgm": ("doc-words", lambda: b"<REUTERS><TEXT>%s</TEXT></REUTERS>" % (b"<TITLE>" * DEEP), "Built"),
    "long.parquet": ("edges", one_long_value, "2 vertices, 30,000 edges"),
}


@pytest.mark.parametrize("name", FILES)
def test_under_a_cap(tmp_path, name):
    def cap():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))  # it may have to compile kernels

    kind, make, expected = FILES[name]
    (tmp_path / name).write_bytes(make())
    command = [sys.executable, "-m", "graphbuilder_ops", "build", name, "--as", kind, "--out", "graph"]
    settings = ["--set=partition.method=grid"]
    done = subprocess.run(
        [*command, *settings], cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True, check=False
    )
    assert expected in done.stdout + done.stderr
    assert (done.returncode, "Traceback" in done.stderr) == (0 if "Built" in done.stdout else 1, False)


@pytest.mark.parametrize("role", ["property", "key"])
def test_long_texts_that_rows_share_take_little_memory_and_scratch(tmp_path, role):
    rng, count = np.random.default_rng(1), 30_000
    texts, picks = [rng.bytes(5000).hex() for _ in range(20)], rng.integers(0, 20, count, np.int32)
    picks[:2000] = 0
    texts[0] = "a short start"
    shared = pa.DictionaryArray.from_arrays(pa.array(picks, mask=(picks == 1) & (role == "property")), texts)
    table = pa.table({"src": np.arange(count), "dst": shared if role == "key" else picks, "text": shared})
    pq.write_table(table.select(range(2 if role == "key" else 3)), tmp_path / "e.parquet", store_schema=False)
    script = """
import graphbuilder_ops, pyarrow
spec = {"as": "edges", "sources": {"input": "e.parquet"}, "tasks": {"size": "8MB", "threads": 2}}
graphbuilder_ops.build(spec, out="graph", overrides=["partition.method=grid"])
print(pyarrow.default_memory_pool().max_memory())
"""
    peak = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert int(peak) < 150 * MEGABYTE  # the texts are 280 MB
    assert sum(file.stat().st_size for file in (tmp_path / "graph").rglob("*")) < 40 * MEGABYTE
    graph = graphbuilder_ops.open_graph(tmp_path / "graph")
    keys, edges = graph.vertices()["key"], graph.edges()
    found = keys.take(edges["dst"]) if role == "key" else edges["text"]
    assert found.equals(table["text"].take(keys.take(edges["src"]).cast(pa.int64())).cast(pa.string()))
