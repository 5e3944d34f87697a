"""Loads an export with its own load.py, has PyG validate it, and prints it as JSON."""

import json
import runpy
import sys

data = runpy.run_path(f"{sys.argv[1]}/load.py")["load"]()
data.validate()
nodes = {
    type: {name: it.tolist() for name, it in data[type].items() if name != "num_nodes"} for type in data.node_types
}
edges = [
    [nodes[type[0]]["uid"][src], nodes[type[2]]["uid"][dst], weight]
    for type in data.edge_types
    for src, dst, weight in zip(*data[type].edge_index.tolist(), data[type].edge_weight.tolist(), strict=True)
]
print(json.dumps({"nodes": nodes, "edges": edges}))
