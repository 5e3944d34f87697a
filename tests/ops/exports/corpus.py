"""Graphs to send out, and the comparison with what comes back."""

import ast
import base64
import json
import random
import re
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa

import graphbuilder_ops
from tests.support import CASES, ROOT

VALUES = {
    "count": pa.array([2**63 - 1, None]),
    "tiny": pa.array([-3, None], pa.int8()),
    "real": pa.array([0.1, float("inf")]),
    "price": pa.array([Decimal("12345678901234567.89"), None], pa.decimal128(20, 2)),
    "day": pa.array([date(1969, 7, 20), None]),
    "at": pa.array([datetime(2024, 1, 2, 3, 4, 5, 6, tzinfo=UTC), None]),
    "flag": pa.array([False, None]),
    "days": pa.array([[date(2024, 1, 1)], []]),
    "vector": pa.array([[0.5, 2], None], pa.list_(pa.float32(), 2)),
    "raw": pa.array([b"\0\xff", None]),
}
_PIECES = [*"ab ,;:|\"'`\\\n\r\t<>&%{}[]#$é港🦉\u2028", "]]>", "&amp;", "\\N", "null", "\\u0041", "');--"]
# case: vertex file, edge file
_CASES = {
    **dict.fromkeys(("lookalike-keys", "big-integers", "awkward-values", "bom"), ("vertices.csv", "edges.csv")),
    **dict.fromkeys(("missing-endpoints", "duplicate-vertices"), ("vertices.csv", "edges.csv")),
    **dict.fromkeys(("null-like-keys", "hub-vertex"), (None, "edges.csv")),
    "xml-unsafe": ("vertices.jsonl", "edges.jsonl"),
    "array-separators": ("vertices.jsonl", None),
    "empty-input": ("vertices.csv", "header-only.csv"),
    "two-runs": (None, "run2.csv"),
    "column-drift": (None, "first.csv"),
}


def mixed(out, seed=0, engine="embedded"):
    """Every table case, every kind of value and random awkward strings, as types of one graph."""
    rng, spec = random.Random(seed), {"sources": {}, "vertices": {}, "edges": {}, "tasks": {"size": 1 << 16}}

    def text():
        return "".join(rng.choices(_PIECES, k=rng.randrange(1, 6)))

    def add(section, type, source, /, **mapping):
        spec["sources"][name := f"s{len(spec['sources'])}"] = source
        spec[section].setdefault(type, []).append({"from": name, "properties": "all", **mapping})

    def link(type, source, src, dst, keys=("$1", "$2"), **mapping):
        add(
            "edges", type, source, source={"type": src, "key": keys[0]}, target={"type": dst, "key": keys[1]}, **mapping
        )

    for number, (case, (vertex_file, edge_file)) in enumerate(_CASES.items()):
        type = f"Case{number}"
        if vertex_file:
            merge = {"latest": "updated"} if case == "duplicate-vertices" else None
            add("vertices", type, CASES / case / vertex_file, key="id", merge=merge)
        if edge_file:
            link(f"CASE_{number}", CASES / case / edge_file, type, type, ("src", "dst"), dangling="create")
    for type, file in (("User", "users.csv"), ("Item", "items.csv")):
        add("vertices", type, CASES / "same-key-two-types" / file, key="id")
    link("BOUGHT", CASES / "same-key-two-types/bought.csv", "User", "Item", ("user_id", "item_id"))
    add("vertices", "Slot", CASES / "composite-keys/vertices.csv", key=["shelf", "slot"])
    ends = [[f"{end}_shelf", f"{end}_slot"] for end in ("src", "dst")]
    link("NEXT", CASES / "composite-keys/edges.csv", "Slot", "Slot", ends)
    for type, file, key in (
        ("Boat", "boats-a.csv", "id"),
        ("Boat", "boats-b.csv", "id"),
        ("Dock", "docks.csv", "code"),
    ):
        add("vertices", type, CASES / "uneven-columns" / file, key=key)
    link("BOUGHT", CASES / "uneven-columns/moored.csv", "Boat", "Dock", ("boat", "dock"))

    add("vertices", "Values", table := pa.table({"k": ["a", "b"], **VALUES}), key="k")
    link("VALUES_OF", table, "Values", "Values", ("k", "k"), key="k")
    keys, odd = sorted({text() for _ in range(150)}), 'It\'s a <b>"type": `x`'
    notes = [rng.choice([text(), text(), "", None]) for _ in keys]
    add(
        "vertices",
        odd,
        pa.table({"k": keys, "a, b:c": notes, "x": range(len(keys)), "tags": [[text(), text()] for _ in keys]}),
        key="k",
    )
    pairs = [
        (rng.choice(keys[:9]), rng.choice(keys), rng.randrange(1, 3) / 3, rng.choice(["", text()])) for _ in range(200)
    ]
    link("odd; edge", pa.table(list(zip(*pairs, *pairs[:5], strict=True)), names=list("abwn")), odd, odd, weight="w")
    link("TWICE", pa.table({"a": keys[:2] * 2, "b": keys[1:3] * 2}), odd, odd)
    return graphbuilder_ops.build(spec, engine, out=out)


def turning(out, turn, engine="embedded"):
    """At each turn every value moves to another vertex and edge. A vertex leaves, one comes, and a key changes ends."""
    odd = ["it's \\ \n", f"only in {turn}"]
    table = pa.table(VALUES).take([(row + turn) % 2 for row in range(4)])
    table = table.append_column("k", [["a", "b", *odd]]).append_column("to", [["a", "a", "ab"[turn % 2], "b"]])
    mapping = {"from": "rows", "properties": "all"}
    ends = {"source": {"type": "Thing", "key": "k"}, "target": {"type": "Thing", "key": "to"}}
    spec = {
        "sources": {"rows": table},
        "vertices": {"Thing": mapping | {"key": "k"}},
        "edges": {"KEYED": mapping | ends | {"key": "k"}, "PLAIN": mapping | ends},
    }
    return graphbuilder_ops.build(spec, engine, out=out)


def empty(out):
    return graphbuilder_ops.build({"as": "edges", "sources": {"input": CASES / "empty-input/header-only.csv"}}, out=out)


def public(name, data, out):
    if name == "ltgwiki":
        spec = {"as": "wiki-links", "sources": {"input": data / "wiki/ltgwiki-pages-articles.xml.bz2"}}
        return graphbuilder_ops.build(spec, out=out)
    folder = data / "tables" / {"movielens": "ml-latest-small"}.get(name, name)
    return graphbuilder_ops.build(
        ROOT / "examples" / f"{name}.yaml", out=out, overrides={"defaults.folder": str(folder)}
    )


def _canonical(value, type):
    """A value of this Arrow type, from any of the forms in which a reader may give it."""
    if value is None or type == pa.string():
        return value
    if pa.types.is_nested(type):
        return tuple(
            _canonical(item, type.value_type) for item in (json.loads(value) if isinstance(value, str) else value)
        )
    if hasattr(value, "to_native"):
        value = value.to_native()
    if pa.types.is_timestamp(type):
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    if pa.types.is_floating(type):
        return float(np.float32(value) if type == pa.float32() else value)
    if not isinstance(value, str):
        return value
    parsers = {
        pa.bool_(): {"true": True, "false": False}.__getitem__,
        pa.date32(): date.fromisoformat,
        pa.binary(): base64.b64decode,
    }
    return parsers.get(type, Decimal if pa.types.is_decimal(type) else int)(value)


def assert_comes_back(graph, notes, nodes, edges):
    """`nodes` are (type, uid, properties) and `edges` (type, source uid, target uid, properties), as read.

    Everything must be equal, but for as many values of a property as the notes say were changed.
    """
    renamed, excused = {}, Counter()
    for note in notes:
        if found := re.fullmatch(r"""The (?:(.*) )?(type|property) ('.*'|".*") is named ('.*'|".*"), as .*""", note):
            renamed[found[2], found[1], ast.literal_eval(found[3])] = ast.literal_eval(found[4])
        elif found := re.match(r"(.*): ([\d,]+) value\(s\) (?!are 0,)", note):
            excused[found[1]] += int(found[2].replace(",", ""))

    def pick(properties, type, column):
        owner = "node" if type in graph.manifest.vertex_types else "edge"
        shared = properties.get(f"{type}.{column.name}")  # where types give one name different kinds of value
        name = renamed.get(("property", type, column.name)) or renamed.get(
            ("property", owner, column.name), column.name
        )
        return _canonical(properties.get(name, shared), column.type)

    def compare(type, table, identity, found):
        columns = [it for it in table.schema if it.name not in ("id", "uid", "type", "src", "dst", "partition")]
        found = [row[1:] for row in found if row[0] in (type, renamed.get(("type", None, type), type))]
        expected = [
            (*identity(row), *(_canonical(row[it.name], it.type) for it in columns)) for row in table.to_pylist()
        ]
        actual = [(*map(int, ends), *(pick(properties, type, it) for it in columns)) for *ends, properties in found]
        assert len(actual) == len(expected), type
        exact = [index for index in range(-len(columns), 0) if f"{type}.{columns[index].name}" not in excused]
        ends = len(expected[0]) - len(columns) if expected else 0

        def tally(rows, indexes):
            return Counter((*row[:ends], *(row[index] for index in indexes)) for row in rows)

        lost, new = tally(expected, exact) - tally(actual, exact), tally(actual, exact) - tally(expected, exact)
        assert not lost, (type, list(lost)[:2], list(new)[:2])
        for index in set(range(-len(columns), 0)) - set(exact):
            assert (tally(expected, [index]) - tally(actual, [index])).total() <= excused[
                f"{type}.{columns[index].name}"
            ]

    uids = graph.vertices()["uid"].to_pylist()
    assert (len(nodes), len(edges)) == (len(uids), graph.manifest.statistics.edges)
    for type in graph.manifest.vertex_types:
        compare(type, graph.vertices(type), lambda row: [row["uid"]], nodes)
    for type in graph.manifest.edge_types:
        compare(type, graph.edges(type), lambda row: [uids[row["src"]], uids[row["dst"]]], edges)
