"""A networkx graph as a source, or as a whole spec."""

from collections.abc import Mapping
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.graphs.base import key_text, table_of
from graphbuilder_ops.store.tables import free_name


def _is_graph(value: Any) -> bool:
    return hasattr(type(value), "is_multigraph")  # a frame may answer to any name, as a column


def with_networkx_sources(spec: Any) -> Any:
    """`vertices` read a graph's nodes (`node`, attributes), and `edges` its edges (`source`, `target`, attributes)."""
    sources = spec.get("sources") if isinstance(spec, Mapping) else None
    if _is_graph(spec):
        return with_networkx_sources(_whole_spec(spec))
    if not isinstance(sources, Mapping):
        return spec
    settings = {
        name: dict(source) if isinstance(source, Mapping) else {"frame": source} for name, source in sources.items()
    }
    graphs = {name: source["frame"] for name, source in settings.items() if _is_graph(source.get("frame"))}
    if not graphs:
        return spec
    if spec.get("as") == "edges" and "input" in graphs:
        spec = _whole_spec(graphs["input"]) | {name: value for name, value in spec.items() if name != "as"}
    sources, nodes = dict(sources), {name: free_name(f"{name} nodes", sources) for name in graphs}
    for name, graph in graphs.items():
        keys = {node: key_text(node) for node in graph}  # an edge may hold an equal object of another type
        if len(texts := [key for key in keys.values() if key is not None]) > len(set(texts)):
            raise GraphBuilderError(f"source {name}: two nodes are the same as text, like 1 and '1'. Relabel one.")
        edges = [(keys[source], keys[target], data) for source, target, data in graph.edges(data=True)]
        sources[name] = settings[name] | {"frame": table_of(["source", "target"], edges)}
        sources[nodes[name]] = {"frame": table_of(["node"], list(graph.nodes(data=True)))}
    return {**spec, "sources": sources, "vertices": _reading(spec.get("vertices") or {}, nodes)}


def _whole_spec(graph: Any) -> dict[str, Any]:
    edges: dict[str, Any] = {
        "from": "input",
        "source": {"type": "Vertex", "key": "source"},
        "target": {"type": "Vertex", "key": "target"},
        "properties": "all",
        "direction": "directed" if graph.is_directed() else "undirected",
    }
    if any("weight" in data for *_, data in graph.edges(data=True)):
        edges["weight"] = {"column": "weight", "default": 1}
    vertices = {"from": "input", "key": "node", "properties": "all"}
    return {"sources": {"input": graph}, "vertices": {"Vertex": vertices}, "edges": {"EDGE": edges}}


def _reading(part: Any, renamed: dict[str, str], is_from: bool = False) -> Any:
    if isinstance(part, Mapping):
        return {key: _reading(value, renamed, key == "from") for key, value in part.items()}
    if isinstance(part, list):
        return [_reading(item, renamed, is_from) for item in part]
    return renamed.get(part, part) if is_from else part
