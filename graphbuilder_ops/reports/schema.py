"""The first panel: the types as a drawing, and as tables with their properties."""

from collections import defaultdict

import networkx
import numpy as np
import pyarrow as pa
from markupsafe import Markup

from graphbuilder_ops.reports.drawing import Label, colour, draw, fitted, listed, placed_labels, table
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.store.manifest import EdgeType, Manifest
from graphbuilder_ops.store.tables import type_name

_OPEN_ROWS, _MOST_DRAWN = 12, 80
_BEND = 0.12  # of an arrow's length, so that those which go both ways stay apart


def types(subject: Subject) -> Panel:
    manifest = subject.graph.manifest
    if not manifest.vertex_types:
        return Panel("Schema", "", "The graph is empty.", wide=True)
    vertices = [
        (draw("swatch", name, colour(at)), kind.count, listed(_properties(kind.properties)))
        for at, (name, kind) in enumerate(manifest.vertex_types.items())
    ]
    edges = [(name, kind.count, _ends(kind), _edge_values(kind)) for name, kind in manifest.edge_types.items()]
    tables = _folded(("Vertex type", "Count", "Properties"), vertices)
    tables += _folded(("Edge type", "Count", "Joins", "Properties"), edges) if edges else ""
    note = "The kinds of vertices, the kinds of edges that join them, and what is stored on each."
    note += f" The drawing has the {_MOST_DRAWN} largest." * (len(vertices) > _MOST_DRAWN)
    return Panel("Schema", draw("columns", _drawing(manifest), tables), note, wide=True)


def _properties(schema: pa.Schema) -> list[Markup]:
    return [draw("property", field.name, type_name(field.type)) for field in schema]


def _ends(kind: EdgeType) -> Markup:
    return listed(listed(pair, " → " if kind.directed else " — ") for pair in kind.endpoints)


def _edge_values(kind: EdgeType) -> Markup:
    return listed([*["key"] * kind.keyed, *["weight"] * kind.weighted, *_properties(kind.properties)])


def _folded(header: tuple[str, ...], rows: list[tuple]) -> Markup:
    """Of many types the largest come first, and the others are a click away."""
    if len(rows) <= _OPEN_ROWS + 3:
        return table(header, rows)
    rows = sorted(rows, key=lambda row: -row[1])
    others = f"The other {len(rows) - _OPEN_ROWS:,} {header[0].lower()}s"
    return table(header, rows[:_OPEN_ROWS]) + draw("more", others, table(header, rows[_OPEN_ROWS:]))


def _drawing(manifest: Manifest) -> Markup:
    kinds, numbers = manifest.vertex_types, {name: at for at, name in enumerate(manifest.vertex_types)}
    names = sorted(kinds, key=lambda name: -kinds[name].count)[:_MOST_DRAWN]
    lines: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for name, kind in manifest.edge_types.items():
        for source, target in (pair for pair in kind.endpoints if set(pair) <= set(names)):
            lines[source, target, kind.directed].append(name)
    size = (560, 130 if len(names) <= 2 else 290 if len(names) <= 7 else 400 if len(names) <= 20 else 640)
    margin = np.array([80, 56] if len(names) <= 20 else [36, 36])
    places = dict(zip(names, fitted(_layout(names, [line[:2] for line in lines]), margin, size), strict=True))
    radii = {name: (8 if len(names) <= 20 else 4) + 1.5 * np.log10(1 + kinds[name].count) for name in names}
    dots = [(*places[name], radii[name], colour(numbers[name]), f"{name}: {kinds[name].count:,}") for name in names]
    labels, arrows = [Label(name, places[name] + [0, radii[name] + 12], None) for name in names], []
    for (source, target, is_directed), own in lines.items():
        line, head, middle = _arrow(places[source], places[target], radii[target])
        arrows.append((line, is_directed and head, ", ".join(own)))
        labels += [Label(", ".join(own), middle, 1)] * (len(names) <= 20)
    return draw("schema", size[1], dots, arrows, placed_labels(labels, len(labels), size))


def _layout(names: list[str], pairs: list[tuple[str, str]]) -> np.ndarray:
    """With its longest side across. A hidden vertex ties the unconnected parts together."""
    graph = networkx.empty_graph(len(names) + 1)
    graph.add_edges_from((names.index(one), names.index(other)) for one, other in pairs if one != other)
    parts = [part for part in networkx.connected_components(graph) if len(names) not in part]
    graph.add_edges_from((len(names), min(part)) for part in parts)
    graph.remove_nodes_from([len(names)] * (len(parts) == 1))
    start = networkx.random_layout(graph, seed=0)
    places = np.array(list(networkx.kamada_kawai_layout(graph, pos=start).values()))[: len(names)]
    places -= places.mean(axis=0)
    turned = places @ np.linalg.svd(places)[2].T
    return turned * [1, np.ptp(turned[:, 1]) > 0.1 * np.ptp(turned[:, 0])]


def _arrow(start: np.ndarray, end: np.ndarray, radius: float) -> tuple[str, str, np.ndarray]:
    """The paths of its line and of its head, and its middle."""
    if (start == end).all():
        bends, middle = start + np.array([[-36, -50], [36, -50]]), start + np.array([0, -40])
    else:
        aside = _BEND * (end - start)[::-1] * [1, -1]
        bends, middle = start + np.outer([1 / 3, 2 / 3], end - start) + aside, (start + end) / 2 + 0.75 * aside
    back = (bends[1] - end) / np.linalg.norm(bends[1] - end)
    tip, across = end + back * (radius + 1), back[::-1] * [4, -4]
    line = f"M{_points([start])}C{_points([*bends, tip + 6 * back])}"
    return line, f"M{_points([tip, tip + 10 * back + across, tip + 10 * back - across])}z", middle


def _points(points: list[np.ndarray]) -> str:
    return " ".join(f"{x:.1f} {y:.1f}" for x, y in points)
