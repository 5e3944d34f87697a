"""The JSON scan, against Python's own parser."""

import json
import random
import re
from decimal import Decimal

import pyarrow as pa
import pytest

from graphbuilder_ops.sources.tables.json_values import MAX_NESTING, json_lists, pick, pick_dotted

NAMES = ["a", "b", "é", 'q"', "0", "1", ""]
PATHS = [(), *((name,) for name in NAMES), ("a", "b"), ("a", "0"), ("b", "1", "a")]
SCALARS = [None, True, False, 0, -7, 10**30, 0.5, -1.25e-9, 100.0, 1e22, "", "x y", '\\"\n\0/', "é€😀", "null", "1.0"]


def value(rng, depth=0):
    if depth > 3 or (kind := rng.random()) < 0.15 * depth + 0.1:
        return rng.choice(SCALARS)
    if kind < 0.7:
        return {name: value(rng, depth + 1) for name in rng.sample(NAMES, rng.randrange(5))}
    return [value(rng, depth + 1) for _ in range(rng.randrange(4))]


def texts_of(rng, count):
    """A third of them are damaged."""
    for _ in range(count):
        text = json.dumps(value(rng), ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        at = rng.randrange(len(text))
        yield text[:at] + rng.choice(["", *'{}[],:"\\u0.e- \t']) + text[at + 1 :] if rng.random() < 0.33 else text


def parsed(text):
    """The value in a list, or an empty list."""

    def first_counts(pairs):
        json.dumps(pairs, ensure_ascii=False, default=str).encode()
        return dict(reversed(pairs))

    try:
        found = json.loads(text, parse_float=Decimal, object_pairs_hook=first_counts)
        json.dumps(found, ensure_ascii=False, default=str).encode()  # half a surrogate pair is no text
    except ValueError:
        return []
    return [found]


def at_path(record, path):
    for name in path:
        fields = {str(at): item for at, item in enumerate(record)} if isinstance(record, list) else record
        record = fields.get(name) if isinstance(fields, dict) else None
    return record


@pytest.mark.parametrize("items", [False, True])
def test_it_finds_what_a_parser_finds_and_refuses_what_it_refuses(items):
    texts = [text for text in texts_of(random.Random(3), 4000) if not re.search(r",\s*[]}]", text)]
    counts, values = pick(pa.array(["skipped", *texts])[1:], PATHS, items)
    found = [parsed(text) or None for text in texts]
    found = [own[0] if own and isinstance(own[0], list) else None for own in found] if items else found
    assert counts.tolist() == [-1 if own is None else len(own) for own in found]
    for path, column in zip(PATHS, values, strict=True):
        column.validate(full=True)
        for record, text in zip((record for own in found for record in own or []), column.to_pylist(), strict=True):
            wanted = at_path(record, path)
            assert (text if wanted is None or isinstance(wanted, str) else parsed(text)[0]) == wanted


def test_numbers_keep_every_digit_and_whole_ones_are_integers():
    text = '[12345678901234567.89, 1.0, 1.10, 100, 1e+05, 2.5E-3, 0.0, NaN, -Infinity, true, {"a": [1.0, " "]},]'
    assert json_lists(pa.array([text, None, "{}", "[]"])).to_pylist() == [
        [
            "12345678901234567.89",
            "1",
            "1.1",
            "100",
            "100000",
            "2.5E-3",
            "0",
            "NaN",
            "-Infinity",
            "true",
            '{"a":[1.0," "]}',
        ],
        None,
        None,
        [],
    ]


def test_a_dotted_name_is_a_field_or_else_a_path():
    texts = pa.array(['{"a.b": 1, "a": {"b": 2}}', '{"a": {"b": 3}}', "{}"])
    assert pick_dotted(texts, ["a.b"]).values[0].to_pylist() == ["1", "3", None]


def test_nesting_is_bounded():
    texts = pa.array(["[" * depth + "]" * depth for depth in (MAX_NESTING, MAX_NESTING + 1)])
    assert pick(texts, []).counts.tolist() == [1, -1]
