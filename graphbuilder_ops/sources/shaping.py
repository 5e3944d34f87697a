"""A source's `explode`, `lookup`, `select` and `where`: putting them in order, and binding them to its columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import suggest
from graphbuilder_ops.sources.explode import Explode, ItemFields, struct_columns, surveyed_columns
from graphbuilder_ops.sources.expressions import ExpressionStep
from graphbuilder_ops.sources.keys import KeyPlan
from graphbuilder_ops.sources.lookup import LookupStep, LookupTable
from graphbuilder_ops.sources.steps import Step
from graphbuilder_ops.sources.values import ValueType, convert, is_list, plain_type
from graphbuilder_ops.spec.base import TYPE_PATTERN, KeyPath
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds
from graphbuilder_ops.tables.sql import Expression, ExpressionError, Use

_DEFAULT = Reading.model_construct(type=None, format=None, zone=None, split=None)
Survey = Callable[[list[Step]], ItemFields]
"""Finds the fields of the JSON objects that the last of the steps gives."""


class _Setting(NamedTuple):
    """A step before it is bound."""

    path: KeyPath
    reads: list[str]
    names: list[str]
    expression: Expression | None = None

    def gives(self, column: str) -> bool:
        column, names = column.casefold(), [name.casefold() for name in self.names]
        return column in names or (self.path[0] == "explode" and column.startswith(f"{names[0]}."))


@dataclass
class Shaped:
    """The steps so far, and the columns that they leave."""

    columns: dict[str, pa.DataType]
    stated: dict[str, Reading]
    """The source's `types`. That of an exploded list has become that of its items."""
    steps: list[Step] = field(default_factory=list)
    objects: set[str] = field(default_factory=set)
    """The columns whose fields are columns too."""
    open_lists: list[Explode] = field(default_factory=list)
    """Those of JSON, where any item may bring a new field."""
    unseen: set[str] = field(default_factory=set)
    """Such fields that the spec names, but that no item has been seen with."""

    def admit(self, column: str) -> bool:
        """Make it a column if it may be a field that is still to come."""
        if is_possible := column not in self.columns and any(step.gives(column) for step in self.open_lists):
            self.columns[column] = pa.string()
            self.unseen.add(column)
        return is_possible


class Shaping:
    """SQL sees each column in its type, but the column itself stays as it was read."""

    def __init__(self, spec: Spec, source: str, mapped: dict[str, Reading]) -> None:
        """`mapped` has the types that properties and weights give to columns."""
        self._spec, self._name, self._source = spec, source, spec.sources[source]
        self._mapped = {
            column.casefold(): reading
            for column, reading in mapped.items()
            if column not in self._source.select and not (reading.type or "").startswith(("list", "vector"))
        }
        self._settings = [self._parsed(("select", name), text, [name]) for name, text in self._source.select.items()]
        reshaping = [
            _Setting(("explode", index), [name], [name]) for index, name in enumerate(self._source.explode or [])
        ] + [_Setting(("lookup", index), [*own.on], [*own.take]) for index, own in enumerate(self._source.lookup)]
        self._place(reshaping)
        if self._source.where:
            where = self._parsed(("where",), self._source.where, [])
            self._settings.insert(len(self._settings) * any(map(self.gives, where.reads)), where)

    def _parsed(self, path: KeyPath, text: str, names: list[str]) -> _Setting:
        with self._blame(path):
            expression = Expression.parse(text).with_dotted_columns(self._source.explode or [])
        return _Setting(path, expression.names(), names, expression)

    def _place(self, waiting: list[_Setting]) -> None:
        """Each comes as early as it can: straight after the last step that gives a column which it reads."""
        while waiting:
            ready = (own for own in waiting if not any(_feeds(other, own) for other in waiting))
            waiting.remove(setting := next(ready, waiting[0]))
            at = max((index + 1 for index, other in enumerate(self._settings) if _feeds(other, setting)), default=0)
            while at < len(self._settings) and not self._settings[at].expression:
                at += 1
            self._settings.insert(at, setting)

    @contextmanager
    def _blame(self, path: KeyPath) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            raise self._spec.error(("sources", self._name, *path), str(error)) from None

    def gives(self, column: str) -> bool:
        return any(setting.gives(column) for setting in self._settings)

    def names(self) -> list[str]:
        """The columns that it reads from the files."""
        return [
            name
            for index, setting in enumerate(self._settings)
            for name in setting.reads
            if not any(earlier.gives(name) for earlier in self._settings[:index])
        ]

    def bind(self, natural: dict[str, pa.DataType], tables: Sequence[LookupTable], survey: Survey) -> Shaped:
        """For columns of these types, and a table for each lookup."""
        shaped = Shaped(dict(natural), dict(self._source.types))
        for setting in self._settings:
            with self._blame(setting.path):
                if setting.expression:
                    self._bind_expression(next(iter(setting.names), None), setting.expression, shaped)
                elif setting.path[0] == "explode":
                    self._bind_explode(_column(setting.reads[0], shaped), shaped, survey)
                else:
                    self._bind_lookup(int(setting.path[1]), tables, shaped)
        return shaped

    def _bind_expression(self, name: str | None, expression: Expression, shaped: Shaped) -> None:
        for column in expression.names():
            if not _alike(column, shaped):
                shaped.admit(column)
        step = self._step(name, expression, shaped)
        schema = pa.schema({column: target.type for column, target in step.inputs.items()})
        if name:
            shaped.columns[name] = plain_type(expression.result_type(schema))
        else:
            expression.require_condition(schema)
        shaped.steps.append(step)

    def _bind_explode(self, column: str, shaped: Shaped, survey: Survey) -> None:
        type, stated = shaped.columns[column], shaped.stated.get(column)
        if not is_list(type) and type not in (pa.string(), pa.null()):
            raise ExpressionError(f"{column} holds {type}, and not lists. Name a column of lists.")
        others = tuple(name for name in shaped.columns if name.startswith(f"{column}."))
        split = stated.split if stated else None
        shaped.steps.append(step := Explode(column, split, others, tuple(self._source.nulls)))
        if stated and (parts := TYPE_PATTERN.fullmatch(stated.type or "")) and (parts["item"] or parts["size"]):
            shaped.stated[column] = stated.model_copy(update={"type": parts["item"] or "double", "split": None})
        item = type.value_type if is_list(type) else pa.string()
        found = struct_columns(column, item)
        objects = {name for name, own in found.items() if pa.types.is_struct(own)}
        if item in (pa.string(), pa.null()) and not split:
            fields, objects = surveyed_columns(survey(shaped.steps))
            found |= fields
            shaped.open_lists.append(step)
        shaped.objects |= objects
        shaped.columns |= {name: own for name, own in found.items() if name not in others}

    def _bind_lookup(self, index: int, tables: Sequence[LookupTable], shaped: Shaped) -> None:
        lookup, table = self._source.lookup[index], tables[index]
        on = [_column(name, shaped) for name in lookup.on]
        for name, theirs in lookup.take.items():
            if _alike(name, shaped):
                raise ExpressionError(
                    f"the source has a column {name!r} already. Take it under another name: "
                    f"`take: {{{lookup.from_}_{name}: {theirs}}}`."
                )
        label = f"{self._name}, looked up in {lookup.from_} by {', '.join(on)}"
        shaped.steps.append(LookupStep(label, KeyPlan.of(on, lookup, shaped.columns, shaped.stated), table))
        shaped.columns |= table.types

    def _step(self, name: str | None, expression: Expression, shaped: Shaped) -> ExpressionStep:
        inputs, uses, types = {}, expression.uses(), shaped.columns
        selected = {step.name for step in shaped.steps if isinstance(step, ExpressionStep)}
        selected -= {step.column for step in shaped.steps if isinstance(step, Explode)}
        for column in expression.columns(list(types)):
            stated = shaped.stated.get(column) or self._mapped.get(column.casefold())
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
        return ExpressionStep(name, expression, inputs)

    def prune(self, files: list[InputFile]) -> list[InputFile]:
        """The files whose path columns do not already break `where`. One is always left, to give the columns."""
        columns = {name for file in files for name in file.path_columns}
        shared = {name for name in columns if all(name in file.path_columns for file in files) and not self.gives(name)}
        where = next((setting.expression for setting in self._settings if setting.path == ("where",)), None)
        kept, folded = np.ones(len(files), bool), {name.casefold() for name in shared}
        for condition in where.conjuncts() if where and shared else []:
            if not {name.casefold() for name in condition.names()} <= folded:
                continue
            with self._blame(("where",)):
                step = self._step(None, condition, Shaped(dict.fromkeys(shared, pa.string()), self._source.types))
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


def _feeds(earlier: _Setting, later: _Setting) -> bool:
    return earlier is not later and any(map(earlier.gives, later.reads))


def _alike(column: str, shaped: Shaped) -> list[str]:
    return [name for name in shaped.columns if name.casefold() == column.casefold()]


def _column(name: str, shaped: Shaped) -> str:
    if name not in shaped.columns and len(alike := _alike(name, shaped)) == 1:
        return alike[0]
    if name not in shaped.columns and not shaped.admit(name):
        raise ExpressionError(f"there is no column {name!r}. {suggest(name, shaped.columns)}")
    return name
