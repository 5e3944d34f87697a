import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import pyarrow as pa
import pytest

from graphbuilder_ops import GraphBuilderError
from tests.support import TINY_TASKS, build, build_edges, edges, fails, vertices

CLEAN = "src,dst,weight\nash,élm,1.5\nélm,oak,2\n"
EXPECTED = [("ash", "élm", 1.5), ("élm", "oak", 2.0)]


def named(folder, content, file="e.csv", overrides=(), **source):
    ends = {"source": {"type": "V", "key": "src"}, "target": {"type": "V", "key": "dst"}}
    spec = {"sources": {"e": {"path": file, **source}}, "edges": {"E": {"from": "e", **ends, "weight": "weight"}}}
    return build(folder, spec, {file: content}, overrides=overrides)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("e.csv", data)
    return buffer.getvalue()


SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "capital header": CLEAN.replace("src,dst,weight", "SRC,Dst,Weight"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": '"src","dst","weight"\n"ash","élm","1.5"\n"élm","oak","2"\n',
    "two files joined": "src,dst,weight\nash,élm,1.5\nsrc,dst,weight\nélm,oak,2\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, form):
    assert edges(named(tmp_path / "named", SAVED_AS[form]), "weight") == EXPECTED
    assert edges(build_edges(tmp_path / "as", "e.csv", SAVED_AS[form]), "weight") == EXPECTED


@pytest.mark.parametrize("title", ['Trees, 5" and up\n\n', "Trees,,\n,,\n"])
def test_a_title_above_the_header_is_passed_over_and_counted(tmp_path, title):
    graph = named(tmp_path, title + CLEAN)
    assert edges(graph, "weight") == EXPECTED
    assert graph.manifest.stages["extract"].dropped["line above the header"] >= 1


@pytest.mark.parametrize(
    ("extension", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_and_cut_ones_refused(tmp_path, extension, compress):
    assert edges(named(tmp_path, compress(CLEAN.encode()), f"e.csv.{extension}"), "weight") == EXPECTED
    long = compress((CLEAN + "".join(f"a{n},b{n * n},1\n" for n in range(40_000))).encode())
    with fails(f"e.csv.{extension}", "cut short"):
        named(tmp_path, long[: len(long) * 3 // 4], f"e.csv.{extension}")


def test_every_member_of_a_gzip_file_is_read(tmp_path):
    members = b"".join(gzip.compress(line.encode()) for line in CLEAN.splitlines(keepends=True))
    assert edges(named(tmp_path, members, "e.csv.gz"), "weight") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause_and_read_once_stated(tmp_path, encoding):
    with fails("e.csv", "encoding", encoding):
        named(tmp_path, CLEAN.encode(encoding))
    assert edges(named(tmp_path, CLEAN.encode(encoding), encoding=encoding), "weight") == EXPECTED


def test_decimal_commas_are_named_as_the_cause_and_read_once_stated(tmp_path):
    text = CLEAN.replace(",", ";").replace("1.5", "1,5")
    with fails("e.csv:2", "'1,5'", "decimal"):
        named(tmp_path, text)
    assert edges(named(tmp_path, text, decimal=","), "weight") == EXPECTED


@pytest.mark.parametrize(
    ("row", "fragments"),
    [
        ("a,b", ["2 fields, not 3"]),
        ("a,b,1,2", ["4 fields"]),
        ('a,"b,1', ["quot"]),
        ('"a"x,b,1', ["quot"]),
        ("a,b,heavy", ["'heavy'"]),
        ("a,b,", ["default"]),
        ("a,b,nan", ["finite"]),
    ],
)
def test_a_bad_row_fails_by_line_or_is_set_aside_alone(tmp_path, row, fragments):
    text = f"src,dst,weight\nash,élm,1.5\n{row}\nélm,oak,2\n"
    with fails("e.csv:3", "gates.max_rejected", *fragments):
        named(tmp_path, text)
    with fails("e.csv:3", "More rows"):
        named(tmp_path, text, overrides=["gates.max_rejected=10%"])
    graph = named(tmp_path, text, overrides=["gates.max_rejected=1"])
    assert edges(graph, "weight") == EXPECTED
    assert graph.rejected()["place"].to_pylist() == [3]


def test_a_repeated_name_fails_unless_columns_renames_it(tmp_path):
    text = CLEAN.replace("src,dst", "id,id")
    with fails("'id' is repeated", "columns"):
        named(tmp_path, text)
    assert edges(named(tmp_path, text, columns=["src", "dst", "weight"]), "weight") == EXPECTED


def test_columns_never_cost_a_file_its_first_row(tmp_path):
    text, columns = CLEAN.partition("\n")[2], ["src", "dst", "weight"]
    with fails("e.csv:1", "`header`"):
        named(tmp_path, text, columns=columns)
    assert edges(named(tmp_path, text, columns=columns, header=False), "weight") == EXPECTED


def test_a_missing_column_points_at_the_spec_and_suggests_another(tmp_path):
    with fails("spec.yaml, line", "edges.E.weight", "e.csv", "Did you mean 'weights'"):
        named(tmp_path, CLEAN.replace("weight", "weights"))


def test_only_empty_and_bare_backslash_n_are_null_unless_nulls_says_more(tmp_path):
    spec = "sources: {v: {path: v.csv, nulls: [n/a]}}\nvertices: {V: {from: v, key: k, properties: [p]}}"
    graph = build(tmp_path, spec, {"v.csv": 'k,p\na,\nb,""\nc,\\N\nd,"\\N"\ne,n/a\nf,NULL\n'})
    assert vertices(graph) == {"a": {}, "b": {"p": ""}, "c": {}, "d": {"p": "\\N"}, "e": {}, "f": {"p": "NULL"}}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.txt", "# A graph\n# FromNodeId\tToNodeId\n1\t2\n2\t#3\n"),
        ("e.edges", "1 2\n2 #3\n"),
        ("e.txt", "  1   2 \n  2  #3\n"),
        ("e.tsv", "#src\tdst\n1\t2\n2\t#3\n"),
    ],
)
def test_edge_lists_follow_snap(tmp_path, name, text):
    assert edges(build_edges(tmp_path, name, text)) == [("1", "2"), ("2", "#3")]


def test_only_the_top_of_an_edge_list_has_comments(tmp_path):
    assert edges(build_edges(tmp_path, "e.tsv", "a\tb\n#c\td\n")) == [("#c", "d"), ("a", "b")]


@pytest.mark.parametrize(
    ("name", "text", "setting"),
    [
        ("e.csv", "1,2\n2,3\n", "`header`"),
        ("e.csv", "ash,elm\nelm,oak\n", "`header`"),
        ("e.tsv", "user\titem\n1\t2\n", "`header`"),
        ("e.tsv", "#rain\tash\nelm\toak\n", "`skip`"),
        ("e.csv", "Trees\nsrc,dst\na,b\nb,c\n", "`skip: 1`"),
        ("e.csv", ",src\nash,a\n", "no name"),
        ("e.csv", "a;b;1,5\nc;d;2,5\n", "`delimiter`"),
        ("e.tsv", 'New York\tBoston\n"Weird" Al\tx\n', "quote: none"),
        ("e.txt", "New York,Boston\nNew Haven,Salem\n", "`delimiter`"),
    ],
)
def test_a_doubtful_first_line_stops_the_build(tmp_path, name, text, setting):
    with fails(name, setting):
        build_edges(tmp_path, name, text)


def test_a_record_past_the_limit_is_refused(tmp_path):
    with fails("e.csv.gz:4", "64 MB"):
        named(tmp_path, gzip.compress(CLEAN.encode() + b'"' + b"x\n" * (80 << 20), 1), "e.csv.gz")


ROWS_SPEC = "sources: {v: v.csv}\nvertices: {V: {from: v, key: line, properties: [a, b]}}"


@pytest.mark.parametrize(("seed", "delimiter"), [(0, ","), (1, ", "), (2, "\t"), (3, ",")])
def test_bare_quotes_beside_quoted_line_breaks_are_read_however_the_file_is_split(
    tmp_path, monkeypatch, seed, delimiter
):
    monkeypatch.setattr("graphbuilder_ops.sources.tables.text._BLOCK_BYTES", 41)
    monkeypatch.setattr("graphbuilder_ops.sources.tables.record_ends._TAIL_BYTES", 1 + 4 * seed)
    rng, written = random.Random(seed), {'5" disk': '5" disk', '"a\n""b""\nc"': 'a\n"b"\nc', '"x\n"': "x\n", "y": "y"}
    rows = [[str(number), *rng.choices(list(written), k=2)] for number in range(200)]
    text = "".join(delimiter.join(row) + "\n" for row in [["line", "a", "b"], *rows])
    graph = build(tmp_path, ROWS_SPEC, {"v.csv": text}, overrides={"tasks.size": 100})
    assert vertices(graph) == {key: {"a": written[a], "b": written[b]} for key, a, b in rows}


@pytest.mark.parametrize("seed", range(8))
def test_random_csv_reads_as_python_wrote_it_however_it_is_split(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("graphbuilder_ops.sources.tables.text._BLOCK_BYTES", 37 + seed)
    rng = random.Random(seed)
    writer = csv.writer(
        text := io.StringIO(), lineterminator="\r\n", quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    )
    writer.writerow(["line", "a", "b"])
    expected = {}
    for _ in range(300):
        line = str(text.getvalue().count("\n") + 1)
        a, b = ("".join(rng.choices('ab é,;"\n\t\\🦉', k=rng.randint(1, 12))) for _ in range(2))
        writer.writerow([line, a, b])
        expected[line] = {"a": a, "b": b}
    last_line = text.getvalue().count("\n") + 1
    graph = build(tmp_path, ROWS_SPEC, {"v.csv": text.getvalue() + ",x,y\n"}, overrides={"tasks.size": 64 + 40 * seed})
    assert vertices(graph) == expected
    assert graph.rejected()["place"].to_pylist() == [last_line]


@pytest.mark.parametrize("seed", range(30))
def test_noise_gives_a_graph_or_an_error_for_the_user_and_no_line_goes_uncounted(tmp_path, seed):
    rng = random.Random(seed)
    noise = bytes(rng.choices(b'ab,,,"\n\n\r ' + b"\xff\0" * (seed % 5 == 0), k=400))
    try:
        graph = build(
            tmp_path,
            ROWS_SPEC + "\ngates: {max_rejected: 1000}",
            {"v.csv": b"line,a,b\n" + noise},
            overrides={"vertices.V.properties": []} | TINY_TASKS,
        )
    except GraphBuilderError as error:
        assert "v.csv" in str(error)
    else:
        report = graph.manifest.stages["extract"]
        assert report.rows_in == report.rows_out + report.rejected.total() + report.dropped.total() > 0
