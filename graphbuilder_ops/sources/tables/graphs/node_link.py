"""Node-link JSON, as networkx, D3 and graphology write it."""

import json
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.graphs.base import GraphInput, ParsedGraph, key_text


class NodeLinkInput(GraphInput):
    """Not by networkx's `node_link_graph`, which merges repeated links, and makes new nodes of D3's positions."""

    title = "node-link JSON"

    def parse(self) -> ParsedGraph:
        document = json.loads(self.text(), parse_float=_exact)
        document = document.get("elements", document)
        nodes = [_flat(node) for node in document.get("nodes", [])]
        links = [_flat(link) for name in ("links", "edges") for link in document.get(name, [])]
        source, target = ("from", "to") if links and "source" not in links[0] else ("source", "target")
        if links and not (source in links[0] and target in links[0]):
            raise GraphBuilderError(f"{self.name}: its links have no `source` and `target`. Rename their fields.")
        name = next((name for name in ("id", "key", "name", "label") if _tells_apart(nodes, name)), None)
        keys = [node.pop(name) if name else position for position, node in enumerate(nodes)]
        ends = [(link.pop(source, None), link.pop(target, None)) for link in links]
        ends = [(_key_in(one, name), _key_in(other, name)) for one, other in ends]
        named = [end for pair in ends for end in pair]
        if all(type(end) is int and 0 <= end < len(keys) for end in named) and (
            name != "id" or not {*map(key_text, named)} <= {*map(key_text, keys)}
        ):
            ends = [(keys[one], keys[other]) for one, other in ends]  # D3 names nodes by their positions
        options = document.get("options") or {}
        directed = bool(document.get("directed", options.get("type") != "undirected"))
        return ParsedGraph(
            list(zip(keys, nodes, strict=True)),
            [(*pair, link) for pair, link in zip(ends, links, strict=True)],
            [directed and not link.pop("undirected", False) for link in links],
        )


def _exact(text: str) -> float | str:
    """A double holds 17 digits at most."""
    return text if len(text.lower().partition("e")[0].replace(".", "").strip("-0")) > 17 else float(text)


def _flat(element: Any) -> dict[str, Any]:
    if not isinstance(element, dict):
        return (
            dict(zip(("source", "target", "weight"), element, strict=False))
            if isinstance(element, list)
            else {"id": element}
        )
    inner = [name for name in ("data", "attributes") if isinstance(element.get(name), dict)]
    flat = {name: value for name, value in element.items() if name not in inner}
    return {name: value for own in inner for name, value in element[own].items()} | flat


def _tells_apart(nodes: list[dict[str, Any]], name: str) -> bool:
    return all(name in node for node in nodes) and (
        name == "id" or len({str(node[name]) for node in nodes}) == len(nodes)
    )


def _key_in(end: Any, name: str | None) -> Any:
    """D3 replaces a link's ends with the nodes themselves."""
    return end.get(name or "index") if isinstance(end, dict) else end
