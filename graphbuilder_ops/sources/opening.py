"""Opening a source: its inputs, their columns, and its shaping."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import resolve, unique_name
from graphbuilder_ops.sources.documents.editions import last_editions
from graphbuilder_ops.sources.documents.formats import open_documents
from graphbuilder_ops.sources.explode import ItemFields
from graphbuilder_ops.sources.headers import Layouts, open_files
from graphbuilder_ops.sources.lookup import LookupStep, LookupTable
from graphbuilder_ops.sources.shaping import Shaped, Shaping
from graphbuilder_ops.sources.splits import Split, divide, number_inputs
from graphbuilder_ops.sources.steps import Step, needed_by
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.database import open_query
from graphbuilder_ops.sources.tables.frames import open_frame
from graphbuilder_ops.sources.tables.jsonl import JsonLinesInput, Kinds
from graphbuilder_ops.sources.values import TIMESTAMP, ValueType, is_list, plain_type
from graphbuilder_ops.sources.window import DAY, TimeFilter
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.mappings import ALL_COLUMNS, EdgeMapping, TypeColumn, VertexMapping
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.sources import Reading, Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.runner import Context
from graphbuilder_ops.tables.sql import quoted

_POSITION = re.compile(r"\$([1-9]\d*)")
Mapping = VertexMapping | EdgeMapping


@dataclass
class OpenSource:
    name: str
    settings: Source
    inputs: list[Input]
    shaped: Shaped
    mapped: dict[str, bool] = field(default_factory=dict)
    """The columns that mappings read, and whether every input must have them."""
    keys: set[str] = field(default_factory=set)
    """Those among them that hold keys."""
    window: TimeFilter | None = None

    @property
    def steps(self) -> list[Step]:
        return self.shaped.steps

    @property
    def columns(self) -> dict[str, pa.DataType]:
        """After shaping, in the types that they take unless the spec states others."""
        return self.shaped.columns

    def surroundings(self) -> list[str]:
        """What its rows depend on beside its files and the spec as written: the run's date, and other sources."""
        tables = [step.table.digest for step in self.steps if isinstance(step, LookupStep)]
        return [self.settings.where or "", *self.settings.select.values(), *tables]

    def resolve(self, spec: Spec, column: str, path: KeyPath, required: bool = True) -> str:
        """The column that a mapping names, in any case if only one fits, or numbers as $1. It will be read."""
        first = next((input for input in self.inputs if input.schema.names), None)
        if first and column not in self.columns and (position := _POSITION.fullmatch(column)):
            column = _column_at(first, int(position[1]))
        if column not in self.columns and first and not first.sparse:
            alike = [name for name in self.columns if name.casefold() == column.casefold()]
            column = alike[0] if len(alike) == 1 else column
        if column not in self.columns and not self.shaped.admit(column):
            if any(step.gives(column) for step in self.steps):
                raise spec.error(path, f"the items have no field {column!r}. {suggest(column, self.columns)}")
            if first and not first.sparse:
                raise spec.error(path, f"{first.name} has no column {column!r}. {suggest(column, self.columns)}")
            self.columns[column] = pa.string()
        self.mapped[column] = self.mapped.get(column, False) or required
        return column

    def needed(self) -> dict[str, bool]:
        """The columns to read from each input, and whether it must have them."""
        return needed_by(self.steps, self.mapped)

    def unmapped(self) -> list[str]:
        used = {*self.mapped, *self.shaped.objects, *(column for step in self.steps for column in step.reads)}
        used |= {name[:at] for name in used for at, letter in enumerate(name) if letter == "."}  # objects of fields
        return [column for column in self.columns if column not in used]

    def absent_columns(self) -> Counter[str]:
        """How many files lack each column that may come and go. They must have all the others."""
        absent, needed = Counter[str](), self.needed()
        for input in (input for input in self.inputs if input.schema.names and not input.sparse):
            present = dict.fromkeys([*input.schema.names, *path_columns(input)])
            for column in (column for column in needed if column not in present):
                absent[column] += 1
                alike = [name for name in present if name not in needed and _letters(name) == _letters(column)]
                if needed[column] or alike:
                    raise GraphBuilderError(self._lacks(input, column, list(present), alike))
        return absent

    def _lacks(self, input: Input, column: str, present: list[str], alike: list[str]) -> str:
        stand_in = "OTHER_COLUMN or a value"
        if alike:  # SQL cannot tell names apart by their case
            remedy = f"Rename its {alike[0]!r}, or name every file's columns with the source's `columns`."
        else:
            remedy = (
                "Only properties may come and go. Rename the column, or say what stands in for it, with "
                f"`select: {{{column}: 'coalesce({quoted(column)}, {stand_in})'}}`."
            )
        return (
            f"{input.name} has no column {column!r}, which other files of source {self.name} have. "
            f"It has: {', '.join(present)}. {remedy}"
        )


def _letters(column: str) -> str:
    return column.strip().casefold()


def role_source(name: str, role: str) -> str:
    """An extractor's source becomes several: that of its vertices has its name."""
    return name if role == "vertices" else f"{name} ({role})"


def path_columns(input: Input) -> dict[str, str | None]:
    return input.file.path_columns if input.file else {}


def _column_at(input: Input, position: int) -> str:
    if position > len(input.schema):
        raise GraphBuilderError(
            f"{input.name} has {len(input.schema)} column(s), {input.schema.names}, but column {position} is needed. "
            "Check the source's `delimiter`, and its `skip` if a title stands above the header."
        )
    header = getattr(getattr(input, "layout", None), "header", None)
    if header and not header[position - 1].strip() and input.schema.names[position - 1] == f"column{position}":
        raise GraphBuilderError(
            f"{input.name}: column {position} has no name, like a saved index or the gap beside a title. Remove it, "
            "set the source's `skip`, or name the key columns (with --as edges: --set edges.EDGE.source.key=NAME)."
        )
    return input.schema.names[position - 1]


def mappings_of(spec: Spec, source: str) -> Iterator[Mapping]:
    """Those that read the source's own columns, as none does if it has an extractor."""
    entries: list = [] if spec.sources[source].extract else [*spec.vertices.values(), *spec.edges.values()]
    return (mapping for mappings in entries for mapping in mappings if source in mapping.from_)


def vertex_sources(spec: Spec) -> set[str]:
    return {name for mappings in spec.vertices.values() for mapping in mappings for name in mapping.from_}


def structural_columns(mapping: Mapping) -> list[str]:
    """The columns that give a mapping's keys, types and weight."""
    holders = [mapping, *(mapping.endpoints.values() if isinstance(mapping, EdgeMapping) else [])]
    columns = [column for holder in holders for column in holder.key or []]
    columns += [holder.type.column for holder in holders if isinstance(holder.type, TypeColumn)]
    return columns + ([mapping.weight.column] if isinstance(mapping, EdgeMapping) and mapping.weight else [])


def open_source(
    context: Context,
    name: str,
    files: list[InputFile],
    stack: ExitStack,
    fields: "Fields | None",
    tables: Sequence[LookupTable],
    item_fields: Callable[[Context, list[Input], "Fields | None", list[Step]], ItemFields],
) -> OpenSource:
    """Without `fields`, no file is read in full. `tables` are those of its lookups."""
    spec, source = context.spec, context.spec.sources[name]
    shaping = Shaping(spec, name, _mapped_types(spec, name))
    layouts = fields.layouts if fields else Layouts({}, {})
    if not any(ALL_COLUMNS in mapping.properties for mapping in mappings_of(spec, name)):
        fields = None
    if source.query:
        folder = resolve(source.folder or ".", spec.origin.folder)
        inputs = open_query(name, source, folder, context.scratch.task_bytes, stack)
    elif source.is_listed:
        kept = shaping.prune(files)
        if len(kept) < len(files):
            context.report.notes.pruned_files += len(files) - len(kept)
        inputs, flat = open_documents(context, name, kept)
        inputs += _open_files(context, name, flat, shaping, layouts) if flat else []
        if fields:
            _survey(
                context, [input for input in inputs if isinstance(input, JsonLinesInput) and not input.is_known], fields
            )
    else:
        copy = context.scratch.folder / unique_name()
        stack.callback(copy.delete)
        inputs = open_frame(name, source, context.engine, copy)
    source, inputs = last_editions(source, inputs)
    stored = _shared_types(inputs)
    if not any(input.schema.names and not input.sparse for input in inputs):  # any column may turn up later
        known = {column.casefold() for column in stored}
        stored |= {column: pa.string() for column in shaping.names() if column.casefold() not in known}
    shaped = shaping.bind(stored, tables, partial(item_fields, context, inputs, fields))
    for column in source.types if any(input.schema.names and not input.sparse for input in inputs) else ():
        is_given = column not in source.select and (column in shaped.columns or shaped.admit(column))
        if column not in stored and not is_given:
            raise spec.error(
                ("sources", name, "types", column), f"there is no column {column!r}. {suggest(column, shaped.columns)}"
            )
    return OpenSource(name, source.model_copy(update={"types": shaped.stated}), inputs, shaped)


def _open_files(context: Context, name: str, files: list[InputFile], shaping: Shaping, layouts: Layouts) -> list[Input]:
    spec, source = context.spec, context.spec.sources[name]
    named = {column for mapping in mappings_of(spec, name) for column in structural_columns(mapping)}
    wanted = {column for column in named if not _POSITION.fullmatch(column) and not shaping.gives(column)}
    wanted -= files[0].path_columns.keys()
    if not wanted and not any(map(_POSITION.fullmatch, named)) and source.header is None and not source.columns:
        source = source.model_copy(update={"header": True})
    return open_files(context, name, files, source, wanted, layouts)


class Fields(NamedTuple):
    """Those of JSON Lines files, by their name and version."""

    earlier: dict[str, Kinds]
    found: dict[str, Kinds]
    layouts: Layouts
    """Those of delimited files."""


def _survey(context: Context, inputs: list[JsonLinesInput], fields: Fields) -> None:
    """Any line of JSON may bring a new field, so `all` takes a pass over every line to know them."""

    def survey(splits: list[Split]) -> list[tuple[int, Kinds]]:
        return [(split.input.number, new[split.input.number].survey(split.part)) for split in splits]

    names = {input: input.file.model_dump_json() for input in inputs if input.file}
    if new := [input for input in inputs if names[input] not in fields.earlier]:
        number_inputs([*new])
        for found in context.map(divide(context, [("", input) for input in new]), survey):
            for number, kinds in found:
                new[number].learn(kinds)
    for input, name in names.items():
        input.learn(fields.earlier.get(name, {}))
        fields.found[name] = input.kinds


def apply_window(context: Context, sources: dict[str, OpenSource]) -> None:
    """A table of vertices often has a date of its own, so it gets the window only where that names it."""
    spec = context.spec
    if not (window := spec.window):
        return
    for name in window.sources or []:
        if name not in sources:
            raise spec.error(("window", "sources"), f"no mapping reads a source {name!r}. {suggest(name, sources)}")
    of_edges = {name for mappings in spec.edges.values() for mapping in mappings for name in mapping.from_}
    candidates = [source for name, source in sources.items() if name in (window.sources or of_edges or sources)]
    root = window.column.partition(".")[0].casefold()  # `a.b` reaches into JSON
    dated = [
        source for source in candidates if {root, window.column.casefold()} & set(map(str.casefold, source.columns))
    ]
    for source in candidates if window.sources or not dated else dated:
        column = source.resolve(spec, window.column, ("window", "column"))
        source.keys.add(column)
        stated = source.settings.types.get(column) or _mapped_types(spec, source.name).get(column) or Reading()
        target = ValueType(TIMESTAMP, window.format or stated.format, window.zone or stated.zone)
        source.window = TimeFilter(column, target, round(window.days * DAY), context.as_of)


def _mapped_types(spec: Spec, source: str) -> dict[str, Reading]:
    types: dict[str, Reading] = {}
    for mapping in mappings_of(spec, source):
        if isinstance(mapping, EdgeMapping) and mapping.weight:
            types[mapping.weight.column] = Reading(type="double")
        types |= {
            mapping.column or name: mapping
            for name, mapping in mapping.properties.items()
            if mapping.type and name != ALL_COLUMNS
        }
    return types


def _shared_types(inputs: list[Input]) -> dict[str, pa.DataType]:
    types: dict[str, pa.DataType] = {}
    last = None
    for input in inputs:
        is_new, last = input.natural_schema != last, input.natural_schema
        for column in last if is_new else ():
            types[column.name] = wider(types.get(column.name, pa.null()), plain_type(column.type))
        types |= {name: pa.string() for name in path_columns(input) if name not in types}
    return types


def wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds both; text where nothing narrower does."""
    if one == other:
        return one
    try:
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.list_(pa.string()) if is_list(one) and is_list(other) else pa.string()
