"""Reads an export with the graphar package, and prints (nodes, edges) as JSON.

Its Python binding gives only strings and integers, and a null as "", so the rest come from the chunk files that it names.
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


def properties(info, item, stored):
    [group] = info.get_property_groups()
    found = {}
    for column in group.get_properties():
        value = stored(group)[column.name]
        is_shown = value is not None and column.type.to_type_name() in ("string", "int64")
        found[column.name] = item.property(column.name) if is_shown else value
    return found


nodes, edges, uids = [], [], {}
for info in graph.get_vertex_infos():
    type = info.get_type()
    for vertex in graphar.VerticesCollection.Make(graph, type):
        number, row = divmod(vertex.id(), info.get_chunk_size())
        values = properties(info, vertex, lambda group: chunk(info.get_file_path(group, number))[row])  # noqa: B023
        uids[type, vertex.id()] = values["uid"]
        nodes.append((type, values["uid"], values))
for info in graph.get_edge_infos():
    src, type, dst, order = info.get_src_type(), info.get_edge_type(), info.get_dst_type(), graphar.ordered_by_source
    met = {}
    for edge in graphar.EdgesCollection.Make(graph, src, type, dst, order):
        part = edge.source() // info.get_src_chunk_size()
        met[part] = met.get(part, -1) + 1
        number, row = divmod(met[part], info.get_chunk_size())
        values = properties(
            info, edge, lambda group: chunk(info.get_property_file_path(group, order, part, number))[row]
        )
        edges.append((type, uids[src, edge.source()], uids[dst, edge.destination()], values))
print(json.dumps([nodes, edges], default=str))
