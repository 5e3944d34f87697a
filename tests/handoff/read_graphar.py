"""Reads an export with the graphar package, and prints (nodes, edges) as JSON.

Its Python binding shows only strings and integers, and a null as "". The rest come from the files that it names.
"""

import functools
import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
from graphar import _core as graphar

[main] = Path(sys.argv[1]).glob("*.graph.yml")
graph = graphar.GraphInfo.load(str(main))
chunk = functools.lru_cache(4)(lambda path: pq.ParquetFile(main.parent / path).read().to_pylist())


def properties(group, item, stored):
    shown = [it.name for it in group.get_properties() if it.type.to_type_name() in ("string", "int64")]
    return stored | {name: item.property(name) for name in shown if stored[name] is not None}


nodes, edges, uids = [], [], {}
for info in graph.get_vertex_infos():
    type, [group] = info.get_type(), info.get_property_groups()
    for vertex in graphar.VerticesCollection.Make(graph, type):
        number, row = divmod(vertex.id(), info.get_chunk_size())
        values = properties(group, vertex, chunk(info.get_file_path(group, number))[row])
        uids[type, vertex.id()] = values["uid"]
        nodes.append((type, values["uid"], values))
for info in graph.get_edge_infos():
    src, type, dst, order = info.get_src_type(), info.get_edge_type(), info.get_dst_type(), graphar.ordered_by_source
    [group], met = info.get_property_groups(), {}
    for edge in graphar.EdgesCollection.Make(graph, src, type, dst, order):
        part = edge.source() // info.get_src_chunk_size()
        met[part] = met.get(part, -1) + 1
        number, row = divmod(met[part], info.get_chunk_size())
        values = properties(group, edge, chunk(info.get_property_file_path(group, order, part, number))[row])
        edges.append((type, uids[src, edge.source()], uids[dst, edge.destination()], values))
print(json.dumps([nodes, edges], default=str))
