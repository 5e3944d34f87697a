"""Workspaces. With GRAPHBUILDER_LONG=1 every test that takes `space` runs on Spark as well."""

import os

import pytest

from linalg_ops import Workspace

# Small matrices take four or more tasks, and every vector goes through files. On Spark a task costs more.
SETTINGS = {
    "memory": {},
    "spread": {"block_bytes": 1 << 13, "memory": 0},
    "spark": {"block_bytes": 1 << 15, "memory": 0},
}


@pytest.fixture(params=["memory", "spread", *["spark"] * bool(os.environ.get("GRAPHBUILDER_LONG"))])
def space(request, tmp_path):
    engine = request.getfixturevalue("spark_engine") if request.param == "spark" else "embedded"
    with Workspace(engine, tmp_path / "scratch", **SETTINGS[request.param]) as workspace:
        yield workspace


@pytest.fixture
def spread(engine, tmp_path):
    """Fully distributed, on both engines in every run."""
    with Workspace(engine, tmp_path / "scratch", **SETTINGS["spread"]) as workspace:
        yield workspace
