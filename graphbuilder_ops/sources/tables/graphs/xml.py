"""GraphML and GEXF, which networkx reads.

It refuses a graph with edges of both directions, merges edges that share an id, and passes over nested graphs. So it
is given the elements in one flat, directed graph, with the edges numbered.
"""

import io
import warnings
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.graphs.base import GraphInput, ParsedGraph


class _XmlInput(GraphInput):
    def _elements(self, namespace: str) -> tuple[Element, Element]:
        """The root and its graph, with the tags in no namespace but the one that the root will declare."""
        parser = ElementTree.XMLParser(encoding=None if self.encoding == "utf-8" else "utf-8")
        root = ElementTree.fromstring(self.whole_bytes(), parser)
        own = root.tag[: root.tag.find("}") + 1]
        for element in root.iter():
            element.tag = element.tag.removeprefix(own)
        root.attrib = {"xmlns": namespace, "version": "1.2"}
        if len(graphs := root.findall("graph")) != 1:
            raise GraphBuilderError(f"{self.name} holds {len(graphs)} graphs, not one. Save each in a file of its own.")
        return root, graphs[0]

    @staticmethod
    def _parsed(graph: Any, edges: list[tuple[int, Any, Any, dict]], directed: list[bool]) -> ParsedGraph:
        node_default, edge_default = (graph.graph.get(f"{owner}_default", {}) for owner in ("node", "edge"))
        return _as_exported(
            ParsedGraph(
                [(node, node_default | data) for node, data in graph.nodes(data=True)],
                [(source, target, edge_default | data) for _, source, target, data in sorted(edges)],
                directed,
            )
        )


class GraphMlInput(_XmlInput):
    title = "GraphML"

    def parse(self) -> ParsedGraph:
        root, top = self._elements("http://graphml.graphdrawing.org/xmlns")
        if top.find(".//hyperedge") is not None:
            raise GraphBuilderError(f"{self.name} has hyperedges, but an edge has two ends. Make each a vertex.")
        directed = list[bool]()
        for graph in list(top.iter("graph")):
            default = str(graph.get("edgedefault", "directed") == "directed")
            for edge in graph.findall("edge"):
                edge.set("id", str(len(directed)))
                directed.append(edge.attrib.pop("directed", default).lower() in ("true", "1"))
            if graph is not top:
                top.extend([*graph.findall("node"), *graph.findall("edge")])
                graph.clear()
        for node in top.findall("node"):
            node.attrib.pop("yfiles.foldertype", None)
        for key in root.findall("key"):
            key.attrib.setdefault("attr.name", key.get("id", ""))
            key.attrib.setdefault("attr.type", "string")
        typed = {key.get("id") for key in root.findall("key") if key.get("attr.type") != "string"}
        values = [data for data in top.iter("data") if data.get("key") in typed]
        for value in [*values, *(default for key in root.findall("key") if key.get("id") in typed for default in key)]:
            value.text = (value.text or "").strip() or None
        top.set("edgedefault", "directed")
        with warnings.catch_warnings(action="ignore"):
            read = nx.read_graphml(io.BytesIO(ElementTree.tostring(root)), force_multigraph=True)
        edges = [(number, source, target, data) for source, target, number, data in read.edges(keys=True, data=True)]
        return self._parsed(read, edges, directed)


class GexfInput(_XmlInput):
    title = "GEXF"

    def parse(self) -> ParsedGraph:
        root, top = self._elements("http://www.gexf.net/1.2draft")
        default, directed = top.get("defaultedgetype", "undirected"), list[bool]()
        for number, edge in enumerate(top.iter("edge")):
            edge.set("id", str(number))
            directed.append(edge.attrib.pop("type", default) == "directed")
        for element in [*top.iter("node"), *top.iter("edge")]:
            element[:] = [child for child in element if "}" not in child.tag]  # how to draw it
        for attribute in top.iter("attribute"):
            if attribute.get("title") in ("id", "label", "networkx_key"):  # networkx would write over these
                attribute.set("title", f"{attribute.get('title')}_")
        for listed in top.findall("edges")[1:]:
            top.findall("edges")[0].extend(listed)
        top.set("defaultedgetype", "directed")
        read = nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
        for _, data in read.nodes(data=True):
            if data.get("label") is None:
                data.pop("label", None)
        edges = [(int(data.pop("id")), source, target, data) for source, target, data in read.edges(data=True)]
        for *_, data in edges:
            data.pop("networkx_key_", None)
        return self._parsed(read, edges, directed)


def _as_exported(graph: ParsedGraph) -> ParsedGraph:
    """Our exports number their nodes, and give each its `type` and `key`, and each edge its `type`."""
    named = {node: (data.get("type"), data.get("key")) for node, data in graph.nodes}
    is_ours = all(node.isdecimal() and all(isinstance(text, str) for text in own) for node, own in named.items())
    if not (
        named and is_ours and len(set(named.values())) == len(named) and all("type" in edge[2] for edge in graph.edges)
    ):
        return graph
    exported = ParsedGraph(typed=True)
    for node, data in graph.nodes:
        key = named[node][1]
        exported.nodes.append((key, {name: value for name, value in data.items() if name not in ("key", "label")}))
    for (source, target, data), directed in zip(graph.edges, graph.directed, strict=True):
        own = dict(data)
        exported.directed.append(directed and not own.pop("undirected", False))
        types = {"source_type": named[source][0], "target_type": named[target][0]}
        own = {f"{name}_" if name in types else name: value for name, value in own.items()}
        exported.edges.append((named[source][1], named[target][1], types | own))
    return exported
