import gzip
import json

import pytest

from tests.ops.sources.documents.ready import build_as
from tests.support import ROOT, TINY_TASKS, build, cli, edges, fails, vertices, write

HEAD = "import pyarrow.compute as pc\nfrom graphbuilder_ops.extractors import Edge, Vertex, vectorized\n"
BY_RECORD = """
def sales(row):
    yield Edge("BOUGHT", Vertex("Buyer", row["buyer"]), Vertex("Item", row["item"]), weight=12 / int(row["n"]), a=1)
"""
BY_TABLE = """
@vectorized
def sales(rows):
    weights = pc.divide(12, rows["n"].cast("int64"))
    yield Edge("BOUGHT", Vertex("Buyer", rows["buyer"]), Vertex("Item", rows["item"]), weight=weights, a=1)
"""
SALES = [(f"b{number}", f"i{number % 7}", 1 + number % 4) for number in range(120)]
CSV = "buyer,item,n\n" + "".join(f"{buyer},{item},{n}\n" for buyer, item, n in SALES)


def build_own(folder, code, files, overrides=(), engine="embedded", **settings):
    spec = {"sources": {"rows": {"path": list(files), "extract": "own.py:sales", **settings}}}
    return build(folder, spec, {"own.py": HEAD + code, **files}, engine, overrides)


def test_the_documented_example(tmp_path):
    example = ROOT / "examples/note_links.py"
    write(tmp_path, {"notes/a.md": "See [[b]] and [[c]].", "notes/b.md": "Back to [[a]]"})
    assert "3 vertices, 3 edges" in cli("build", "notes", "--as", f"{example}:links", "--out", "g", cwd=tmp_path)
    assert len(example.read_text().splitlines()) <= 15
    assert example.read_text() in (ROOT / "docs/documents.md").read_text()


@pytest.mark.parametrize("code", [BY_RECORD, BY_TABLE], ids=["by record", "by table"])
def test_a_file_beside_the_spec_reaches_the_workers(tmp_path, engine, code):
    graph = build_own(tmp_path, code, {"a.csv.gz": gzip.compress(CSV.encode())}, {"tasks.size": 700}, engine)
    assert edges(graph, "weight", "a") == sorted(((buyer, item, 12 / n, 1) for buyer, item, n in SALES), key=repr)


@pytest.mark.parametrize("code", [BY_RECORD, BY_TABLE], ids=["by record", "by table"])
def test_an_error_names_the_record_and_the_line_of_code(tmp_path, code):
    with fails("own.py:sales failed on the record at", "b.csv:101", "own.py, line"):
        build_own(tmp_path, code, {"a.csv": CSV, "b.csv": CSV.replace("b99,i1,4", "b99,i1,0")}, TINY_TASKS)


def test_json_records_are_whole_objects_and_each_type_has_its_own_properties(tmp_path):
    code = """
def sales(order):
    buyer = Vertex("Buyer", order["buyer"]["id"], name=order["buyer"]["name"])
    return [Edge("BOUGHT", buyer, Vertex("Item", it["sku"], price=it["price"]), source="web") for it in order["items"]]
"""
    order = {"buyer": {"id": 2**70, "name": "Wren"}, "items": [{"sku": "a", "price": 2}, {"sku": None, "price": 0.5}]}
    graph = build_own(tmp_path, code, {"a.jsonl": json.dumps(order)})
    assert vertices(graph) == {str(2**70): {"name": "Wren"}, "a": {"price": 2}}
    assert edges(graph, "source") == [(str(2**70), "a", "web")]
    assert graph.manifest.vertex_types["Item"].properties.names == ["price"]
    assert {(it["reason"], it["place"]) for it in graph.rejected().to_pylist()} == {
        ("empty key", 1),
        ("empty endpoint", 1),
    }


@pytest.mark.parametrize(
    ("body", "fragments"),
    [
        ("yield 'a', 'b'", ["a.csv:2", "Yield a Vertex or an Edge"]),
        ("yield Edge('E', 'a', 'b')", ["a.csv:2", "each end of an Edge"]),
        ("yield Vertex('V', 1.5)", ["a.csv:2", "A key is text"]),
        ("yield Vertex('V', row['buyer'], x='a' if row['buyer'] == 'b5' else 1)", ["a.csv:7", "'x'"]),
    ],
)
def test_what_is_no_vertex_or_edge_is_explained(tmp_path, body, fragments):
    with fails(*fragments):
        build_own(tmp_path, f"def sales(row):\n    {body}\n", {"a.csv": CSV})


def test_changed_code_never_gets_the_old_graph(tmp_path):
    build_own(tmp_path, BY_RECORD, {"a.csv": CSV})
    spec = {"sources": {"rows": {"path": ["a.csv"], "extract": "own.py:sales"}}}
    graph = build(tmp_path, spec, {"own.py": HEAD + BY_RECORD.replace("BOUGHT", "TOOK")})
    assert list(graph.manifest.edge_types) == ["TOOK"]


def test_an_extractors_rows_can_be_mapped_anew(tmp_path):
    mapping = {
        "from": "input",
        "source": {"type": "Term", "key": "target"},
        "target": {"type": "Text", "key": "source"},
    }
    graph = build(
        tmp_path,
        {"sources": {"input": {"path": "a.txt", "extract": "doc-words"}}, "edges": {"IN": mapping}},
        {"a.txt": "ant"},
    )
    assert edges(graph, "type") == [("ant", "a.txt", "IN")]
    assert (
        not build_as(tmp_path, "doc-words", {"a.txt": "ant"}, {"edges.CONTAINS.direction": "undirected"})
        .manifest.edge_types["CONTAINS"]
        .directed
    )


def test_check_tries_an_extractor_on_a_sample(tmp_path):
    write(tmp_path, {"a.cor": "ant bee\n" * 1500})
    assert "input (the first 1,000 rows)" in cli("check", "a.cor", "--as", "doc-words", cwd=tmp_path)
