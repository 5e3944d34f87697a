"""GML, Pajek, and the edge lists that networkx writes with a dictionary on each line."""

import ast
import re
from collections.abc import Iterator
from typing import Any

import networkx as nx

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.graphs.base import GraphInput, ParsedGraph

_MOST_UNLISTED = 10_000_000
_PAJEK_PAIRS = ("*arcs", "*edges", "*links", "*bipartite")  # the last two are Infomap's
_PAJEK_SECTIONS = ("*network", "*vertices", *_PAJEK_PAIRS, "*arcslist", "*edgeslist", "*matrix")


class GmlInput(GraphInput):
    title = "GML"

    def parse(self) -> ParsedGraph:
        """networkx wants ASCII, and refuses repeated edges unless the file announces them, which few do."""
        text = self.text().encode("ascii", "xmlcharrefreplace").decode()
        text = re.sub(r'("[^"]*")|\bmultigraph\s+\d', lambda found: found[1] or "", text)
        graph = nx.parse_gml(re.sub(r"(?m)^([^\"#\n]*\bgraph\s*\[)", r"\1 multigraph 1 ", text, count=1), label=None)
        parsed = ParsedGraph(list(graph.nodes(data=True)), list(graph.edges(data=True)))
        parsed.directed = [graph.is_directed()] * len(parsed.edges)
        return _keyed_by_label(parsed)


class PajekInput(GraphInput):
    """Not by networkx, which takes *Edges after *Arcs for arcs, passes over *Arcslist, and merges equal labels."""

    title = "Pajek"

    def parse(self) -> ParsedGraph:
        graph, section, row = ParsedGraph(), "", 0
        nodes, relation = dict[int, dict[str, Any]](), dict[str, str]()
        for number, line in enumerate(self.text().splitlines(), 1):
            fields = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]
            try:
                if not fields or line.lstrip().startswith(("%", "#")):
                    continue
                if line.lstrip().startswith("*"):
                    if fields[0].lower() not in _PAJEK_SECTIONS:
                        raise ValueError(f"its sections are {', '.join(_PAJEK_SECTIONS)}")
                    section, row = fields[0].lower(), 0
                    relation = {"relation": fields[2]} if len(fields) > 2 and fields[1].startswith(":") else {}
                    if section == "*vertices":
                        if nodes or int(fields[1]) > _MOST_UNLISTED:
                            raise ValueError(f"a file may hold one network, of at most {_MOST_UNLISTED:,} vertices")
                        nodes = {node: {} for node in range(1, int(fields[1]) + 1)}
                        first_mode = int(fields[2]) if len(fields) > 2 else 0
                elif section == "*vertices":
                    places = [float(field) for field in fields[2:4] if re.fullmatch(r"[\d.eE+-]+", field)]
                    own = dict(zip(("label", "x", "y"), [*fields[1:2], *places], strict=False))
                    nodes.setdefault(int(fields[0]), {}).update(own)
                else:
                    row += 1
                    for source, target, weight in _pajek_links(section, fields, row, first_mode if nodes else 0):
                        graph.edges.append((source, target, weight | relation))
                        graph.directed.append(not section.startswith("*edges"))
            except (ValueError, IndexError) as error:
                raise GraphBuilderError(
                    f"{self.name}:{number}: {line[:100]!r} is not Pajek: {error}. Mend it."
                ) from None
        graph.nodes = list(({end: {} for edge in graph.edges for end in edge[:2]} | nodes).items())
        return _keyed_by_label(graph)


def _pajek_links(section: str, fields: list[str], row: int, first_mode: int) -> Iterator[tuple[int, int, dict]]:
    if section in _PAJEK_PAIRS:
        has_weight = len(fields) > 2 and not fields[2][:1].isalpha() and not fields[2].startswith("[")
        yield int(fields[0]), int(fields[1]), {"weight": float(fields[2])} if has_weight else {}
    elif section in ("*arcslist", "*edgeslist"):
        yield from ((int(fields[0]), int(field), {}) for field in fields[1:])
    elif section == "*matrix":
        weights = enumerate(map(float, fields), first_mode + 1)
        yield from ((row, column, {"weight": weight}) for column, weight in weights if weight)
    else:
        raise ValueError("it is in no section of vertices, arcs or edges")


class NetworkxListInput(GraphInput):
    """As `write_edgelist` writes by default. Its reader is not used, since it drops keys with # and short lines."""

    title = "a networkx edge list"

    def parse(self) -> ParsedGraph:
        graph = ParsedGraph()
        for number, line in enumerate(self.text().splitlines(), 1):
            if not line.strip() or (line.startswith("#") and not line.rstrip().endswith("}")):
                continue
            try:
                ends, _, attributes = line.partition("{")
                source, target = re.split("\t" if "\t" in ends else "," if ends.endswith(",") else " ", ends[:-1])
                written = re.sub(r"\bnp\.\w+\(([^()]*)\)", r"\1", "{" + attributes.strip())
                graph.edges.append((source, target, dict(ast.literal_eval(written))))
            except (ValueError, SyntaxError, TypeError):
                raise GraphBuilderError(
                    f"{self.name}:{number}: {line[:100]!r} is not two keys and a dictionary. If keys hold spaces, "
                    "write the file with tabs as its delimiter."
                ) from None
        graph.nodes = list({end: {} for edge in graph.edges for end in edge[:2]}.items())
        graph.directed = [True] * len(graph.edges)
        return graph


def _keyed_by_label(graph: ParsedGraph) -> ParsedGraph:
    """Where labels tell all nodes apart, they are the keys, as in networkx. Otherwise the numbers stay."""
    labels = {node: data.get("label") for node, data in graph.nodes}
    if len({str(label) for label in labels.values() if label not in (None, "")}) == len(labels):
        graph.nodes = [(labels[node], {k: v for k, v in data.items() if k != "label"}) for node, data in graph.nodes]
        graph.edges = [(labels[source], labels[target], data) for source, target, data in graph.edges]
    return graph
