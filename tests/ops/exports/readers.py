"""Each format read back as (nodes, edges): by its real reader, or where none runs here by its written rules."""

import csv
import json
import re
from collections import defaultdict
from urllib.parse import unquote

import duckdb
import networkx as nx
import pyoxigraph

from tests.support import load_into_ladybug


def _lines(file):
    return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]]


def ladybug(folder):
    return from_ladybug(load_into_ladybug(folder))


def from_ladybug(ask):
    nodes, edges = [], []
    for name, kind in ask("CALL show_tables() WHERE name <> 'GraphBuilderLoad' RETURN name, type"):
        if kind == "NODE":
            nodes += [(name, node["uid"], node) for [node] in ask(f"MATCH (it:`{name}`) RETURN it")]
        else:
            edges += [(name, *row) for row in ask(f"MATCH (a)-[it:`{name}`]->(b) RETURN a.uid, b.uid, it")]
    return nodes, edges


def json_lines(folder):
    rows = {row["id"]: row for file in folder.glob("*/vertices.jsonl") for row in _lines(file)}
    edges = [
        (row["type"], rows[row["src"]]["uid"], rows[row["dst"]]["uid"], row["properties"] | {"weight": row["weight"]})
        for file in folder.glob("*/edges.jsonl")
        for row in _lines(file)
    ]
    return [(row["type"], row["uid"], row["properties"] | {"key": row["key"]}) for row in rows.values()], edges


def _tables(folder, section):
    options = "header = true, all_varchar = true, allow_quoted_nulls = false, "
    options += "delim = ',', quote = '\"', escape = '\"', new_line = '\\n'"
    for file in folder.glob(f"{section}/*/*"):
        sql = f"FROM read_csv(?, {options})" if file.suffix == ".csv" else "FROM read_parquet(?)"
        yield from (
            (unquote(file.parent.name), row) for row in duckdb.sql(sql, params=[str(file)]).to_arrow_table().to_pylist()
        )


def tables(folder):
    nodes = [(type, row["uid"], row) for type, row in _tables(folder, "vertices")]
    edges, named = list(_tables(folder, "edges")), {uid: (type, row["key"]) for type, uid, row in nodes}
    for _, row in edges:
        assert all(named[row[f"{end}_uid"]] == (row[f"{end}_type"], row[f"{end}_key"]) for end in ("source", "target"))
    return nodes, [(type, row["source_uid"], row["target_uid"], row) for type, row in edges]


def _from_networkx(graph):
    nodes = [(data["type"], uid, data) for uid, data in graph.nodes(data=True)]
    return nodes, [(data["type"], src, dst, data) for src, dst, data in graph.edges(data=True)]


def graphml(folder):
    return _from_networkx(nx.read_graphml(folder / "graph.graphml", force_multigraph=True))


def gexf(folder):
    return _from_networkx(nx.read_gexf(folder / "graph.gexf"))


def ntriples(folder):
    def last(iri):
        return unquote(re.split("[/#]", iri)[-1])

    data, links = defaultdict(dict), set()
    for triple in pyoxigraph.parse(
        b"".join(it.read_bytes() for it in folder.glob("*.nt")), pyoxigraph.RdfFormat.N_TRIPLES
    ):
        subject, predicate, value = triple.subject.value, triple.predicate.value, triple.object.value
        if ":edge/" in predicate:
            links.add((subject, predicate, value))
        else:
            data[subject][f"rdf:{last(predicate)}" if "rdf-syntax" in predicate else last(predicate)] = value
    statements = [
        ((it["rdf:subject"], it["rdf:predicate"], it["rdf:object"]), it) for it in data.values() if "rdf:subject" in it
    ]
    assert {link for link, _ in statements} <= links
    valued = {link for link, it in statements if len(it) > 4}
    edges = [
        (last(p), data[s]["uid"], data[o]["uid"], {"weight": 1} | it)
        for (s, p, o), it in statements + [(it, {}) for it in links - valued]
    ]
    return [(last(it["rdf:type"]), it["uid"], it) for it in data.values() if "uid" in it], edges


NEPTUNE_COLUMN = re.compile(r"[^\s,]+:(?i:Bool|Byte|Short|Int|Long|Float|Double|String|Date|DateTime)(\(single\))?")
_NEPTUNE_TIME = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\dZ?)?)?")
_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^",\n]*))([,\n])')


def neptune_rows(text):
    """RFC 4180, with a header that follows the loader's rules. A bare empty field is no value."""
    header = next(csv.reader([text.partition("\n")[0]]))
    assert all(
        re.fullmatch(r"~(id|label|from|to)|:(ID|LABEL|START_ID|END_ID|TYPE)", it) or NEPTUNE_COLUMN.fullmatch(it)
        for it in header
    )
    fields = []
    for quoted, bare, end in (it.groups() for it in _FIELD.finditer(text.partition("\n")[2])):
        fields.append(bare.strip() or None if quoted is None else quoted.replace('""', '"'))
        if end == "\n":
            row, fields = dict(zip(header, fields, strict=True)), []
            assert all(_NEPTUNE_TIME.fullmatch(it) for name, it in row.items() if it and ":Date" in name)
            yield {name.rpartition(":")[0] or name: it for name, it in row.items()}


def neptune(folder):
    assert json.loads((folder / "request.json").read_text())["mode"] == "NEW"
    nodes, edges, ids = [], [], []
    for row in (row for file in folder.glob("data/*") for row in neptune_rows(file.read_bytes().decode())):
        ours = [value for name, value in row.items() if name[0] in "~:"]
        assert ";" not in ours[-1]
        ids.append(ours[0])
        nodes.append((ours[1], ours[0], row)) if len(ours) == 2 else edges.append((ours[3], ours[1], ours[2], row))
    assert len(set(ids)) == len(ids)
    return nodes, edges


def graphlab(folder):
    records, edges = {}, []
    for part in folder.glob("graph_partitioned/vrecords/partition*"):
        held, number = {row["gvid"]: row for row in _lines(part / "vrecord")}, int(part.name.removeprefix("partition"))
        owned = sum(row["owner"] == number for row in held.values())
        assert json.loads((part / "meta").read_text()) == {"numVertices": len(held), "numOwnVertices": owned}
        records |= held
        for subpart in folder.glob(f"graph_partitioned/edges/{part.name}/subpart*"):
            pairs = [(row["source"], target) for row in _lines(subpart / "edgelist") for target in row["targets"]]
            data = [item for line in _lines(subpart / "edata") for item in line]
            assert (pairs, json.loads((subpart / "meta").read_text())) == (sorted(pairs), {"numEdges": len(pairs)})
            edges += [
                (it["type"], *(held[end]["vdata"]["uid"] for end in pair), it)
                for pair, it in zip(pairs, data, strict=True)
            ]
    assert sum(file.read_bytes().count(b"\n") for file in folder.glob("graph_norm/vidmap/*")) == len(records)
    return [(row["vdata"]["type"], row["vdata"]["uid"], row["vdata"]) for row in records.values()], edges


READERS = {
    **dict.fromkeys(("csv", "parquet"), tables),
    **dict.fromkeys(("neptune", "neptune-opencypher"), neptune),
    **{
        "json": json_lines,
        "ladybug": ladybug,
        "graphml": graphml,
        "gexf": gexf,
        "ntriples": ntriples,
        "graphlab": graphlab,
    },
}
