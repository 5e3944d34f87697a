"""Choosing an edge list's endpoints, weight and type, by the names of its columns and a sample of their values."""

import re
from dataclasses import dataclass, field
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.infer.columns import (
    endpoint_pairs,
    is_like_name,
    is_predicate,
    is_row_number,
    is_weight,
    side_of,
    two_types,
)
from graphbuilder_ops.sources.infer.layout import NUMBER
from graphbuilder_ops.spec.presets import EDGE, OPEN_ENDS, VERTEX

_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?:\d\d(:\d\d)?$")
_EPOCH = re.compile(r"[1-9]\d{8,18}(\.\d*)?|(19|20)\d\d[01]\d[0-3]\d|[1-9](\.\d+)?[eE]\+?(0?9|1[0-8])")
_MOST_TYPE_BYTES, _MOST_TYPES = 80, 500
_LEAST_ROWS = 6  # fewer share values by chance


@dataclass
class ColumnSample:
    file: str
    columns: dict[str, list[str | None]]
    has_names: bool = True
    by_position: bool = False
    """Whether a spec must name the columns as $1, $2 and so on."""
    first_is_unnamed: bool = False
    is_ratings: bool = False
    """Whether it is laid out as MovieLens is: user::item::rating::time."""
    added: list[str] = field(default_factory=list)
    """The columns that `select` and the files' folders give."""

    def filled(self, name: str) -> list[str]:
        return [value.strip() for value in self.columns.get(name, []) if value and value.strip()]

    def all(self, name: str, pattern: re.Pattern[str] = NUMBER) -> bool:
        return bool(values := self.filled(name)) and all(map(pattern.fullmatch, values))

    def shared(self, name: str, other: str) -> float:
        """The share of one column's values that the other has too."""
        own, others = ({value.removesuffix(".0") for value in self.filled(column)} for column in (name, other))
        return len(own & others) / max(len(own), 1)

    def reference(self, name: str) -> str:
        return f"${list(self.columns).index(name) + 1}" if self.by_position and name in self.columns else name

    def name_of(self, reference: str) -> str:
        positions = {f"${position}": name for position, name in enumerate(self.columns, 1)}
        folded = {name.casefold(): name for name in self.columns}
        return reference if reference in self.columns else (positions | folded).get(reference.casefold(), reference)


def choose_columns(
    mapping: dict[str, Any], sample: ColumnSample, keep_types: bool, direction: str | None = None
) -> None:
    """Fill in what the mapping leaves open. A column that it lists as a property stays one."""
    open_sides = [side for side, key in OPEN_ENDS.items() if mapping[side]["key"] == [key]]
    stated = [sample.name_of(key) for side in OPEN_ENDS if side not in open_sides for key in mapping[side]["key"]]
    ends = dict(zip(OPEN_ENDS, _endpoints(sample, stated, may_ask=len(open_sides) == 2), strict=True))
    for side in open_sides:
        other = next((name for name in ends.values() if name not in stated), ends[side])
        mapping[side]["key"] = [sample.reference(other if ends[side] in stated else ends[side])]
    keys = [sample.name_of(key) for side in OPEN_ENDS for key in mapping[side]["key"]]
    is_plain = len(keys) == 2 and all(mapping[side]["type"] == [VERTEX] for side in OPEN_ENDS) and not keep_types
    if (
        is_plain
        and all(map(sample.all, keys))
        and (types := ("User", "Item") if sample.is_ratings else two_types(*keys))
    ):
        mapping["source"]["type"], mapping["target"]["type"] = types
    taken = [
        *keys,
        *map(sample.name_of, mapping.get("key", [])),
        sample.name_of(mapping.get("type", {}).get("column", "")),
    ]
    others = [name for name in dict.fromkeys([*sample.columns, *sample.added]) if name not in (*taken, direction)]
    listed = {own.get("column", name) for name, own in mapping.get("properties", {}).items()}
    free = [name for name in others if name not in listed]
    if "weight" not in mapping and (weight := _weight(sample, keys, others, free)):
        has_gaps = not sample.has_names and len(sample.filled(weight)) < len(sample.columns[weight])
        mapping["weight"] = {"column": sample.reference(weight), **({"default": 1} if has_gaps else {})}
    predicates = (name for name in free if is_predicate(name, keys[0]) and _holds_types(sample, name))
    if "type" not in mapping and not keep_types and (predicate := next(predicates, None)):
        mapping["type"] = {"column": sample.reference(predicate)}


def _endpoints(sample: ColumnSample, stated: list[str], may_ask: bool) -> tuple[str, str]:
    names = list(sample.columns)
    every = list(dict.fromkeys([*names, *sample.added]))
    if len(names) < 2 and not endpoint_pairs(every):
        return "$1", "$2"
    if len(names) > 2 and may_ask:
        refuse_matrix(sample)
    counted = len(names) > 2 and _counts_rows(sample, names[0])
    plain = (names[1], names[2]) if counted else (names[0], names[min(1, len(names) - 1)])
    for source, target, is_sure in endpoint_pairs(every) if sample.has_names else ():
        one, other = every[source], every[target]
        if {one, other} == set(plain):
            return one, other
        if any(sample.filled(name) and all(map(_TIME.match, sample.filled(name))) for name in (one, other)):
            continue
        if is_sure or (sample.shared(one, other) and not sample.shared(*plain) and not _holds_fractions(sample, one)):
            return one, other
    if len(names) > 2 and may_ask and not counted:
        _refuse_other_pair(sample, names)
        if joins_later_pair(sample):
            raise GraphBuilderError(
                f"{sample.file}: the second and third columns look more like an edge's ends than the first two do. If "
                f"they are, add {_setting('source.key', 2)} {_setting('target.key', 3)}. If the first two are, add "
                f"{_setting('target.key', 2)}."
            )
    if sample.first_is_unnamed and not counted:
        return "$1", "$2"
    is_turned = tuple(map(side_of, plain)) in (("target", None), (None, "source"))
    return (plain[1], plain[0]) if is_turned else plain


def _holds_fractions(sample: ColumnSample, name: str) -> bool:
    return any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", value) for value in sample.filled(name))


def _counts_rows(sample: ColumnSample, name: str) -> bool:
    """Whether the first column only tells the rows apart, and the next two join vertices."""
    values, (second, third) = sample.filled(name), list(sample.columns)[1:3]
    if not sample.has_names or len(set(values)) < len(values) or not is_row_number(name):
        return False
    is_index = name.casefold() != "id" and all(map(str.isdecimal, values))
    return is_index or (
        sample.shared(third, second) > 0 and not is_weight(third) and not _is_tree(sample, name, second)
    )


def _is_tree(sample: ColumnSample, name: str, second: str) -> bool:
    """As id, parent_id and depth are."""
    return sample.shared(second, name) == 1 and bool(re.search(r"(?i)parent|manager|boss|report", second))


def _refuse_other_pair(sample: ColumnSample, names: list[str]) -> None:
    """In a triple, and in id, name and manager, the first column's values recur in the third, and not in the second."""
    first, second, third = names[:3]
    apart = not sample.shared(second, first) and not sample.shared(second, third) and sample.filled(second)
    if not apart or (sample.all(second) and not _holds_fractions(sample, second)) or is_weight(third):
        return
    if sample.shared(third, first) or (side_of(third) == "target" and not sample.all(third)):
        raise GraphBuilderError(
            f"{sample.file}: the third column looks more like the targets than the second does, so the edges may join "
            f"either pair. Say which: {_setting('target.key', 3)} or {_setting('target.key', 2)}. "
            f"If the second column is each edge's type, add {_setting('type.column', 2)}."
        )


def joins_later_pair(sample: ColumnSample) -> bool:
    """Lists of contacts start each row with its time, road maps with its number, and DIMACS with a letter."""
    first, second, third = list(sample.columns)[:3]
    starts = sample.filled(first)
    is_named = sample.has_names and (is_like_name(first) or is_weight(third) or side_of(second) == "target")
    if len(starts) < _LEAST_ROWS or is_named:
        return False
    alike = min(sample.shared(second, third), sample.shared(third, second))
    is_apart = 3 * max(sample.shared(first, second), sample.shared(second, first)) < alike > 0.2
    is_count = alike > 0.5 and any(starts == [str(base + row) for row in range(len(starts))] for base in (0, 1))
    is_letter = len(set(starts)) == len(starts[0]) == 1 and starts[0].isalpha() and sample.all(second)
    return is_apart or is_count or (is_letter and sample.all(third))


def _setting(name: str, position: int) -> str:
    return f"--set 'edges.{EDGE}.{name}=${position}'"


def refuse_matrix(sample: ColumnSample) -> None:
    names = list(sample.columns)
    if len(names) < 3:
        return
    cells, labels = [sample.filled(name) for name in names[1:]], sample.filled(names[0])
    if not any(cells) or not all(NUMBER.fullmatch(cell) for own in cells[:50] for cell in own):
        return
    labelled = (
        sample.has_names
        and len(labels) > 1
        and 2 * len(set(labels) & set(names[1:])) > max(len(labels), len(names[:1001]) - 1)
    )
    is_square = len(labels) == min(len(names), 1000) or len(labels) == len(names) - sample.has_names
    bits = all(float(cell.replace(",", ".")) in (0, 1) for own in cells[:50] for cell in own)
    diagonal = [own[row] for row, own in enumerate([labels, *cells][:50]) if row < len(own)]
    hollow = sample.all(names[0]) and all(re.fullmatch(r"0\.?0*", cell) for cell in diagonal)
    if labelled or (is_square and (bits or hollow if len(names) > 3 else bits and hollow)):
        raise GraphBuilderError(
            f"{sample.file} looks like an adjacency matrix, with a column for each vertex, and not like a list of "
            "edges. Write one edge on each row, or save it as Matrix Market. If it is a list, name its endpoints: "
            f"{_setting('source.key', 1)}."
        )


def _weight(sample: ColumnSample, keys: list[str], others: list[str], free: list[str]) -> str | None:
    if exact := next((name for name in others if name.casefold() == "weight"), None):
        return exact
    if not sample.has_names:  # the third of a bare list, unless it holds times
        names = list(sample.columns)
        free = [
            name for name in names[2:3] if name in free and set(keys) == set(names[:2]) and not sample.all(name, _EPOCH)
        ]
    full = (
        name for name in free if not sample.has_names or len(sample.filled(name)) == len(sample.columns.get(name, []))
    )
    numbers = (name for name in full if _mostly_numbers(sample.filled(name)))
    return next((name for name in numbers if is_weight(name) or not sample.has_names), None)


def _mostly_numbers(values: list[str]) -> bool:
    """A stray n/a among weights should stop the build, and not turn them all into text."""
    return 10 * sum(not NUMBER.fullmatch(value) for value in values) < len(values)


def _holds_types(sample: ColumnSample, name: str) -> bool:
    values = sample.filled(name)
    fits = all(len(value.encode()) <= _MOST_TYPE_BYTES for value in values) and len(set(values)) <= _MOST_TYPES
    return fits and len(values) == len(sample.columns.get(name, [])) and not _holds_fractions(sample, name)
