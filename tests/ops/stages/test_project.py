"""`transform.project` against networkx."""

import random

import networkx as nx
import pytest

from tests.support import build, edges, fails, vertices

SPEC = """
sources: {used: used/}
edges: {USED: {from: used, source: {type: Person, key: person}, target: {type: Device, key: device}, weight: trust}}
transform: {project: {SHARES: {edges: USED}}}
"""


def csv(rows):
    return "person,device,trust\n" + "".join(f"{person},{device},{trust}\n" for person, device, trust in rows)


def shared(graph):
    return {(*sorted(edge[:2]), edge[2]) for edge in edges(graph, "weight", type="SHARES")}


def random_rows(seed):
    rng = random.Random(seed)
    return [(f"p{rng.randrange(40)}", f"d{int(30 * rng.random() ** 2)}", rng.randrange(4)) for _ in range(300)]


def oracle(rows, via="target", max_degree=1000, min_weight=1):
    graph = nx.Graph(row[:2] for row in rows)
    kept = [key for key in graph if key[0] == ("p" if via == "target" else "d")]
    graph.remove_nodes_from([key for key in graph.nodes - kept if graph.degree[key] > max_degree])
    projected = nx.bipartite.weighted_projected_graph(graph, kept)
    return {(*sorted(edge[:2]), edge[2]) for edge in projected.edges(data="weight") if edge[2] >= min_weight}


@pytest.mark.parametrize("direction", ["directed", "undirected"])
@pytest.mark.parametrize(
    ("settings", "size"),
    [({}, 1 << 20), ({"via": "source", "min_weight": 3}, 4000), ({"max_degree": 9, "min_weight": 2}, 1000)],
)
def test_a_projection_agrees_with_networkx(tmp_path, settings, size, direction):
    rows = random_rows(size)
    overrides = {f"transform.project.SHARES.{name}": value for name, value in settings.items()}
    overrides |= {"tasks.size": size, "transform.direction": direction}
    graph = build(tmp_path, SPEC, {"used/1.csv": csv(rows)}, overrides=overrides)
    assert shared(graph) == oracle(rows, **settings) != set()
    kind = graph.manifest.edge_types["SHARES"]
    assert (kind.directed, kind.weighted, kind.count) == (False, True, len(shared(graph)))


def test_a_projection_follows_the_files_of_incremental_builds(tmp_path, engine):
    first, second, capped = random_rows(1), random_rows(2)[:50], {"transform.project.SHARES.max_degree": 15}
    build(tmp_path, SPEC, {"used/1.csv": csv(first)}, overrides=capped)
    graph = build(tmp_path, SPEC, {"used/2.csv": csv(second)}, engine, capped)
    assert graph.manifest.stages["extract"].notes.reused_files == 1
    assert shared(graph) == oracle(first + second, max_degree=15)


def test_a_subgraph_filters_before_a_projection_and_chooses_types_after_it(tmp_path):
    rows = random_rows(3)
    subgraph = {
        "vertex_types": "Person",
        "edge_types": "SHARES",
        "edges": {"USED": "weight > 0", "SHARES": "weight > 2"},
    }
    graph = build(tmp_path, SPEC, {"used/1.csv": csv(rows)}, overrides={"transform.subgraph": subgraph})
    assert shared(graph) == oracle([row for row in rows if row[2]], min_weight=3)
    assert (set(vertices(graph)), list(graph.manifest.edge_types)) == ({row[0] for row in rows}, ["SHARES"])


def test_two_vertices_that_share_very_many_neighbours_are_counted_exactly(tmp_path):
    rows = [(person, f"d{n}", 1) for n in range(3000) for person in ("p1", "p2")]
    assert shared(build(tmp_path, SPEC, {"used/1.csv": csv(rows)}, overrides={"tasks.size": 20_000})) == {
        ("p1", "p2", 3000)
    }


def test_a_flood_is_refused_with_its_cost_and_a_cap_that_works(tmp_path):
    rows = [(f"p{n}", "kiosk", 1) for n in range(30_000)] + [(f"p{n}", "phone", 1) for n in range(3)]
    with fails("449,985,003 pairs", "21.6 GB", "Device 'kiosk' alone joins 30,000", "`max_degree: 3`"):
        build(tmp_path, SPEC, {"used/1.csv": csv(rows)})
    graph = build(tmp_path, SPEC, overrides={"transform.project.SHARES.max_degree": 3})
    found = graph.manifest.stages["transform"].notes.projected["SHARES"]
    assert (found.pairs, found.edges, found.skipped_neighbours) == (3, 3, 1)


def test_a_projection_without_pairs_is_an_empty_type(tmp_path):
    kind = build(tmp_path, SPEC, {"used/1.csv": csv([("p", "d", 1)])}).manifest.edge_types["SHARES"]
    assert (kind.count, kind.endpoints) == (0, [("Person", "Person")])


def test_wrong_names_are_refused(tmp_path):
    with fails("no edge type 'USES'", "'USED'"):
        build(tmp_path, SPEC, overrides={"transform.project.SHARES.edges": "USES"})
    with fails("has a type 'USED' already"):
        build(tmp_path, SPEC, overrides={"transform.project.USED.edges": "USED"})
