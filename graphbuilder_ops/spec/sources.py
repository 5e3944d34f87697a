"""The `sources` and `defaults` sections."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from graphbuilder_engine.errors import suggest
from graphbuilder_ops.registry import DOCUMENT_FORMATS, TABLE_FORMATS
from graphbuilder_ops.spec.base import Mistake, Model, Names, Text, TypeName, Zone, one_or_many, short_for
from graphbuilder_ops.spec.changing import Changes
from graphbuilder_ops.spec.connection_names import ConnectionName
from graphbuilder_ops.spec.documents import Extraction
from graphbuilder_ops.spec.origins import Origins, known_encoding
from graphbuilder_ops.spec.reshaping import Reshaping

_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "backslash": "\\", "none": ""}


def _check_format(name: str) -> str:
    if name in (*TABLE_FORMATS.own, *DOCUMENT_FORMATS.own) or name in TABLE_FORMATS or name in DOCUMENT_FORMATS:
        return name
    raise ValueError(f"{name!r} is not a format. {suggest(name, TABLE_FORMATS.names() + DOCUMENT_FORMATS.names())}")


Format = Annotated[str, AfterValidator(_check_format), Field(examples=[*TABLE_FORMATS.own, *DOCUMENT_FORMATS.own])]


class Reading(Model):
    """How text becomes a value."""

    type: TypeName | None = None
    """string, long, double, boolean, "decimal(12,2)", date, timestamp, list<string>, vector(3), ..."""
    format: Text | None = None
    """For dates and timestamps: a strptime pattern, epoch_seconds or epoch_millis. ISO 8601 by default."""
    zone: Zone | None = None
    """The zone of timestamps that state none. UTC by default."""
    split: Text | None = None
    """The separator between a list's items. Without it, a list is a JSON array."""

    @model_validator(mode="after")
    def _split_gives_a_list(self) -> Self:
        if self.split and not (self.type or "").startswith(("list", "vector")):
            self.type = f"list<{self.type or 'string'}>"
        if self.format and self.type is None:
            self.type = "timestamp"
        if self.format and not re.search("date|timestamp", self.type or ""):
            raise Mistake(("format",), f"a format is for dates and timestamps, but the type is {self.type}.")
        if self.format and "%" not in self.format and self.format not in ("epoch_seconds", "epoch_millis"):
            raise Mistake(
                ("format",),
                f'{self.format!r} is not a format. Use epoch_seconds, epoch_millis or a pattern like "%d/%m/%Y %H:%M".',
            )
        return self


class SourceDefaults(Model):
    """Settings of a source that `defaults` can give to all."""

    folder: Text | None = None
    """Where relative paths start. The spec's folder by default."""
    format: Format | None = None
    """By default it follows from each file's extension."""
    header: bool | None = None
    """Whether a line of column names comes first."""
    skip: Annotated[int, Field(ge=0)] | None = None
    """Lines to pass over at the top of each file."""
    delimiter: str | None = None
    """Text such as ; or ::, or `tab` or `space`. By default the one that the first lines use."""
    quote: str = '"'
    """The quote character, or `none`."""
    escape: str = ""
    """`backslash` where a quote in a quoted value is written \\", as Spark does."""
    comment: str | None = None
    """The character that starts a comment line anywhere in a file, or `none`."""
    ragged: bool = False
    """Whether rows may lack their last fields, which are then null."""
    multiline: bool = False
    """Whether a quoted value may span lines that each look like a whole row."""
    encoding: str = "utf-8"
    """The text's encoding, such as cp1252."""
    nulls: Annotated[list[str], one_or_many(str)] = Field(default_factory=list)
    """More texts that mean null, beside an empty field and a bare \\N."""
    decimal: Literal[".", ","] = "."
    """The decimal mark."""

    @field_validator("quote", "escape", "comment")
    @classmethod
    def _one_character(cls, text: str) -> str:
        text = _CHARACTER_NAMES.get(text, text)
        if len(text.encode()) > 1 or text in ("\r", "\n"):
            raise ValueError(f"{text!r} will not do. Give one ASCII character, or none.")
        return text

    @field_validator("delimiter")
    @classmethod
    def _within_a_line(cls, text: str) -> str:
        text = _CHARACTER_NAMES.get(text, text)
        if not text or "\r" in text or "\n" in text:
            raise ValueError(f"{text!r} will not do. Give text such as ; or ::, or tab or space.")
        return text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        return known_encoding(name)


class Source(Extraction, Origins, Reshaping, SourceDefaults):
    path: Names | None = None
    """A file, folder or glob, or a list of them; local or s3://."""
    wait_for: Text | None = None
    """A marker such as _SUCCESS in each path's folder. Airflow waits for it, and no build starts without it."""
    query: Text | None = None
    """A SQL query on `database` or `connection`."""
    database: Text | None = None
    """A SQLite file, or a postgresql:// URI without a password."""
    connection: ConnectionName | None = None
    """The Airflow connection of this name, or the URI in the variable GRAPHBUILDER_CONN_<NAME>."""
    range_column: Text | None = None
    """An integer column of the query, by whose ranges it is read in parallel."""
    table: Text | None = None
    """A table in Spark's catalog."""
    frame: Annotated[Any, Field(exclude=True)] = None
    """In Python: a Spark, Arrow or pandas frame."""
    sheet: Text | None = None
    """The sheet of a workbook that has several."""
    rows: Literal["vertices", "edges", "directed edges", "undirected edges"] | None = None
    """What to read of a graph file such as GraphML. By default `vertices` read its vertices, and `edges` its edges."""
    columns: Names | None = None
    """Names for all the columns of a CSV or TSV file, in order. They replace the header's."""
    types: dict[str, Annotated[Reading, short_for("type", Reading)]] = Field(default_factory=dict)
    """Types of columns, for `where`, `select` and properties that state none."""
    where: Text | None = None
    """A SQL condition that rows must meet. It can use the columns of `select`."""
    select: dict[str, Text] = Field(default_factory=dict)
    """New or replaced columns, as SQL expressions."""
    changes: Changes | None = None

    @field_validator("path", "database", mode="before")
    @classmethod
    def _paths_as_text(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [cls._paths_as_text(item) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        origins = [name for name in ("path", "query", "table", "frame") if getattr(self, name) is not None]
        if len(origins) > 1:
            raise Mistake((origins[1],), f"a source takes one of `{origins[0]}` and `{origins[1]}`, not both.")
        if bool(self.query) + bool(self.database) + bool(self.connection) not in (0, 2) or (
            self.database and self.connection
        ):
            raise Mistake((), "a database source needs a `query`, and either a `database` or a `connection`.")
        if re.search(r"://[^/]*:[^/]*@|password=", self.database or "", re.IGNORECASE):
            raise Mistake(("database",), "a spec must not hold a password. Set PGPASSWORD, or use `connection`.")
        return self

    @property
    def is_versioned(self) -> bool:
        """Whether its settings and the versions of its files fix its rows."""
        return self.is_listed and not self.reads_other_files

    @property
    def hidden_starts(self) -> str:
        """A name that starts with one of these is bookkeeping. A site has pages in folders such as _modules."""
        return "." if self.extract == "web-links" or self.format == "html" else "._"

    @property
    def has_origin(self) -> bool:
        return self.frame is not None or bool(self.path or self.query or self.table)


def as_source(value: Any) -> Any:
    if isinstance(value, dict | Source):
        return value
    return {"path" if isinstance(value, str | list | os.PathLike) else "frame": value}


AnySource = Annotated[Source, BeforeValidator(as_source, json_schema_input_type=str | list[str] | Source)]
