"""Places on a disk that cannot be written."""

import re

import pytest

from graphbuilder_engine.errors import is_worth_retrying
from graphbuilder_ops import build, export, load
from tests.support import build_edges


@pytest.mark.parametrize("below", ["new", "deep/down/new"])
@pytest.mark.parametrize("job", ["build", "export", "load"])
def test_a_place_under_a_file_names_that_file(tmp_path, job, below):
    graph, file = build_edges(tmp_path, "e.csv", "a,b\nx,y\n"), tmp_path / "e.csv"
    jobs = {
        "build": lambda place: build({"as": "edges", "sources": {"input": str(file)}}, out=place),
        "export": lambda place: export(graph, "csv", place),
        "load": lambda place: load(graph, place),
    }
    with pytest.raises(OSError, match=re.escape(f"{file} is not a folder")) as raised:
        jobs[job](file / below)
    assert not is_worth_retrying(raised.value)
    assert file.read_text() == "a,b\nx,y\n"
