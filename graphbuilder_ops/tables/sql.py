"""Users' SQL expressions. DuckDB evaluates them inside each task, shut off from files and the network."""

import copy
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.tables.arrays import values, whole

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
_NULL_TESTS = ("OPERATOR_COALESCE", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "COMPARE_DISTINCT_FROM")
_POSITION = "row number"
_ARITHMETIC = ("*", "/", "abs", "round", "floor", "ceil", "ln", "log", "log10", "log2", "exp", "sqrt", "pow", "power")
_ORDERINGS = [f"COMPARE_{side}THAN{equal}" for side in ("LESS", "GREATER") for equal in ("", "OREQUALTO")]
_ORDERINGS += ["COMPARE_BETWEEN", "COMPARE_NOT_BETWEEN"]
_EQUALITIES = [
    f"COMPARE_{kind}" for kind in ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
]
_per_thread = threading.local()

Node = dict[str, Any]


class Use(IntEnum):
    ORDERED = 1
    """Against other columns only, which tells nothing of its type."""
    COMPARED = 2
    """With a number."""
    CALCULATED = 3
    AS_INTEGER = 4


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
            if node.get("function_name", "").lower() in ("unnest", "unlist"):
                raise ExpressionError(cls(text, tree)._changes_rows())
            if (name := node.get("function_name", "").lower()).startswith(_UNREPEATABLE):
                raise ExpressionError(f"{name}() would give another graph on each run. Write the value instead.")
        return cls(text, tree)

    def columns(self, available: list[str]) -> list[str]:
        """The columns that it reads, spelt as in `available`. SQL ignores case."""
        found = []
        for name in self.names():
            matches = (
                [name]
                if name in available
                else [column for column in available if column.casefold() == name.casefold()]
            )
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

    def uses(self) -> dict[str, Use]:
        """What it does with those columns whose type matters, by casefolded name. The strictest use counts."""
        uses: dict[str, Use] = {}
        for node in _nodes(self.tree):
            operands = list(_children(node))
            if use := _use(node, operands):
                for name in (
                    operand["column_names"][0].casefold() for operand in operands if operand["class"] == "COLUMN_REF"
                ):
                    uses[name] = max(use, uses.get(name, use))
        return uses

    def conjuncts(self) -> list["Expression"]:
        """The conditions that a top-level AND joins."""
        if self.tree["type"] != "CONJUNCTION_AND":
            return [self]
        return [part for child in self.tree["children"] for part in _written(child).conjuncts()]

    @property
    def expects_null(self) -> bool:
        """Whether it says what to do where a value is missing."""
        return any(node["type"] in _NULL_TESTS for node in _nodes(self.tree))

    def with_dotted_columns(self, roots: list[str]) -> "Expression":
        """The expression in which ROOT.a.b is the one column "ROOT.a.b", and not a path into a struct."""
        tree, starts = copy.deepcopy(self.tree), tuple(f"{root.casefold()}." for root in roots)
        for node in (node for node in _nodes(tree) if node["class"] == "COLUMN_REF"):
            if (name := ".".join(node["column_names"])).casefold().startswith(starts):
                node["column_names"] = [name]
        return self if tree == self.tree else _written(tree)

    def result_type(self, schema: pa.Schema) -> pa.DataType:
        inputs = schema.empty_table().select(self.columns(schema.names))
        try:
            result = query(f"SELECT ({self.text}\n) FROM rows", _with_rows(inputs, 0))
        except ExpressionError as error:
            types = ", ".join(f"{field.name} is {field.type}" for field in inputs.schema)
            raise ExpressionError(f"{error} ({types or 'it reads no column'}). Use CAST, or state `types`.") from None
        if len(result):
            raise ExpressionError(f"{self.text!r} aggregates, but it may use only its own row's columns.")
        try:  # a condition is where SQL itself refuses whatever gives several rows, under any name
            query(f"SELECT 1 FROM rows WHERE ({self.text}\n) IS NULL", _with_rows(inputs, 0))
        except ExpressionError:
            raise ExpressionError(self._changes_rows()) from None
        return result.schema[0].type

    def _changes_rows(self) -> str:
        return (
            f"{self.text!r} changes the number of rows, which no expression may. For a row for each item of a list, "
            "name the list's column in the source's `explode`."
        )

    def require_condition(self, schema: pa.Schema) -> None:
        if (result := self.result_type(schema)) != pa.bool_():
            raise ExpressionError(f"{self.text!r} gives {result}, but a condition must be true or false. Compare it.")

    def evaluate(self, table: pa.Table) -> tuple[pa.Array, np.ndarray | None, str]:
        """The values; and if it fails on some rows, which they are and the first reason."""
        inputs = _with_rows(table.select(self.columns(table.column_names)), len(table))
        inputs = inputs.append_column(_POSITION, pa.array(np.arange(len(table), dtype=np.int32)))
        try:
            return self._row_for_row(f"({self.text}\n)", inputs), None, ""
        except ExpressionError as error:
            tried = self._row_for_row(f"TRY(struct_pack(value := ({self.text}\n)))", inputs)
            return tried.flatten()[0], values(tried.is_null()), str(error)

    def _row_for_row(self, sql: str, inputs: pa.Table) -> pa.Array:
        """Some functions are macros with a subquery, whose join may give the rows in another order."""
        result = query(f"SELECT {sql}, {quoted(_POSITION)} FROM rows", inputs)
        if len(result) != len(inputs):
            raise ExpressionError(self._changes_rows())
        is_in_order = result.column(1).equals(inputs[_POSITION])
        return whole(result[0] if is_in_order else result[0].take(np.argsort(values(result[1]))))


def _written(tree: Node) -> Expression:
    statement = _syntax("SELECT 1")
    statement["statements"][0]["node"]["select_list"] = [tree]
    text = query("SELECT json_deserialize_sql(?::VARCHAR)", parameters=[json.dumps(statement)])[0][0].as_py()
    return Expression(text.removeprefix("SELECT "), tree)


def _use(node: Node, operands: list[Node]) -> Use | None:
    function, literals = (
        node.get("function_name"),
        [operand["literal"] for operand in operands if operand["class"] == "CONSTANT"],
    )
    numbers = [literal["text"] for literal in literals if literal["kind"] in ("INTEGER", "NUMERIC")]
    bare = all(operand["class"] == "COLUMN_REF" for operand in operands)
    orders = node["type"] in _ORDERINGS or function in ("least", "greatest")
    if function in ("//", "%"):
        return Use.AS_INTEGER
    if function in _ARITHMETIC or (function in ("+", "-") and (numbers or bare)):
        return Use.CALCULATED
    if numbers and (orders or node["type"] in _EQUALITIES):
        too_big = any(text.lstrip("-").isdigit() and abs(int(text)) >= 2**53 for text in numbers)
        return Use.AS_INTEGER if too_big else Use.COMPARED
    return Use.ORDERED if orders and bare else None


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
