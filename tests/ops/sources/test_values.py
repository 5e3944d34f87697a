from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from graphbuilder_ops.sources.values import ValueType, convert
from graphbuilder_ops.spec.sources import Reading

BAD = object()


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


CASES = [
    (
        {"type": "int"},
        {
            "7": 7,
            " +7 ": 7,
            "007": 7,
            "7.0": 7,
            "1,234,567": 1234567,
            "": None,
            "7.5": BAD,
            "1e3": BAD,
            "1,234": BAD,
            str(2**63): BAD,
            str(-(2**63)): -(2**63),
        },
    ),
    (
        {"type": "double"},
        {
            "1.5": 1.5,
            "1e-3": 0.001,
            ".5": 0.5,
            " 2 ": 2,
            "1,234.5": 1234.5,
            "-inf": float("-inf"),
            "1,5": BAD,
            "$5": BAD,
        },
    ),
    ({"type": "double", "decimal": ","}, {"1,5": 1.5, "1.234,5": 1234.5, "1.234": 1234, "1 234,5": 1234.5, "1.5": BAD}),
    (
        {"type": "decimal(5,2)"},
        {"1.1": Decimal("1.10"), "1.100": Decimal("1.10"), "1.234": BAD, "1234": BAD, "nan": BAD},
    ),
    ({"type": "boolean"}, {"true": True, "FALSE": False, "Y": True, "0": False, "2": BAD, " ": None}),
    (
        {"type": "date"},
        {
            "2024-02-29": date(2024, 2, 29),
            "2024/2/3": date(2024, 2, 3),
            "2024-02-03 00:00:00": date(2024, 2, 3),
            "2023-02-29": BAD,
            "01/02/2024": BAD,
        },
    ),
    ({"type": "date", "format": "%d/%m/%Y"}, {"01/02/2024": date(2024, 2, 1), "30/02/2024": BAD}),
    (
        {"type": "timestamp"},
        {
            "2024-01-02T03:04:05Z": utc(2024, 1, 2, 3, 4, 5),
            "2024-01-02 3:04": utc(2024, 1, 2, 3, 4),
            "2024-01-02T03:04:05.123456789+02:00": utc(2024, 1, 2, 1, 4, 5, 123456),
            "2024-01-02 03:04:05 UTC": utc(2024, 1, 2, 3, 4, 5),
            "2024-01-02": utc(2024, 1, 2),
            "1700000000": BAD,
            "2024-01-02 25:00": BAD,
        },
    ),
    (
        {"type": "timestamp", "zone": "Europe/Berlin"},
        {
            "2024-07-01 12:00": utc(2024, 7, 1, 10),
            "2024-07-01T12:00Z": utc(2024, 7, 1, 12),
            "2024-03-31 02:30": BAD,
            "2024-10-27 02:30": BAD,
        },
    ),
    ({"format": "%d.%m.%Y %H:%M", "zone": "Asia/Tokyo"}, {"01.02.2024 09:00": utc(2024, 2, 1), "2024-02-01": BAD}),
    ({"format": "%Y%m%d %H:%M%z"}, {"20240201 09:00+0100": utc(2024, 2, 1, 8)}),
    (
        {"format": "epoch_seconds"},
        {
            "1700000000": utc(2023, 11, 14, 22, 13, 20),
            "-0.5": utc(1969, 12, 31, 23, 59, 59, 500000),
            "1700000000000": BAD,
        },
    ),
    ({"format": "epoch_millis"}, {"1700000000123": utc(2023, 11, 14, 22, 13, 20, 123000), "soon": BAD}),
    ({"type": "list<int>"}, {"[1, null]": [1, None], "[]": [], "[1.5]": BAD, "1|2": BAD, "7": BAD}),
    ({"split": "|"}, {"a|b": ["a", "b"], "a": ["a"], "": [], "a||": ["a", "", ""]}),
    (
        {"type": "date", "split": ";"},
        {"2024-01-01; 2024-01-02": [date(2024, 1, 1), date(2024, 1, 2)], "x;2024-01-01": BAD},
    ),
    ({"type": "vector(2)"}, {"[0.5, 2]": [0.5, 2], "[1]": BAD, "[1, null]": BAD, "[1, 1e50]": BAD}),
    ({"type": "vector(2)", "split": " "}, {"0.5 2": [0.5, 2], "1 2 3": BAD}),
]


def converted(column, settings):
    reading = Reading(**{name: value for name, value in settings.items() if name != "decimal"})
    target = ValueType.of(reading, column.type, settings.get("decimal", "."))
    result, bad = convert(column, target)
    assert result.type == target.type
    return [BAD if bad is not None and bad[row] else value for row, value in enumerate(result.to_pylist())]


@pytest.mark.parametrize(("settings", "expected"), CASES, ids=[str(settings) for settings, _ in CASES])
def test_text_gives_its_value_alone_and_among_others(settings, expected):
    assert converted(pa.array([*expected, None]), settings) == [*expected.values(), None]
    assert [converted(pa.array([text]), settings)[0] for text in expected] == list(expected.values())


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        ([1.0, 1.5, float("nan")], {"type": "int"}, [1, BAD, None]),
        ([0, 1, 7], {"type": "boolean"}, [False, True, BAD]),
        ([1.25, 1.255], {"type": "decimal(5,2)"}, [Decimal("1.25"), BAD]),
        ([1700000000], {"format": "epoch_seconds"}, [utc(2023, 11, 14, 22, 13, 20)]),
        ([1700000000], {"type": "timestamp"}, [BAD]),
        ([20240131], {"type": "date", "format": "%Y%m%d"}, [date(2024, 1, 31)]),
        ([datetime(2024, 7, 1, 12)], {"zone": "Europe/Berlin"}, [utc(2024, 7, 1, 10)]),
        ([[1.0, 2.0], [3.0]], {"type": "vector(2)"}, [[1, 2], BAD]),
        ([{"a": 1}], {"type": "string"}, ['{"a":1}']),
    ],
)
def test_a_typed_column_is_cast_only_where_nothing_is_lost(values, settings, expected):
    assert converted(pa.array(values), settings) == expected
