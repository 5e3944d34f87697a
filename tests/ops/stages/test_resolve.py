"""`transform.resolve` against networkx, over many nights."""

import itertools
import random
from collections import Counter, defaultdict

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_ops.explore.finding import find
from graphbuilder_ops.jobs.building.check import check
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.spec.load import load_spec
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.components import components
from graphbuilder_ops.tables.runner import Runner
from tests.ops.exports.test_neptune_delta import Neptune
from tests.ops.stages.test_ledger import holders, uids
from tests.support import TINY_TASKS, build, edges, fails, vertices, write

SPEC = """
sources: {crm: crm.csv, shop: shop.csv, calls: calls.csv, same: same.csv}
vertices:
  Person:
    from: [crm, shop]
    key: id
    properties: [name, born, email, phone, city]
    merge: {collect: [email, phone, name], prefer: [crm], latest: seen}
edges:
  CALLED: {from: calls, source: {type: Person, key: a}, target: {type: Person, key: b}, dangling: drop}
transform:
  resolve:
    Person: {match: [email, phone, [name, born]], max_shared: 4, pairs: same}
gates: {max_loss: 1}
"""
COLUMNS = ("id", "name", "born", "email", "phone", "city", "seen")
SMALL = """
sources: {people: people/}
vertices: {Person: {from: people, key: id, properties: [email], merge: {collect: email}}}
transform: {resolve: {Person: {match: email}}}
gates: {max_loss: 1}
"""


def csv(header, rows):
    return "".join(",".join(str(value) for value in row) + "\n" for row in [header, *rows])


def random_night(rng):
    def sometimes(value, share):
        return value if rng.random() < share else ""

    people = [
        (
            f"p{rng.randrange(110)}",
            sometimes(f"n{rng.randrange(25)}", 0.8),
            sometimes(rng.randrange(25), 0.8),
            "none@x" if rng.random() < 0.1 else sometimes(f"e{rng.randrange(200)}", 0.7),
            " " if rng.random() < 0.03 else sometimes(rng.randrange(200), 0.4),
            sometimes(f"c{rng.randrange(9)}", 0.6),
            seen,
        )
        for seen in rng.sample(range(1000), 120)
    ]
    calls = [(f"p{rng.randrange(115)}", f"p{rng.randrange(115)}") for _ in range(80)]
    pairs = [(f"p{rng.randrange(130)}", f"p{rng.randrange(130)}", rng.choice([0.1, 0.9])) for _ in range(16)]
    files = {
        "crm.csv": csv(COLUMNS, people[:60]),
        "shop.csv": csv(COLUMNS, people[60:]),
        "calls.csv": csv("ab", calls),
        "same.csv": csv(("unique_id_l", "unique_id_r", "match_probability"), pairs),
    }
    return [dict(zip(COLUMNS, map(str, row), strict=True)) for row in people], calls, pairs, files


def merged(rows, people):
    best = sorted(rows, key=lambda row: (people.index(row) < 60, int(row["seen"])), reverse=True)
    found = {name: [row[name] for row in rows if row[name]] for name in ("name", "email", "phone")}
    found |= {name: next((row[name] for row in best if row[name]), None) for name in ("born", "city")}
    return {name: value for name, value in found.items() if value}


def oracle(people, pairs):
    links, holders_of = nx.empty_graph({row["id"] for row in people}), defaultdict(set)
    for key in links:
        own = merged([row for row in people if row["id"] == key], people)
        found = [(name, value) for name in ("email", "phone") for value in own.get(name, []) if value.strip()]
        for value in found + [(name, own["born"]) for name in own.get("name", []) if "born" in own]:
            holders_of[value].add(key)
    links.add_edges_from(pair for keys in holders_of.values() if len(keys) <= 4 for pair in itertools.pairwise(keys))
    links.add_edges_from((a, b) for a, b, probability in pairs if a in links and b in links and probability > 0.5)
    return {
        min(keys): merged([row for row in people if row["id"] in keys], people) | {"members": sorted(keys)}
        for keys in nx.connected_components(links)
    }, len(holders_of["email", "none@x"])


@pytest.mark.parametrize("size", [1 << 20, 400])
def test_nights_of_merges_and_splits_agree_with_networkx_and_show_the_oldest_uid(tmp_path, engine, size):
    rng, own_uids = random.Random(size), {}
    for _ in range(4 if engine.shares_memory else 1 + (size > 400)):
        people, calls, pairs, files = random_night(rng)
        graph, (expected, placeholders) = (
            build(tmp_path, SPEC, files, engine, {"tasks.size": size}),
            oracle(people, pairs),
        )
        assert vertices(graph) == expected
        head = {member: key for key, own in expected.items() for member in own["members"]}
        assert Counter(edges(graph)) == Counter((head[a], head[b]) for a, b in calls if a in head and b in head)
        for key in graph.vertices()["key"].to_pylist():  # new keys count on in the order of `id`
            for member in expected[key]["members"]:
                own_uids.setdefault(member, len(own_uids))
        assert uids(graph) == {key: min(map(own_uids.get, own["members"])) for key, own in expected.items()}
        report = graph.manifest.stages["transform"]
        assert report.rows_in == report.rows_out + report.rejected.total() + report.dropped.total()
        worst = report.notes.resolved["Person"].examples[0]
        assert (worst.properties, worst.value, worst.vertices) == (["email"], "none@x", placeholders)


@pytest.mark.parametrize("shape", [nx.path_graph(3000), nx.star_graph(3000), nx.gnm_random_graph(3000, 1800, seed=0)])
def test_components_that_fit_no_task_agree_with_networkx(shape):
    ends = np.random.default_rng(0).integers(2**64, size=len(shape), dtype=np.uint64)
    links = pa.table(dict(zip(("src", "dst"), ends[np.array(shape.edges).T], strict=True)))
    with Runner(block_bytes=2048) as runner:
        blocks = [Block.store(runner.scratch, links[start : start + 500], "") for start in range(0, len(links), 500)]
        found = defaultdict(set)
        for row in (row for block in components(runner, blocks, 4) for row in block.read().to_pylist()):
            found[row["label"]].add(row["_fp"])
    expected = [ends[list(keys)].tolist() for keys in nx.connected_components(shape) if len(keys) > 1]
    assert sorted(map(sorted, found.values())) == sorted(map(sorted, expected))


def test_a_split_gives_each_member_its_uid_back_also_after_a_rollback_and_a_new_cut(tmp_path):
    def night(text):
        return build(tmp_path, SMALL, {"people/1.csv": "id,email\n" + text})

    oldest = uids(night("z,1\n"))["z"]
    apart = uids(night("z,1\na,2\nm,3\n"))
    assert uids(night("z,1\na,1\nm,1\n")) == {"a": oldest}
    assert uids(night("a,1\nm,1\n")) == {"a": min(apart["a"], apart["m"])}
    assert uids(graphbuilder_ops.rollback(tmp_path / "graph", 3)) == {"a": oldest}
    graphbuilder_ops.partition(tmp_path / "graph", 3)
    assert uids(night("z,1\nm,3\na,2\n")) == apart


def test_an_incremental_merge_is_a_small_delta_and_a_deleted_member_leaves_no_trace(tmp_path):
    many = csv(("id", "email"), [(f"k{n}", n // 2) for n in range(200)])
    build(tmp_path, SMALL, {"people/1.csv": many})
    graph = build(tmp_path, SMALL, {"people/2.csv": "id,email\nbridge-key,1\nbridge-key,2\n"})
    assert graph.manifest.stages["extract"].notes.reused_files == 1
    counts = graphbuilder_ops.diff(graph).vertices
    assert (counts.added, counts.removed, counts.changed) == (0, 1, 1)
    (tmp_path / "people/2.csv").unlink()
    assert uids(build(tmp_path, SMALL)) == uids(graphbuilder_ops.open_graph(f"{graph.root}@1"))
    graphbuilder_ops.gc(tmp_path / "graph", keep=1)
    assert holders(tmp_path / "graph", "bridge-key") == []


def test_members_that_disagree_without_a_rule_fail_with_both_lines(tmp_path):
    spec = SMALL.replace("[email], merge: {collect: email}", "[email, name]")
    with fails("'a' and 'b'", "'Ann' at", "1.csv:2", "'Anne' at", "1.csv:3", "prefer"):
        build(tmp_path, spec, {"people/1.csv": "id,email,name\na,1,Ann\nb,1,Anne\n"})


@pytest.mark.parametrize(
    ("pairs", "text"),
    [
        ("same", "id_l,id_r\n A,b\n"),
        ("{from: same, left: x, right: y}", "x,y\na,B\nc,nobody\n"),
        ("{from: same, min_probability: 0.95}", "match_probability,unique_id_l,unique_id_r\n0.99,a,b\n0.9,b,c\n"),
    ],
)
def test_pairs_are_spelt_as_the_keys_are(tmp_path, pairs, text):
    spec = f"""
    sources: {{people: people.csv, same: same.csv}}
    vertices: {{Person: {{from: people, key: id, trim: true, case: lower}}}}
    transform: {{resolve: {{Person: {{pairs: {pairs}}}}}}}
    """
    graph = build(tmp_path, spec, {"people.csv": "id,other\na,1\nb,1\nc,1\n", "same.csv": text})
    assert vertices(graph) == {"a": {"members": ["a", "b"]}, "c": {"members": ["c"]}}
    assert (list(graph.manifest.vertex_types), list(graph.manifest.edge_types)) == (["Person"], [])


def test_splinks_links_between_datasets_join_keys_of_two_columns(tmp_path):
    spec = """
    sources: {people: people.csv, same: same.csv}
    vertices: {Person: {from: people, key: [system, id], properties: members}}
    transform: {resolve: {Person: {pairs: same}}}
    """
    pairs = "source_dataset_l,source_dataset_r,unique_id_l,unique_id_r\ncrm,shop,1,2\n"
    people = "system,id,members\ncrm,1,x\nshop,1,y\nshop,2,x\n"
    assert vertices(build(tmp_path, spec, {"people.csv": people, "same.csv": pairs})) == {
        "crm|1": {"members": "x", "members_": ["crm|1", "shop|2"]},
        "shop|1": {"members": "y", "members_": ["shop|1"]},
    }


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
def test_tabulation_weighs_the_resolved_vertices_edges(tmp_path, overrides):
    spec = """
    sources: {rows: rows.csv}
    vertices: {Person: {from: rows, key: id, properties: {phone: int}}}
    edges: {SAID: {from: rows, source: {type: Person, key: id}, target: {type: Word, key: word}}}
    tabulate: {function: tf}
    transform: {resolve: {Person: {match: phone}}}
    """
    files = {"rows.csv": "id,phone,word\na,1,x\nb,01,x\nb,1,x\nb,1,y\n"}
    assert edges(build(tmp_path, spec, files, overrides=overrides), "weight") == [("a", "x", 0.75), ("a", "y", 0.25)]
    apart = build(tmp_path, spec, overrides={**overrides, "transform": {}})
    assert len(edges(apart)) == 3


def test_prefer_orders_the_sources_of_vertices_and_of_edges(tmp_path):
    spec = """
    sources: {a: a.csv, b: b.csv}
    vertices: {V: {from: [a, b], key: id, properties: [name, city], merge: {prefer: [b, a]}}}
    edges:
      E: {from: [a, b], source: {type: V, key: id}, target: {type: V, key: id}, properties: name, merge: {prefer: a}}
    """
    graph = build(tmp_path, spec, {"a.csv": "id,name,city\n1,Ann,Oslo\n", "b.csv": "id,name,city\n1,Anne,\n"})
    assert (vertices(graph), edges(graph, "name")) == ({"1": {"name": "Anne", "city": "Oslo"}}, [("1", "1", "Ann")])
    with fails("b.csv:2", "b.csv:3", "`prefer` puts neither"):
        build(tmp_path, spec, {"b.csv": "id,name,city\n1,Anne,\n1,Anna,\n"})


@pytest.mark.parametrize(
    ("overrides", "fragments"),
    [
        ({"transform.resolve.Person.match": "emial"}, ("no property 'emial'", "'email'")),
        ({"transform.resolve.Persons.match": "email"}, ("no vertex type 'Persons'",)),
        ({"transform.resolve.Person.pairs": "nope"}, ("no source 'nope'",)),
        ({"transform.resolve.Person.pairs": "people"}, ("no column 'unique_id_l'",)),
        ({"vertices.Person.merge.prefer": "crm"}, ("'crm'",)),
    ],
)
def test_check_catches_mistakes(tmp_path, overrides, fragments):
    write(tmp_path, {"spec.yaml": SMALL, "people/1.csv": "id,email\na,1\n"})
    with fails(*fragments):
        check(load_spec(tmp_path / "spec.yaml", overrides))


def test_check_says_what_was_resolved_and_what_matched_nothing(tmp_path):
    from graphbuilder_ops.cli.text import check_report

    write(tmp_path, {"spec.yaml": SPEC, **random_night(random.Random(0))[3]})
    report = check_report(check(load_spec(tmp_path / "spec.yaml")))
    assert "Person vertices into" in report
    assert "email 'none@x'" in report


def test_any_members_key_finds_the_vertex(tmp_path):
    graph = build(tmp_path, SMALL, {"people/1.csv": "id,email\nb,1\na,1\nc,2\n"})
    assert find(graph, "b")["key"].to_pylist() == ["a"]
    graphbuilder_ops.paths(graph, sources=["b"])
    distances = graph.result("paths")
    assert dict(zip(*distances.select(["key", "distance"]).to_pydict().values(), strict=True)) == {"a": 0, "c": None}


@pytest.mark.parametrize("format", ["neptune", "neptune-opencypher"])
def test_a_neptune_delta_gives_a_uid_its_new_key(tmp_path, format):
    folders = []
    for since, text in ((None, "z,1\n"), (1, "z,1\na,1\n"), (2, "z,1\na,2\n")):
        graph = build(tmp_path, SMALL, {"people/1.csv": "id,email\n" + text})
        folders.append(graphbuilder_ops.export(graph, format, tmp_path / f"since-{since}", since=since).folder)
        assert vars(Neptune(*folders)) == vars(Neptune(graphbuilder_ops.export(graph, format, tmp_path / "all").folder))


def test_input_that_was_only_written_again_gives_no_new_snapshot(tmp_path):
    for text in ("a,1\nb,1\ngone,2\n", "a,1\nb,1\n", "a,1\nb,1\n"):
        graph = build(tmp_path, SMALL, {"people/1.csv": "id,email\n" + text})
    assert (graph.id, verify(graph)) == (2, [])


def test_nothing_to_resolve_gives_an_empty_type_with_members(tmp_path):
    files = {name: text.partition("\n")[0] + "\n" for name, text in random_night(random.Random(0))[3].items()}
    graph = build(tmp_path, SPEC, files)
    assert (len(graph.vertices()), graph.vertices().column_names[-1]) == (0, "members")


def test_types_from_a_column_and_types_that_only_edges_name_are_resolved(tmp_path):
    spec = """
    sources: {nodes: nodes.csv, links: links.csv, same: same.csv}
    vertices: {Node: {from: nodes, key: id, type: {column: kind}, properties: {vat: int}}}
    edges: {AT: {from: links, source: {type: [Firm, Shop], key: a}, target: {type: Place, key: b}}}
    transform: {resolve: {Firm: {match: vat}, Place: {pairs: same}}, duplicates: merge}
    """
    files = {
        "nodes.csv": "id,kind,vat\nf1,Firm,7\nf2,Firm,7\ns1,Shop,7\n",
        "links.csv": "a,b\nf1,Bombay\nf2,Mumbai\ns1,Mumbai\n",
        "same.csv": "unique_id_l,unique_id_r\nMumbai,Bombay\n",
    }
    assert edges(build(tmp_path, spec, files), "weight") == [("f1", "Bombay", 2), ("s1", "Bombay", 1)]
