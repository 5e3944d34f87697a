"""Tables, charts and pictures as HTML and SVG. All text passes through the templates, which escape it."""

import colorsys
import functools
import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

_LONGEST = 300  # characters of any one text
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")  # and what reverses a line
_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # of the scripts that run from right to left
_RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}]+(?:[ _-]+[{_LETTERS}]+)*")
_LARGE_RADIUS = 7
_LISTED_VALUES = 40  # under a chart
_LABEL_SIZES = {"roomy": 12, "cramped": 19}  # in a picture 560 wide; page.html shows one set, by the panel's width
_COLOURS = ("#3575d3", "#dd7a1f", "#23996b", "#d04a62", "#8a63d2", "#1a97ad", "#a8852a", "#c257a8")
_CLOUD_INK = 16_000  # of a cloud's 260 by 150, what its words' boxes can fill
_PLOT = np.array([[56, 216], [540, 34]])  # the corners of a chart's area, from the bottom left


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _shown(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], shortened(value, _LONGEST))
    return f"{value:.1f}" if isinstance(value, float | np.floating) else value


def in_order(text: str) -> str:
    """A mark after each right-to-left name keeps the numbers and arrows of a sentence in their places."""
    return _RIGHT_TO_LEFT.sub("\\g<0>\u200e", text)


def colour(number: int) -> str:
    """Each number has its own, which can be seen on a light and on a dark page."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    channels = colorsys.hls_to_rgb(number * 0.381966 % 1, (0.42, 0.62, 0.52)[number % 3], (0.7, 0.45)[number % 2])
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.4g}"


@functools.cache
def templates() -> Any:
    """Every analysis imports this module, and only a report should pay for importing Jinja."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "shortened": shortened, "in_order": in_order}
    return environment


def draw(macro: str, *arguments: Any) -> Markup:
    return getattr(templates().get_template("drawing.html").module, macro)(*arguments)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], bars: bool = False) -> Markup:
    """Numbers stand to the right. With `bars`, the last column is drawn too."""
    rows = list(rows)
    return draw("table", header, rows, bars and max((row[-1] for row in rows), default=0))


def listed(texts: Iterable[str], between: str = ", ") -> Markup:
    """Each text keeps its own direction, and the list runs from left to right."""
    return draw("listed", list(texts), between)


class Axis(NamedTuple):
    title: str
    values: Sequence[float] | np.ndarray
    log: bool = False
    """The values must then be above 0."""

    def scaled(self, from_zero: bool) -> tuple[np.ndarray, list[tuple[float, str]]]:
        """The values and the ticks, as shares of the axis."""
        values = np.log10(self.values) if self.log else np.asarray(self.values, float)
        low, high = (0 if from_zero and not self.log else values.min()), values.max()
        low, high = min(low, values.min()), max(high, low + (high == low))
        rough = (high - low) / 5
        step = next(
            step for step in 10.0 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10, 20]) if step >= rough
        )
        step = math.ceil(step) if self.log or (values == values.round()).all() else step
        if self.log:
            low, high = math.floor(low), max(high, math.floor(low) + 1)
        margin = (high - low) * (0.04 if self.log or from_zero else max(0.02, 0.6 / len(values)))
        start, stop = low - margin * (self.log or not from_zero), high + margin
        ticks = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
        named = [((tick - start) / (stop - start), _brief(10.0**tick if self.log else tick)) for tick in ticks]
        return (values - start) / (stop - start), named


def _brief(value: float) -> str:
    power = min(int(math.log10(abs(value))) // 3, 4) if abs(value) >= 1000 else 0
    return f"{value / 1000**power:.4g}{' kMGT'[power]}".strip()


def chart(x: Axis, y: Axis, bars: bool = False) -> Markup:
    """A dot, or a bar, for each pair of values. Those that would cover each other are drawn once."""
    (xs, x_ticks), (ys, y_ticks), size = x.scaled(False), y.scaled(True), _PLOT[1] - _PLOT[0]
    places = _PLOT[0] + np.c_[xs, ys] * size
    distinct = np.sort(np.unique(places // 3, axis=0, return_index=True)[1])
    marks = [(*places[at], f"{x.title} {number(x.values[at])}: {number(y.values[at])}") for at in distinct]
    ticks = [
        [(_PLOT[0, at] + share * size[at], name) for share, name in ticks]
        for at, ticks in enumerate((x_ticks, y_ticks))
    ]
    bar_width = bars and float(np.clip(0.72 * size[0] / (len(xs) + 0.2), 1, 56))
    some = distinct[np.unique(np.linspace(0, len(distinct) - 1, _LISTED_VALUES).round().astype(int))]
    figures = table((x.title, y.title), [(float(x.values[at]), float(y.values[at])) for at in some])
    summary = "The figures" if len(some) == len(xs) else f"{len(some)} of the {len(xs):,} figures"
    return draw("chart", marks, *ticks, x.title, y.title, bar_width) + draw("more", summary, figures)


def text_width(text: str) -> float:
    """About, in ems."""
    return sum(
        1
        if unicodedata.east_asian_width(character) in "WF"
        else 0.3
        if character in " iljtfr.,:'()I"
        else 0.85
        if character in "mwMW"
        else 0.6
        for character in text
    )


class Room:
    """A picture's area, in which texts take places that do not overlap."""

    def __init__(self, width: int, height: int) -> None:
        self.size, self._taken = np.array([width, height]), np.empty((0, 2, 2))

    def take(self, centres: np.ndarray, width: float, height: float) -> np.ndarray | None:
        """The first of the centres around which a box is free."""
        half, taken = np.array([width, height]) / 2, self._taken
        clash = (np.abs(centres[:, None] - taken[:, 0]) < half + taken[:, 1]).all(axis=2).any(axis=1)
        free = centres[~clash & ((centres >= half) & (centres <= self.size - half)).all(axis=1)]
        if not len(free):
            return None
        self._taken = np.concatenate([taken, [[free[0], half]]])
        return free[0]


def word_cloud(words: Sequence[str], weights: Sequence[float]) -> Markup:
    """The heaviest first, along a spiral from the middle. A word's area follows its weight."""
    room, turns, placed = Room(260, 150), np.arange(700), []
    spiral = room.size / 2 * (1 + np.sqrt(turns / 450)[:, None] * np.c_[np.cos(2.4 * turns), np.sin(2.4 * turns)])
    texts = [_shown(shortened(word, 24)) for word in words]
    widths = np.array([text_width(text) + 0.05 for text in texts])
    scale = min(_CLOUD_INK / (widths @ weights), 36**2 / weights[0]) if words else 0
    for word, text, ems, weight in zip(words, texts, widths, weights, strict=True):
        size = min(max(math.sqrt(scale * weight), 9.5), 200 / ems)
        if (centre := room.take(spiral, size * ems + 5, size * 1.05)) is not None:
            placed.append((*centre, size, size * ems, text, f"{word}: {weight:.2%}"))
    figures = table(("Word", "Share, %"), [(word, 100 * weight) for word, weight in zip(words, weights, strict=True)])
    return draw("cloud", placed) + draw("more", "The words", figures)


def caption(vertex: dict[str, Any]) -> str:
    """A number alone says nothing."""
    return f"{vertex['type']} {vertex['label']}" if vertex["label"].isdigit() else vertex["label"]


def in_turns(vertices: list[dict[str, Any]]) -> list[int]:
    """Their places: the best connected of each type, then the second best of each, and so on."""
    turns: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    by_degree = sorted(range(len(vertices)), key=lambda at: -vertices[at]["degree"])
    return sorted(by_degree, key=lambda at: next(turns[vertices[at]["type"]]))


def vertex_picture(
    vertices: list[dict[str, Any]],
    places: np.ndarray,
    links: Iterable[Sequence[int]],
    types: Sequence[str],
    most: int,
    regions: Sequence[tuple[str, np.ndarray]] = (),
) -> Markup:
    """Vertices at their places, sized by degree and coloured by type, with up to `most` labels.

    `regions` are names for groups of them, each with the numbers of its vertices.
    """
    places, degrees = fitted(places, 22), np.array([vertex["degree"] for vertex in vertices])
    radii = np.clip(60 / len(vertices) ** 0.5, 2, 5) * (0.7 + 1.4 * np.sqrt(degrees / max(degrees.max(), 1)))
    # Hubs get the first labels, and vertices that only have a number the last.
    wanted = sorted(
        in_turns(vertices), key=lambda at: -1 if vertices[at].get("is_hub") else vertices[at]["label"].isdigit()
    )
    names = [Label(name, np.median(places[members], axis=0), None) for name, members in regions]
    names += [Label(caption(vertices[at]), places[at], radii[at]) for at in wanted[: 6 * most]]
    colours = {type: colour(at) for at, type in enumerate(types)}
    dots = [
        (*place, radius, colours[vertex["type"]], vertex)
        for vertex, place, radius in zip(vertices, places, radii, strict=True)
    ]
    drawn = {vertex["type"] for vertex in vertices}
    lines = [(*places[a], *places[b]) for a, b in links]
    legend = [(type, colours[type]) for type in types if type in drawn]
    return draw("picture", dots, lines, placed_labels(names, most + len(regions)), legend)


def vertex_table(vertices: list[dict[str, Any]]) -> Markup:
    """A picture's vertices with their whole names, for the keyboard and the finger."""
    by_degree = sorted(vertices, key=lambda vertex: -vertex["degree"])
    rows = [(vertex["label"], vertex["type"], vertex["degree"]) for vertex in by_degree]
    return draw("more", "The vertices, with their whole names", table(("Vertex", "Type", "Edges"), rows))


def fitted(places: np.ndarray, margin: float | np.ndarray, size: Sequence[int] = (560, 400)) -> np.ndarray:
    """The places, stretched over a picture."""
    low, span = places.min(axis=0), np.ptp(places, axis=0)
    shares = np.where(span > 1e-9, (places - low) / np.where(span > 1e-9, span, 1), 0.5)
    return margin + shares * (np.array(size) - 2 * margin)


class Label(NamedTuple):
    text: str
    place: np.ndarray
    radius: float | None
    """Of the dot that it stands beside. Without one it names a region, in bold."""


def placed_labels(labels: list[Label], most: int, size: Sequence[int] = (560, 400)) -> dict[str, list[tuple[Any, ...]]]:
    """For each size of type, (x, y, text, whether it is bold) of the first labels that find room."""
    placed: dict[str, list[tuple[Any, ...]]] = {name: [] for name in _LABEL_SIZES}
    for name, height in _LABEL_SIZES.items():
        room = Room(*size)
        for _, place, radius in labels:  # no label may hide a large dot
            if radius and radius >= _LARGE_RADIUS:
                room.take(place[None], 1.8 * radius, 1.8 * radius)
        for text, place, radius in labels:
            text = shortened(_shown(text), 26)
            width = height * text_width(text) * (1.15 if radius is None else 1) + 6
            steps = [[0, 0]] * (radius is None) + [[0, -1], [0, 1], [1, 0], [-1, 0]]
            around = place + ((radius or height / 2) + np.array([width / 2, 0.65 * height])) * np.array(steps)
            around[:, 0] = around[:, 0].clip(width / 2 + 2, size[0] - width / 2 - 2)
            if len(placed[name]) < most and (centre := room.take(around, width + 3, 1.3 * height)) is not None:
                placed[name].append((*centre, text, radius is None))
    return placed
