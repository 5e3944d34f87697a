"""The table formats whose layout is guessed from the top of each file."""

import re
from typing import ClassVar

from graphbuilder_ops.registry import TABLE_FORMATS
from graphbuilder_ops.sources.infer.layout import LONG_SAMPLE_ROWS, Top
from graphbuilder_ops.sources.tables.base import Declared, Input
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import (
    CsvLayout,
    dialect_of,
    first_rows,
)
from graphbuilder_ops.sources.tables.formats import signed_format
from graphbuilder_ops.sources.tables.neo4j import Neo4jInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile


class GuessedCsv(CsvInput):
    is_edge_list: ClassVar[bool] = False
    """Whether it has no header by default, and may have comments, as SNAP's files do."""

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> Input:  # type: ignore[override]
        input = CsvInput(file, compression, source)
        lines, complete = input.top(source)
        if not source.format and not source.columns and (format := signed_format(b"".join(lines[:30]))):
            return TABLE_FORMATS.load(format).open(file, compression, source, wanted)
        return Top(input, source, lines, complete, cls.is_edge_list, wanted).laid_out()


class GuessedTsv(GuessedCsv):
    is_edge_list = True


class GuessedSheet(CsvInput):
    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> CsvInput:
        from graphbuilder_ops.sources.tables.excel import SheetInput

        source = source.model_copy(
            update={"delimiter": ",", "quote": '"', "escape": "", "comment": source.comment or ""}
        )
        input = SheetInput(file, compression, source)
        return Top(input, source, *input.top(source), False, wanted).laid_out()


class GuessedNeo4j(CsvInput):
    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> CsvInput:
        source = source.model_copy(update={"header": source.header is not False})
        input = Neo4jInput(file, compression, source)
        return Top(input, source, *input.top(source), False, set()).laid_out()


class GuessedKonect(CsvInput):
    """Its first line, such as `% sym weighted`, says what it is. Only the number of its columns is left to find."""

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> CsvInput:
        source = source.model_copy(update={"comment": "%", "quote": "", "ragged": True})
        input, dialect = CsvInput(file, compression, source), dialect_of(source, source.delimiter or " ")
        lines, complete = input.top(source)
        rows = first_rows(file.uri, b"".join(lines), dialect, 1, complete, LONG_SAMPLE_ROWS)
        kind, weights = [*re.findall(rb"[\w-]+", b"".join(lines[:1])), b"", b""][:2]
        third = "change" if weights == b"dynamic" else "weight"  # 1 adds an edge, and -1 removes it
        width = min(max((len(row.fields) for row in rows), default=2), 4)
        input.use(CsvLayout(dialect, source.columns or ["source", "target", third, "time"][: max(width, 2)], None, 1))
        directions = frozenset({"undirected" if kind == b"sym" else "directed"})
        input.declared = Declared(directions, lists_vertices=False, sides=("Left", "Right") if kind == b"bip" else None)
        return input
