"""Shaping, keys, types from data, and merging."""

import numpy as np
import pytest

from graphbuilder_ops.tables import hashing
from tests.support import TINY_TASKS, build, counts, edges, fails, vertices

SALES = "buyer,item,price,day,note\nann,1,9.5,2024-01-02,a\nbob,2,10,2024-03-01,\ncy,007,100,2023-12-31,c\n"


def sales(folder, source="", edge="", text=SALES, rest="", **options):
    spec = f"""
sources:
  sales: {{path: sales.csv, {source}}}
edges:
  BOUGHT: {{from: sales, source: {{type: Buyer, key: buyer}}, target: {{type: Item, key: item}}, {edge}}}
{rest}"""
    return build(folder, spec, {"sales.csv": text}, **options)


def test_where_compares_numbers_as_numbers_and_keys_stay_text(tmp_path, engine):
    graph = sales(tmp_path, "where: price > 9.75 AND item < 10", engine=engine)
    assert edges(graph) == [("bob", "2"), ("cy", "007")]
    assert graph.manifest.stages["extract"].dropped == {"filtered by where": 1}


def test_select_adds_and_replaces_columns_that_where_and_later_ones_can_use(tmp_path):
    source = """types: {day: date}, where: "year = 2024",
      select: {year: "year(day)", buyer: "upper(buyer)", double: price * 2, label: "buyer || '!'"}"""
    graph = sales(tmp_path, source, "weight: double, properties: [year, label]")
    assert edges(graph, "weight", "year", "label") == [("ANN", "1", 19, 2024, "ANN!"), ("BOB", "2", 20, 2024, "BOB!")]


def test_a_row_that_where_rules_out_may_hold_anything_but_a_doubtful_one_is_rejected(tmp_path):
    text = SALES + "total,,lots,,\n"
    assert len(sales(tmp_path, """where: "buyer <> 'total' AND price > 0" """, text=text).edges()) == 3
    with fails("sales.csv:5", "price 'lots'"):
        sales(tmp_path, "where: price > 0", text=text)


def test_arithmetic_on_untyped_text_never_rounds_a_big_integer(tmp_path):
    assert edges(sales(tmp_path, "select: {n: price + item}", "weight: n"), "weight")[0] == ("ann", "1", 10.5)
    text = f"buyer,item\nann,{2**53 + 1}\n"
    with fails("sales.csv:2", "2^53"):
        sales(tmp_path, "select: {item: item + 1}", text=text)
    assert edges(sales(tmp_path, "select: {item: item + 1}, types: {item: long}", text=text)) == [
        ("ann", str(2**53 + 2))
    ]


def test_an_expression_that_fails_on_a_row_names_the_row(tmp_path):
    source, edge = """select: {n: "CAST(coalesce(note, '1') AS INTEGER)"}""", "properties: [n]"
    with fails("sales.csv:2", "TRY_CAST"):
        sales(tmp_path, source, edge)
    assert edges(sales(tmp_path, source, edge, rest="gates: {max_rejected: 2}"), "n") == [("bob", "2", 1)]


@pytest.mark.parametrize(
    ("where", "fragment"),
    [
        ("prise > 1", "Did you mean 'price'"),
        ("price > item", "10 comes before 9"),
        ("price >", "not valid SQL"),
        ("buyer", "true or false"),
        ("count(price) > 1", "aggregates"),
        ("random() < 0.5", "another graph"),
        ("day > current_date", "current_date"),
        ("buyer IN (FROM read_csv('sales.csv'))", "no subquery"),
        ("true FROM read_text('sales.csv')", "one expression"),
        ("true; COPY (SELECT 1) TO 'out.csv'", "not valid SQL"),
        ("read_text('sales.csv') = ''", "read_text"),
    ],
)
def test_an_expression_sees_only_its_row(tmp_path, where, fragment):
    with fails("spec.yaml, line 3: sources.sales.where", fragment):
        sales(tmp_path, f'where: "{where}"')


def test_split_trim_and_case_shape_the_keys(tmp_path):
    spec = """
sources: {s: s.csv}
edges:
  E:
    from: s
    source: {type: A, key: a, split: ";"}
    target: {type: B, key: b, split: "|", trim: true, case: fold}
    properties: {labels: {column: b, split: "|"}}
"""
    graph = build(tmp_path, spec, {"s.csv": "a,b\n1;2,Straße| STRASSE |ΟΔΟΣ\n3,\n4,οδος||\n"})
    assert edges(graph) == sorted(
        [(a, b) for a in "12" for b in ("strasse", "strasse", "οδοσ")] + [("4", "οδοσ")], key=repr
    )
    assert ("4", "οδοσ", ["οδος", "", ""]) in edges(graph, "labels")
    assert not len(graph.rejected())
    assert graph.manifest.stages["extract"].dropped == {"empty item in a list of keys": 2, "empty list": 1}


def test_a_list_column_gives_an_edge_for_each_item(tmp_path):
    spec = "sources: {s: s.jsonl}\nedges: {E: {from: s, source: {type: V, key: id}, target: {type: V, key: cites}}}"
    assert edges(build(tmp_path, spec, {"s.jsonl": '{"id": 1, "cites": [2, 3]}\n'})) == [("1", "2"), ("1", "3")]


def test_columns_named_like_ours_never_collide(tmp_path):
    spec = """
sources: {v: v.csv}
vertices: {V: {from: v, key: k, properties: all}}
edges: {E: {from: v, source: {type: V, key: k}, target: {type: V, key: k}, properties: all}}
"""
    graph = build(tmp_path, spec, {"v.csv": "k,id,type,type_,weight,Key,_row\na,1,2,3,4,5,6\n"})
    ours = {"id": 0, "uid": 0, "type": "V", "key": "a"}
    assert graph.vertices().to_pylist() == [
        ours | {"id_": "1", "type__": "2", "type_": "3", "weight": "4", "Key_": "5", "_row_": "6"}
    ]
    assert edges(graph, "type", "weight", "id", "type__", "weight_") == [("a", "a", "E", 1, "1", "2", "4")]


TYPED = {
    "v.csv": "id,kind\n1,Cat\n2,Dog\n3,Dog\n",
    "e.csv": "a,b,how,b_kind\n1,2,CHASES,Dog\n2,3,LIKES,Dog\n3,1,CHASES,Cat\n",
}


@pytest.mark.parametrize("target", ["Pet", "[Cat, Dog]", "{column: b_kind}"])
@pytest.mark.parametrize("overrides", [{}, {"tasks.size": 64}])
def test_types_come_from_columns_and_an_endpoint_finds_its_own(tmp_path, target, overrides):
    spec = f"""
sources: {{v: v.csv, e: e.csv}}
vertices: {{Pet: {{from: v, key: id, type: {{column: kind}}}}}}
edges: {{E: {{from: e, type: {{column: how}}, source: {{type: Pet, key: a}}, target: {{type: {target}, key: b}}}}}}
"""
    graph = build(tmp_path, spec, TYPED, overrides=overrides)
    assert edges(graph, "type") == [("1", "2", "CHASES"), ("2", "3", "LIKES"), ("3", "1", "CHASES")]
    assert {name: kind.count for name, kind in graph.manifest.vertex_types.items()} == {"Cat": 1, "Dog": 2}
    assert graph.manifest.edge_types["CHASES"].endpoints == [("Cat", "Dog"), ("Dog", "Cat")]
    with fails("'1' is ambiguous", "Cat", "Dog"):
        build(tmp_path, spec, TYPED | {"v.csv": TYPED["v.csv"] + "1,Dog\n"})
    unknown = TYPED | {"e.csv": TYPED["e.csv"] + "9,1,LIKES,Cat\n"}
    with fails("e.csv:5", "'9'", "drop"):
        build(tmp_path, spec, unknown)
    assert counts(build(tmp_path, spec, unknown, overrides=["transform.dangling=drop"])) == (3, 3)


def test_one_edge_type_may_have_several_mappings(tmp_path):
    spec = """
sources: {e: e.csv}
edges:
  KNOWS:
    - {from: e, source: {type: P, key: a}, target: {type: P, key: b}, weight: w, properties: {since: int}}
    - {from: e, source: {type: P, key: b}, target: {type: Firm, key: c}}
"""
    graph = build(tmp_path, spec, {"e.csv": "a,b,c,w,since\nx,y,z,5,1999\n"})
    assert edges(graph, "weight", "since") == [("x", "y", 5, 1999), ("y", "z", 1, None)]


def test_a_missing_weight_takes_the_default(tmp_path):
    graph = sales(tmp_path, edge="weight: {column: price, default: 0.5}", text=SALES.replace(",10,", ",,"))
    assert [weight for *_, weight in edges(graph, "weight")] == [9.5, 0.5, 100]


REPEATS = "buyer,item,price,day,note\nann,1,4,9,b\nbob,1,7,1,\nann,1,1,10,\nann,1,1,2,a\n"


@pytest.mark.parametrize("overrides", [{}, {"tasks.size": 64}])
@pytest.mark.parametrize(
    ("rule", "weight"), [("sum", 6), ("max", 4), ("min", 1), ("mean", 2), ("count", 3), ("latest", 1)]
)
def test_repeated_edges_merge_by_the_type_s_rules(tmp_path, rule, weight, overrides):
    edge = "weight: price, properties: {note: string, notes: {column: note}}, "
    edge += f"merge: {{weight: {rule}, latest: day, collect: notes}}"
    graph = sales(tmp_path, edge=edge, text=REPEATS, overrides=overrides)
    expected = [("ann", "1", weight, "b", ["b", "a"]), ("bob", "1", 1 if rule == "count" else 7, None, None)]
    assert edges(graph, "weight", "note", "notes") == expected


def test_merging_edges_never_picks_a_property_at_random(tmp_path):
    with fails("Buyer 'ann' -> Item '1'", "'note'", "sales.csv:2", "sales.csv:5", "collect"):
        sales(tmp_path, edge="properties: [note], duplicates: merge", text=REPEATS)
    with fails("equal in both"):
        sales(tmp_path, edge="properties: [note], merge: {latest: day}", text=REPEATS.replace(",2,a", ",9,a"))


def test_rows_with_one_edge_key_are_one_edge(tmp_path):
    text, edge = (
        "buyer,item,price,day,note\nann,1,4,k1,\nann,1,4,k1,a\nann,1,2,k2,\n",
        "key: day, weight: price, properties: [note]",
    )
    assert edges(sales(tmp_path, edge=edge, text=text), "key", "weight", "note") == [
        ("ann", "1", "k1", 4, "a"),
        ("ann", "1", "k2", 2, None),
    ]
    with fails("'k2'", "different endpoints"):
        sales(tmp_path, edge=edge, text=text + "bob,1,2,k2,\n")
    with fails("'k2'", "two values for 'weight'"):
        sales(tmp_path, edge=edge, text=text + "ann,1,3,k2,\n")


def test_equal_lists_and_nans_are_no_conflict(tmp_path):
    spec = "sources: {v: v.csv}\nvertices: {V: {from: v, key: k, properties: {l: {split: '|'}, x: double}}}"
    assert vertices(build(tmp_path, spec, {"v.csv": "k,l,x\na,1|2,nan\na,1|2,nan\n"}))["a"]["l"] == ["1", "2"]
    with fails("V 'a'", "'l'"):
        build(tmp_path, spec, {"v.csv": "k,l,x\na,1|2,1\na,2|1,1\n"})


def test_a_wrong_key_column_fails_unless_dangling_is_set(tmp_path):
    rest = "vertices: {Item: {from: sales, key: note}}"
    with fails("3 Item vertices", "wrong column", "transform.dangling"):
        sales(tmp_path, rest=rest)
    assert len(sales(tmp_path, rest=rest, overrides=["transform.dangling=create"]).vertices("Item")) == 5


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
def test_keys_whose_fingerprints_collide_stay_apart_under_the_next_salt(tmp_path, monkeypatch, overrides):
    real = hashing.hash_keys

    def weak(keys, salt):
        first, second = real(keys, salt)
        return (first & np.uint64(0xFF << 56) if salt == 0 else first), second

    monkeypatch.setattr(hashing, "hash_keys", weak)
    graph = sales(tmp_path, text="buyer,item\n" + "".join(f"b{n},i{n}\n" for n in range(100)), overrides=overrides)
    assert edges(graph) == sorted(((f"b{n}", f"i{n}") for n in range(100)), key=repr)
    assert graph.manifest.salt == 1
