"""Users' SQL expressions. DuckDB evaluates them inside each task, shut off from files and the network."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.stages.arrays import values, whole

_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "memory_limit": "2GB",
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_LOCK_DOWN = "SET TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
_UNREPEATABLE = (
    *("random", "uuid", "gen_random_uuid", "setseed", "nextval", "sleep", "write_log", "getenv", "txid_"),
    *("now", "today", "current_", "get_current_", "transaction_timestamp", "localtime", "ago"),
)
_NUMERIC_CLASSES = ("COMPARISON", "BETWEEN")
_per_thread = threading.local()

Node = dict[str, Any]


class ExpressionError(GraphBuilderError):
    """Says what is wrong with an expression. The caller knows where it stands."""


def query(sql: str, table: pa.Table | None = None, parameters: list[Any] | None = None) -> pa.Table:
    """Run a query of ours on `table`, which it calls `rows`. Rows keep their order."""
    import duckdb

    if not hasattr(_per_thread, "connection"):
        _per_thread.connection = duckdb.connect(config=_SETTINGS)
        _per_thread.connection.execute(_LOCK_DOWN)
    connection = _per_thread.connection
    try:
        if table is not None:
            connection.register("rows", table)
        return connection.sql(sql, params=parameters).to_arrow_table()
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise ExpressionError(str(error).split("\n")[0]) from None
    finally:
        if table is not None:
            connection.unregister("rows")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Expression:
    """One checked SQL expression over the columns of a single row."""

    text: str
    tree: Node

    @classmethod
    def parse(cls, text: str) -> "Expression":
        parsed = _syntax(f"SELECT {text}")
        if parsed["error"]:
            raise ExpressionError(f"{text!r} is not valid SQL: {parsed['error_message']}.")
        select = parsed["statements"][0]["node"]
        bare = _syntax("SELECT 1")["statements"][0]["node"]
        alone = all(select.get(part) == bare[part] for part in bare.keys() - {"select_list"})
        if (
            len(parsed["statements"]) > 1
            or not alone
            or len(select["select_list"]) > 1
            or select["select_list"][0]["alias"]
        ):
            raise ExpressionError(f"{text!r} must be one expression, without FROM, AS or a semicolon.")
        tree = select["select_list"][0]
        for node in _nodes(tree):
            if node["class"] in ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"):
                raise ExpressionError(f"{text!r} may use only its own row's columns: no subquery, window, * or $1.")
            if (name := node.get("function_name", "").lower()).startswith(_UNREPEATABLE):
                raise ExpressionError(f"{name}() would give another graph on each run. Write the value instead.")
        return cls(text, tree)

    def columns(self, available: list[str]) -> list[str]:
        """The columns that it reads, spelt as in `available`. SQL ignores case."""
        found = []
        for name in self.names():
            matches = [name] if name in available else [it for it in available if it.casefold() == name.casefold()]
            if len(matches) != 1:
                raise ExpressionError(
                    f"there is no column {name!r}. {suggest(name, available)} "
                    "In SQL, text goes in 'single quotes' and odd column names in \"double quotes\"."
                )
            found += matches
        return list(dict.fromkeys(found))

    def names(self) -> list[str]:
        lambdas = [node["lhs"] for node in _nodes(self.tree) if node["class"] == "LAMBDA" and _is_lambda(node)]
        variables = {name for head in lambdas for name in _names(head)}
        return [name for name in _names(self.tree) if name not in variables]

    def numbers(self) -> dict[str, str]:
        """The type of each column that it compares with a number or calculates with, by casefolded name."""
        types = {}
        for node in _nodes(self.tree):
            operands = list(_children(node))
            literals = [it["literal"] for it in operands if it["class"] == "CONSTANT"]
            numbers = [it["text"] for it in literals if it["kind"] in ("INTEGER", "NUMERIC")]
            compares = node["class"] in _NUMERIC_CLASSES or node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN")
            operator = node.get("function_name")
            if operator in ("*", "/", "//", "%") or (numbers and (compares or operator in ("+", "-"))):
                exact = operator in ("//", "%") or any(text.isdigit() and int(text) > 2**53 for text in numbers)
                for operand in operands:
                    if operand["class"] == "COLUMN_REF":
                        types[operand["column_names"][0].casefold()] = "long" if exact else "double"
        return types

    def conjuncts(self) -> list["Expression"]:
        """The conditions that a top-level AND joins."""
        if self.tree["type"] != "CONJUNCTION_AND":
            return [self]
        parts, statement = [], _syntax("SELECT 1")
        for child in self.tree["children"]:
            statement["statements"][0]["node"]["select_list"] = [child]
            text = query("SELECT json_deserialize_sql(?::VARCHAR)", parameters=[json.dumps(statement)])[0][0].as_py()
            parts += Expression(text.removeprefix("SELECT "), child).conjuncts()
        return parts

    def result_type(self, schema: pa.Schema) -> pa.DataType:
        inputs = schema.empty_table().select(self.columns(schema.names))
        try:
            result = query(f"SELECT ({self.text}\n) FROM rows", _with_rows(inputs, 0))
        except ExpressionError as error:
            types = ", ".join(f"{field.name} is {field.type}" for field in inputs.schema)
            raise ExpressionError(f"{error} ({types or 'it reads no column'}). Use CAST, or state `types`.") from None
        if len(result):
            raise ExpressionError(f"{self.text!r} aggregates, but it may use only its own row's columns.")
        return result.schema[0].type

    def require_condition(self, schema: pa.Schema) -> None:
        if (result := self.result_type(schema)) != pa.bool_():
            raise ExpressionError(f"{self.text!r} gives {result}, but a condition must be true or false. Compare it.")

    def evaluate(self, table: pa.Table) -> tuple[pa.Array, np.ndarray | None, str]:
        """The values; and if it fails on some rows, which they are and the first reason."""
        inputs = _with_rows(table.select(self.columns(table.column_names)), len(table))
        try:
            return whole(query(f"SELECT ({self.text}\n) FROM rows", inputs)[0]), None, ""
        except ExpressionError as error:
            tried = whole(query(f"SELECT TRY(struct_pack(value := ({self.text}\n))) FROM rows", inputs)[0])
            return tried.flatten()[0], values(tried.is_null()), str(error)


def _with_rows(table: pa.Table, rows: int) -> pa.Table:
    return table if table.num_columns else pa.table({"_": pa.nulls(rows, pa.bool_())})


def _syntax(sql: str) -> Node:
    return json.loads(query("SELECT json_serialize_sql(?::VARCHAR)", parameters=[sql])[0][0].as_py())


def _children(value: Any) -> Iterator[Node]:
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(item, dict) and "class" in item:
            yield item
        else:
            yield from _children(item)


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from _nodes(child)


def _names(tree: Node) -> list[str]:
    return [node["column_names"][0] for node in _nodes(tree) if node["class"] == "COLUMN_REF"]


def _is_lambda(node: Node) -> bool:
    return node["syntax_type"] == "LAMBDA_KEYWORD"  # an arrow is JSON's operator
