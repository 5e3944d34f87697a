"""A source's `select` and `where`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.tables.base import Malformed
from graphbuilder_ops.sources.values import ValueType, convert, plain, plain_type
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds, values
from graphbuilder_ops.tables.sql import Expression, ExpressionError, Use

_DEFAULT = Reading.model_construct(type=None, format=None, zone=None, split=None)


@dataclass(frozen=True)
class Step:
    """A column of `select`, or `where` if it has no name."""

    name: str | None
    expression: Expression
    inputs: dict[str, ValueType]


class Shaping:
    """A source's expressions, parsed. SQL sees each column in its type, but the column itself stays as it was read."""

    def __init__(self, spec: Spec, source: str, mapped: dict[str, Reading]) -> None:
        """`mapped` has the types that properties and weights give to columns."""
        self._spec, self._name, self._source = spec, source, spec.sources[source]
        self._mapped = {
            column.casefold(): reading
            for column, reading in mapped.items()
            if column not in self._source.select and not (reading.type or "").startswith(("list", "vector"))
        }
        self._expressions: list[tuple[str | None, Expression]] = []
        for name, text in self._source.select.items():
            with self._blame(name):
                self._expressions.append((name, Expression.parse(text)))
        if self._source.where:
            with self._blame(None):
                where = Expression.parse(self._source.where)
            selected = {name.casefold() for name in self._source.select}
            needs_select = any(name.casefold() in selected for name in where.names())
            self._expressions.insert(len(self._expressions) * needs_select, (None, where))

    @contextmanager
    def _blame(self, name: str | None) -> Iterator[None]:
        path: KeyPath = ("select", name) if name else ("where",)
        try:
            yield
        except ExpressionError as error:
            raise self._spec.error(("sources", self._name, *path), str(error)) from None

    def names(self) -> list[str]:
        return [name for _, expression in self._expressions for name in expression.names()]

    def bind(self, natural: dict[str, pa.DataType]) -> tuple[list[Step], dict[str, pa.DataType]]:
        """The steps for columns of these types, and the columns that they leave."""
        steps: list[Step] = []
        types = dict(natural)
        for name, expression in self._expressions:
            with self._blame(name):
                step = self._step(name, expression, types, {step.name for step in steps})
                schema = pa.schema({column: target.type for column, target in step.inputs.items()})
                if name:
                    types[name] = plain_type(expression.result_type(schema))
                else:
                    expression.require_condition(schema)
            steps.append(step)
        return steps, types

    def _step(self, name: str | None, expression: Expression, types: dict[str, pa.DataType], selected: set) -> Step:
        inputs, uses = {}, expression.uses()
        for column in expression.columns(list(types)):
            stated = self._source.types.get(column) or self._mapped.get(column.casefold())
            reading = None if column in selected else stated
            inputs[column] = ValueType.of(reading or _DEFAULT, types[column], self._source.decimal)
            use = uses.get(column.casefold()) if not reading and types[column] == pa.string() else None
            if use == Use.ORDERED and column not in selected:
                raise ExpressionError(
                    f"{column} has no type, and as text 10 comes before 9. State one, such as "
                    f"`types: {{{column}: double}}`, or date, or string."
                )
            if use and use != Use.ORDERED:
                type = pa.int64() if use == Use.AS_INTEGER else pa.float64()
                inputs[column] = ValueType(type, decimal=self._source.decimal, exact=use == Use.CALCULATED)
        return Step(name, expression, inputs)

    def prune(self, files: list[InputFile]) -> list[InputFile]:
        """The files whose path columns do not already break `where`. One is always left, to give the columns."""
        columns = {name for file in files for name in file.path_columns}
        shared = {name for name in columns if all(name in file.path_columns for file in files)} - set(
            self._source.select
        )
        where = next((expression for name, expression in self._expressions if not name), None)
        kept, folded = np.ones(len(files), bool), {name.casefold() for name in shared}
        for condition in where.conjuncts() if where and shared else []:
            if not {name.casefold() for name in condition.names()} <= folded:
                continue
            with self._blame(None):
                step = self._step(None, condition, dict.fromkeys(shared, pa.string()), set())
                texts = {
                    name: pa.array([file.path_columns[name] for file in files], pa.string()) for name in step.inputs
                }
                typed = {name: convert(texts[name], target) for name, target in step.inputs.items()}
                if typed and all(bad is None for _, bad in typed.values()):
                    result, failed, _ = condition.evaluate(
                        pa.table({name: array for name, (array, _) in typed.items()})
                    )
                    kept &= holds(result) | (False if failed is None else failed)
        return [file for file, keep in zip(files, kept, strict=True) if keep] or files[:1]


def steps_for(steps: list[Step], columns: list[str]) -> list[Step]:
    """Those of `select` that the columns need."""
    wanted, chosen = set(columns), list[Step]()
    for step in reversed(steps):
        if step.name in wanted:
            wanted = wanted - {step.name} | set(step.inputs)
            chosen.insert(0, step)
    return chosen


def shape(rows: Rows, steps: list[Step], mapped: list[str]) -> Rows:
    """Apply the steps, and keep the `mapped` columns."""
    for index, step in enumerate(steps):
        typed = {name: rows.typed(name, target)[0] for name, target in step.inputs.items()}
        result, failed, reason = step.expression.evaluate(pa.table(typed or {"_": pa.nulls(len(rows))}))
        # A row that `where` rules out by its other columns may hold anything.
        alive = np.ones(len(rows), bool) if step.name else values(result.fill_null(True)).copy()
        doubtful = alive.copy()
        for name, target in step.inputs.items():
            rows.checked(name, target, alive)
        if failed is not None and (failed := failed & alive).any():
            alive &= ~failed
            details = pa.repeat(f"{step.expression.text}: {reason}", np.count_nonzero(failed))
            remedy = "Mend the value, or use TRY_CAST or TRY(...) to get null."
            rows.tally.malformed(Malformed("failed expression", rows.places[failed], details, remedy))
        if step.name:
            rows.replace(step.name, plain(result))
        else:
            refused = doubtful & ~alive
            alive &= holds(result)
            rows.tally.drop("filtered by where", rows.places[~alive & ~refused])
        later = {*mapped, *(name for other in steps[index + 1 :] for name in other.inputs)}
        rows = rows.kept(alive, [name for name in rows.table.column_names if name in later])
    return rows
