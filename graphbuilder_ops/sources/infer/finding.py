"""Finding the tables among the paths that `init` is given. A file that cannot be read is noted, and stops no other."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.sources import listing
from graphbuilder_ops.sources.folders import Folders
from graphbuilder_ops.sources.infer.columns import is_like_name
from graphbuilder_ops.sources.infer.declared import database_tables, is_postgres, is_sqlite
from graphbuilder_ops.sources.infer.naming import Name, noun
from graphbuilder_ops.sources.infer.objects import OBJECT_ROWS, object_columns, unnest
from graphbuilder_ops.sources.infer.profile import SAMPLE_ROWS, SampledTable, profile_column, spellings
from graphbuilder_ops.sources.infer.references import repeated_entity
from graphbuilder_ops.sources.tables.base import Input, Malformed
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import HeaderInDoubt
from graphbuilder_ops.sources.tables.formats import format_of, holds_graph, open_file
from graphbuilder_ops.sources.tables.managed import is_managed
from graphbuilder_ops.sources.tables.neo4j import Neo4jInput, is_neo4j_header
from graphbuilder_ops.sources.tables.sample import Head
from graphbuilder_ops.spec.origins import names_file
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.tables import free_name

_SHARD_NUMBER = re.compile(r"[0-9a-f-]{16,}|\d+")
_PROSE = re.compile(r"(?i)readme|licen[cs]e|notice|copying|changelog|requirements")
_HEADER_WORDS = {"name", "title", "label", "description", "type", "email", "date", "city", "country", "category"}
_MOST_SHARDS, _MOST_TITLE_LINES, _FEW_BAD = 20, 10, 0.01
_ENCODING_ADVICE = re.compile(r"Give this file its own, .*?\{.(.*).: \S+\}`.* set `encoding: (\S+)`\.")
_OTHER_QUOTING = ({"escape": "backslash"}, {"quote": "none"})


class _Opened(NamedTuple):
    file: InputFile
    input: Input
    settings: dict[str, Any]


class _Sample(NamedTuple):
    inputs: list[Input]
    table: pa.Table
    first_rows: int
    is_whole: bool
    malformed: list[Malformed]


@dataclass
class Finder:
    encodings: dict[str, str] = field(default_factory=dict)
    """As a source's setting of this name."""
    tables: list[SampledTable] = field(default_factory=list)
    stated: list[list[InputFile]] = field(default_factory=list)
    """Files that spell out their own graph: each of a graph format, and all of Neo4j's importer."""
    left_out: list[str] = field(default_factory=list)
    _table_folders: dict[str, str] = field(default_factory=dict)
    """An Iceberg table is listed as today's metadata file, but the spec must follow it as it grows."""

    def run(self, paths: list[str]) -> None:
        files = []
        for path in paths:
            if is_postgres(path):
                self.tables += database_tables(path, self.left_out)
            else:
                files += self._files(Location(resolve(path)))
        for pattern in self.encodings.keys() - self.encodings_of(files).get("encodings", {}).keys():
            raise GraphBuilderError(f"--encoding: none of the files is {pattern}. Give a path, its end or a glob.")
        groups, neo4j = defaultdict(list), []
        for file in {file.uri: file for file in files}.values():
            with self.noting(file.uri):
                for opened in self._opened(file):
                    input = opened.input
                    if isinstance(input, Neo4jInput) or is_neo4j_header(input.schema.names):
                        neo4j.append(file)
                    elif input.declared:
                        self.stated.append([file])
                    else:
                        groups[_family(opened)].append(opened)
        self.stated += [neo4j] * bool(neo4j)
        for members in groups.values():
            with self.noting(members[0].file.uri):
                self.tables += self._sampled(members)
        self._settle_names()
        self.tables += filter(None, map(repeated_entity, [*self.tables]))

    def encodings_of(self, files: list[InputFile]) -> dict[str, Any]:
        """The setting for a source of these files, if it needs one."""
        own = {key: name for key, name in self.encodings.items() if any(names_file(key, file.uri) for file in files)}
        return {"encodings": own} if own else {}

    def vertices_of(self, file: InputFile) -> SampledTable:
        """Of a file that states its own graph."""
        return self._sampled([_open(file, {"rows": "vertices"} | self.encodings_of([file]))])[0]

    @contextmanager
    def noting(self, uri: str) -> Iterator[None]:
        try:
            yield
        except (GraphBuilderError, OSError, pa.ArrowException) as error:
            reason = str(error) if uri in str(error) else f"{uri}: {error}"
            if advice := _ENCODING_ADVICE.search(reason):  # which is for a spec, and there is none yet
                option = shlex.quote(f"{'/'.join(advice[1].split('/')[-2:])}={advice[2]}")
                reason = reason.replace(advice[0], f"Write the spec again with `--encoding {option}`.")
            self.left_out.append(reason)

    def _files(self, place: Location) -> list[InputFile]:
        if (folders := Folders()).info(place).type == fs.FileType.Directory:
            found = list(self._walk(place, folders))
        elif not (found := list(listing.matches(place, "._", folders))):
            raise GraphBuilderError(listing.nothing_at(place))
        files = []
        for file, base in found:
            with self.noting(file.uri):
                files.append(listing.describe(file, base, folders))
                if is_managed(files[-1]):
                    self._table_folders[files[-1].uri] = base.uri
        return files

    def _walk(self, folder: Location, folders: Folders) -> Iterator[tuple[Location, Location]]:
        with self.noting(folder.uri):
            if log := listing.table_log(folder, folders):
                yield log, folder
                return
            folders.list_all_below(folder)
            children, first = folders.children(folder), folder / listing.FIRST_ENTRY
            if folders.has(first.parent) and folders.has(first) and not any(info.is_file for _, info in children):
                raise GraphBuilderError("it is a graph.")
            self.left_out += [f"{link}: it is a broken link." for link in listing.broken_links(folder)]
            is_own = listing.written_by(folder)
            for child, info in children:
                if child.name[0] in "._" and "=" not in child.name:
                    continue
                if info.type == fs.FileType.Directory:
                    yield from (pair for pair in self._walk(child, folders) if not is_own(pair[0]))
                else:
                    yield from listing.matches(child, "._", folders)

    def _opened(self, file: InputFile) -> Iterator[_Opened]:
        place, (format, compression) = Location(file.uri), format_of(file.uri)
        if is_managed(file):
            yield _open(file, {})
        elif not file.bytes or _PROSE.match(place.name):
            raise GraphBuilderError("it is not a table.")
        elif not format and is_sqlite(place):
            self.tables += database_tables(file.uri, self.left_out)
        elif format == "excel":
            from graphbuilder_ops.sources.tables.excel import sheet_names

            for sheet in sheet_names(file, compression):
                with self.noting(file.uri):
                    yield _below_title(file, {"sheet": sheet})
        elif format or holds_graph(file, Source()):
            yield _below_title(file, self.encodings_of([file]))
        else:
            raise GraphBuilderError("it is not a table.")

    def _sampled(self, members: list[_Opened]) -> list[SampledTable]:
        (file, first, settings), remarks = members[0], []
        settings = settings | self.encodings_of([member.file for member in members])
        sample = _sample(members, settings)
        for other in _OTHER_QUOTING if sample.malformed and isinstance(first, CsvInput) else ():
            if sample.malformed and (tried := _tried(members, settings | other)) and not tried.malformed:
                sample, settings = tried, settings | other
        if sample.malformed:
            bad, count = sample.malformed[0], sum(len(own.places) for own in sample.malformed)
            fault = f"{count:,} of its first rows cannot be read ({bad.reason}: {bad.details[0]}). {bad.remedy}"
            if count > _FEW_BAD * len(sample.table):
                raise GraphBuilderError(fault)
            remarks.append(f"{fault} A build stops there unless gates.max_rejected allows them.")
        if isinstance(first, CsvInput) and not first.header_line and _starts_with_names(sample.table):
            sample = _sample(members, settings := settings | {"header": True})
        if not len(sample.table):
            raise GraphBuilderError("it has no rows.")
        first = sample.inputs[0]
        if isinstance(first, CsvInput):
            header = [name.strip() for name in first.layout.header or [] if name.strip()]
            if not first.header_line or len(set(header)) < len(header):
                settings = settings | {"header": bool(header), "columns": first.schema.names}
            settings = settings | spellings(sample.table, first.layout.dialect.delimiter == ord(";"))
        is_text = isinstance(first, CsvInput) and "sheet" not in settings
        columns = [
            profile_column(field, sample.table[field.name], is_text, settings, sample.first_rows)
            for field in first.natural_schema
        ]
        name = _name(file, settings.get("sheet"))
        settings = {"path": self._paths([member.file.uri for member in members], name)} | settings
        table = SampledTable(name, settings, columns, len(sample.table), sample.is_whole, remarks=remarks)
        return [table, *unnest(table, {name: sample.table[name] for name in object_columns(first)})]

    def _paths(self, uris: list[str], name: str) -> list[str]:
        """Shards are given as a folder or a glob, so that new ones are read too, unless that takes in other files."""
        if uris[0] in self._table_folders:
            return [self._table_folders[uris[0]]]
        folder = _folder(uris[0])
        is_partitioned = Location(uris[0]).parent.uri != folder
        # One file is a first shard where its folder is named after the table, as with orders/orders_2025-03-01.csv.
        is_shard = _SHARD_NUMBER.search(Location(uris[0]).name.partition(".")[0]) and noun(name) == noun(
            Location(folder).name
        )
        if len(uris) == 1 and not is_partitioned and not is_shard:
            return uris
        if is_partitioned and _gives_only([folder], uris):
            return [folder]
        for number in ("*", "[0-9]*"):
            tails = {_SHARD_NUMBER.sub(number, re.sub(r"=[^/]*/", "=*/", uri.removeprefix(folder))) for uri in uris}
            globs = [folder + re.sub(r"\*+", "*", tail) for tail in sorted(tails)]
            if _gives_only(globs, uris):
                return globs
        return uris

    def _settle_names(self) -> None:
        """Each source gets a name of its own. A first word that all share, as in raw_orders, says nothing."""
        whole = [table for table in self.tables if not table.parent]
        while len(whole) > 1 and all(table.phrase[1:] and table.phrase[0] == whole[0].phrase[0] for table in whole):
            for table in whole:
                table.phrase = table.phrase[1:]
        taken: list[str] = []
        for table in self.tables:
            if table.parent and "explode" not in table.settings:
                table.name = table.parent.name
            else:
                table.name = free_name(re.sub(r"\W+", "_", table.name).strip("_") or "rows", taken)
                taken.append(table.name)


def _gives_only(paths: list[str], uris: list[str]) -> bool:
    """Whether a build would find just these files there, and none that `init` was not given."""
    try:
        found = {file.uri for path in paths for file, _ in listing.matches(Location(path), "._", Folders())}
    except (GraphBuilderError, OSError):
        return False
    return found == set(uris)


def _input(file: InputFile, settings: dict[str, Any]) -> Input:
    return open_file(file, Source(path=[file.uri], **settings), set())


def _open(file: InputFile, settings: dict[str, Any]) -> _Opened:
    """Where the reader asks whether there is a header, the answer is the opposite of the format's default."""
    try:
        return _Opened(file, _input(file, settings), settings)
    except HeaderInDoubt:
        return _open(file, settings | {"header": format_of(file.uri)[0] == "tsv"})


def _below_title(file: InputFile, settings: dict[str, Any]) -> _Opened:
    """A first line that leaves most columns unnamed is a title, if a line soon after it names them all."""

    def names(opened: _Opened) -> list[str]:
        return [name.strip() for name in (isinstance(opened.input, CsvInput) and opened.input.layout.header) or []]

    try:
        plain, fault = _open(file, settings), None
        if not (top := names(plain)) or 2 * len([*filter(None, top)]) > max(len(top), 2):
            return plain
    except GraphBuilderError as error:
        if "`skip" not in str(error):
            raise
        fault = error
    for skip in range(1, _MOST_TITLE_LINES):
        with suppress(GraphBuilderError):
            below = _Opened(file, _input(file, settings | {"skip": skip}), settings | {"skip": skip})
            if len(own := names(below)) > 1 and all(own) and any(map(_is_column_name, own)):
                return below
    if fault:
        raise fault
    return plain


def _is_column_name(text: str) -> bool:
    return bool(Name.of(text).ending) or is_like_name(text) or bool(_HEADER_WORDS & {*noun(text)[-1:]})


def _folder(uri: str) -> str:
    return re.sub(r"/[^/]+=[^/]*", "", Location(uri).parent.uri)


def _family(opened: _Opened) -> tuple[Any, ...]:
    """Equal for the shards of one table."""
    uri, input = opened.file.uri, opened.input
    name = uri if is_managed(opened.file) else _SHARD_NUMBER.sub("", Location(uri).name)
    return _folder(uri), name, input.sparse or frozenset(input.schema.names), opened.settings.get("sheet")


def _name(file: InputFile, sheet: str | None) -> str:
    place = Location(file.uri)
    if sheet and not re.fullmatch(r"(?i)(sheet|tabelle|feuil|hoja) ?\d*", sheet):
        return sheet
    if is_managed(file):
        return place.parent.parent.name if place.parent.name == "metadata" else place.name
    stem = re.sub(r"[\W_]+", "_", _SHARD_NUMBER.sub("", place.name.partition(".")[0])).strip("_")
    is_shard = stem in ("", "data", "part_c") or (stem == "part" and _SHARD_NUMBER.search(place.name))
    return Location(_folder(file.uri)).name if is_shard else stem


def _sample(members: list[_Opened], settings: dict[str, Any]) -> _Sample:
    inputs, tables, malformed, first_rows = [], list[pa.Table](), list[Malformed](), 0
    names, most = list[str](), OBJECT_ROWS if object_columns(members[0].input) else SAMPLE_ROWS
    for member in members[:_MOST_SHARDS]:
        inputs.append(input := member.input if settings == member.settings else _open(member.file, settings).input)
        head, names = Head(input, most - sum(map(len, tables))), names or input.schema.names
        for batch in head.read(head.parts(0, [])[0], names) if names else ():
            filled = [pc.not_equal(column, "") for column in batch.table.columns] if isinstance(input, CsvInput) else []
            tables.append(batch.table.filter(reduce(pc.or_kleene, filled)) if filled else batch.table)  # as in ",,,"
            malformed += batch.malformed
        first_rows = first_rows or sum(map(len, tables))
        if head.cut_short:
            break
    table = pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})
    return _Sample(inputs, table, first_rows, not head.cut_short and len(members) <= _MOST_SHARDS, malformed)


def _tried(members: list[_Opened], settings: dict[str, Any]) -> _Sample | None:
    try:
        return _sample(members, settings)
    except GraphBuilderError:
        return None


def _starts_with_names(rows: pa.Table) -> bool:
    """Whether the first row of a file that has no header by default is one after all."""
    columns = [column[:1000].to_pylist() for column in rows.columns]
    first = [column[0] or "" for column in columns]
    counts = Counter(value for column in columns for value in column)
    if len(rows) < 2 or not all(re.fullmatch(r"[^\W\d][\w .-]{0,40}", name) and counts[name] == 1 for name in first):
        return False
    below = [value for column in columns for value in column[1:4] if value]
    return any(map(_is_column_name, first)) and not any(map(_is_column_name, below))
