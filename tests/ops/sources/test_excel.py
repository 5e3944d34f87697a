from datetime import UTC, date, datetime

import openpyxl
import pytest

from tests.support import build, edges, fails, vertices

PEOPLE = [
    ["Staff list"],
    [],
    ["id", "name", "pay", "born", "seen", "active"],
    [1.0, 'Ann "A",\nB', 2.5, date(1990, 1, 2), datetime(2024, 1, 1, 12), True],
    [],
    ["007", "Bob", 3, None, None, False],
    [None, "Nobody"],
]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_a_sheet_keeps_its_types_and_its_row_numbers(tmp_path, engine):
    workbook(tmp_path / "b.xlsx", people=PEOPLE, notes=[["x"]])
    spec = "sources: {v: {path: b.xlsx, sheet: people}}\nvertices: {V: {from: v, key: id, properties: all}}"
    graph = build(tmp_path, spec, engine=engine)
    times = {"born": date(1990, 1, 2), "seen": datetime(2024, 1, 1, 12, tzinfo=UTC)}
    assert vertices(graph) == {
        "1": {"name": 'Ann "A",\nB', "pay": 2.5, "active": True, **times},
        "007": {"name": "Bob", "pay": 3, "active": False},
    }
    assert graph.rejected()["place"].to_pylist() == [7]


@pytest.mark.parametrize(
    ("sheet", "fragment"), [(None, "`sheet` to one of: links, notes"), ("lnks", "Did you mean 'links'")]
)
def test_one_of_several_sheets_must_be_named(tmp_path, sheet, fragment):
    workbook(tmp_path / "b.xlsx", links=[[None, "To", "From", "Weight"], [None, 2, 1, 0.5]], notes=[["x"]])
    with fails("b.xlsx", fragment):
        build(tmp_path, {"as": "edges", "sources": {"input": {"path": "b.xlsx", "sheet": sheet}}})
    graph = build(tmp_path, {"as": "edges", "sources": {"input": {"path": "b.xlsx", "sheet": "links"}}})
    assert edges(graph, "weight") == [("1", "2", 0.5)]


def test_text_under_a_workbooks_name_is_refused_with_advice_that_works(tmp_path):
    with fails("e.xls", "`format: csv`"):
        build(tmp_path, {"as": "edges", "sources": {"input": "e.xls"}}, {"e.xls": "src,dst\na,b\n"})
    assert edges(build(tmp_path, {"as": "edges", "sources": {"input": {"path": "e.xls", "format": "csv"}}})) == [
        ("a", "b")
    ]
