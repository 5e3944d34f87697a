"""Small graphs, built by GraphBuilder and, from the same rows, by networkx."""

import networkx as nx
import numpy as np

from tests.support import build

SPREAD = {"memory": 0}  # a block for each partition, and four owners
LAYOUTS = [{}, SPREAD]


def random_edges(vertices, count, seed):
    """With hubs, sinks, loops, parallel edges and weights of 0."""
    rng = np.random.default_rng(seed)
    ends = (vertices * rng.random((count, 2)) ** [1.5, 2]).astype(int).tolist()
    return [
        (str(a), str(b), weight) for (a, b), weight in zip(ends, (rng.integers(0, 9, count) / 2).tolist(), strict=True)
    ]


def build_both(folder, keys, edges, directed=True, overrides=(), **options):
    """Each vertex has the length of its key as `size`."""
    spec = {
        "sources": {"vertices": "vertices.csv", "edges": "edges.csv"},
        "vertices": {"Node": {"from": "vertices", "key": "key", "properties": {"size": "long"}}},
        "edges": {
            "LINK": {
                "from": "edges",
                "source": {"type": "Node", "key": "src"},
                "target": {"type": "Node", "key": "dst"},
                "weight": "weight",
            }
        },
        "transform": {"direction": "directed" if directed else "undirected"},
        "partition": {"method": "random", "parts": 5},
    }
    files = {
        "vertices.csv": "key,size\n" + "".join(f"{key},{len(str(key))}\n" for key in keys),
        "edges.csv": "src,dst,weight\n" + "".join(f"{a},{b},{weight}\n" for a, b, weight in edges),
    }
    oracle = nx.MultiDiGraph() if directed else nx.MultiGraph()
    oracle.add_nodes_from(map(str, keys))
    oracle.add_weighted_edges_from(edges)
    return build(folder, spec, files, overrides=overrides, **options), oracle


def by_key(graph, name, column=None):
    table = graph.result(name)
    return dict(zip(table["key"].to_pylist(), table[column or table.column_names[3]].to_pylist(), strict=True))


def groups(labels):
    found = {}
    for key, label in labels.items():
        found.setdefault(label, set()).add(key)
    return set(map(frozenset, found.values()))
