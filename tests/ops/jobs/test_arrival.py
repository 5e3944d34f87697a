from datetime import UTC, datetime

import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops import load_spec, open_graph
from graphbuilder_ops.sources.arrival import on_date
from tests.support import build, edges, fails, write

DAILY = {"as": "edges", "sources": {"input": "dt={date}/*.csv"}}
DAYS = {"dt=2025-03-01/e.csv": "a,b\nfirst,x\n", "dt=2025-03-02/e.csv": "a,b\nsecond,x\n"}


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("{date}", "2024-03-01"),
        ("{date-1d}/{date+31d:%Y/%m}", "2024-02-29/2024/04"),
        ("{date-6h:%d-%H}", "29-23"),
        ("{dates}/{other}/%Y", "{dates}/{other}/%Y"),
    ],
)
def test_dates_in_paths(written, filled):
    spec = load_spec({"as": "edges", "defaults": {"folder": written}, "sources": {"input": written}})
    source = on_date(spec, datetime(2024, 3, 1, 5, tzinfo=UTC)).sources["input"]
    assert (source.path, source.folder, spec.sources["input"].path) == ([filled], filled, [written])


def test_a_backfill_reads_its_own_day_and_is_published_once(tmp_path):
    build(tmp_path, DAILY, DAYS, as_of="2025-03-02")
    backfill, retried = (build(tmp_path, DAILY, as_of="2025-03-01") for _ in range(2))
    assert (edges(backfill), backfill.id, retried.id) == ([("first", "x")], 2, 2)
    assert edges(open_graph(tmp_path / "graph")) == [("second", "x")]


def test_one_day_is_gated_against_the_day_before(tmp_path):
    build(tmp_path, DAILY, DAYS | {"dt=2025-03-01/more.csv": "a,b\np,q\nr,s\nt,u\n"}, as_of="2025-03-01")
    with fails("gates.max_loss"):
        build(tmp_path, DAILY, as_of="2025-03-02")


def test_an_airflow_template_gets_a_hint(tmp_path):
    with fails("{{ ds }}", "Write a run's date like {date}"):
        build(tmp_path, {"as": "edges", "sources": {"input": "dt={{ ds }}"}}, DAYS)


@pytest.mark.parametrize("path", ["dt={date}", "dt={date}/*.csv", "dt={date}/e.csv"])
def test_no_build_starts_before_the_marker_of_its_own_folder(tmp_path, path):
    spec = {"as": "edges", "sources": {"input": {"path": path, "wait_for": "_SUCCESS"}}}
    with fails("line 5: sources.input.wait_for", "is not there yet"):
        build(tmp_path, spec, {"_SUCCESS": ""}, as_of="2025-03-01")
    with fails("dt=2025-03-01/_SUCCESS is not there yet"):
        build(tmp_path, spec, DAYS | {"dt=2025-03-02/_SUCCESS": ""}, as_of="2025-03-01")
    write(tmp_path, {"dt=2025-03-01/_SUCCESS": ""})
    assert edges(build(tmp_path, spec, as_of="2025-03-01")) == [("first", "x")]


def test_paths_and_markers_start_at_a_folder_on_s3(tmp_path, bucket):
    source = {"folder": f"{bucket}/in", "path": "dt={date}", "wait_for": "../{date}.done"}
    for name, text in DAYS.items():
        Location(f"{bucket}/in/{name}").write(text.encode())
    with fails(f"{bucket}/in/2025-03-02.done is not there yet"):
        build(tmp_path, {"as": "edges", "sources": {"input": source}}, as_of="2025-03-02")
    Location(f"{bucket}/in/2025-03-02.done").write(b"")
    assert edges(build(tmp_path, {"as": "edges", "sources": {"input": source}}, as_of="2025-03-02")) == [
        ("second", "x")
    ]
