"""Workspaces. With GRAPHBUILDER_LONG=1 every test that takes `space` runs on Spark as well."""

import os

import pytest

from linalg_ops import Workspace

SPREAD = {"block_bytes": 8192, "memory": 0}  # small matrices take many tasks, and every vector goes through files


@pytest.fixture(params=["memory", "spread", *["spark"] * bool(os.environ.get("GRAPHBUILDER_LONG"))])
def space(request, tmp_path):
    engine = request.getfixturevalue("spark_engine") if request.param == "spark" else "embedded"
    with Workspace(engine, tmp_path / "scratch", **({} if request.param == "memory" else SPREAD)) as workspace:
        yield workspace


@pytest.fixture
def spread(engine, tmp_path):
    """Fully distributed, on both engines in every run."""
    with Workspace(engine, tmp_path / "scratch", **SPREAD) as workspace:
        yield workspace
