"""A source's settings for what is more than files of one encoding: drivers, catalogs and other graphs."""

import codecs
import fnmatch
import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Model, Names, Text

SECRET_OPTION = r"(?i)\b\w*(?:password|passwd|pwd|token|secret|key)=([^&;\s]+)"


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding. Try utf-8, utf-16, cp1252 or latin-1.") from None


def names_file(pattern: str, uri: str) -> bool:
    """Whether a path, the end of one or a glob stands for the file."""
    return f"/{uri}".endswith(f"/{pattern}") or fnmatch.fnmatchcase(f"/{uri}", f"*/{pattern}")


class Origins(Model):
    encodings: dict[Text, Annotated[str, AfterValidator(known_encoding)]] = Field(default_factory=dict)
    """For the files that are not in `encoding`: {a path, its end or a glob: the encoding}."""
    driver: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    """The ADBC driver for a `query`, such as duckdb or snowflake. Postgres and SQLite need none."""
    catalog: Text | None = None
    """The PyIceberg catalog that has the `table`, which is then read without Spark."""
    vertices: Text | None = None
    """Where `path` is another graph: the vertex type to read."""
    edges: Text | None = None
    """Where `path` is another graph: the edge type to read."""
    results: Names | None = None
    """The results of that graph whose columns go beside its vertices."""

    @model_validator(mode="after")
    def _origin_is_whole(self) -> Self:
        needs = {"driver": "query", "catalog": "table", "vertices": "path", "edges": "path", "results": "vertices"}
        for name, needed in (needs | {"encodings": "path"}).items():
            if getattr(self, name) and not getattr(self, needed):
                raise Mistake((name,), f"`{name}` has no effect without `{needed}`. Add that, or remove it.")
        if self.vertices and self.edges:
            raise Mistake(("edges",), "a source reads `vertices` or `edges`, not both. Give each a source.")
        if self.driver and re.search(rf"{SECRET_OPTION}|^[^/]*:[^/]*@", getattr(self, "database", None) or ""):
            raise Mistake(("database",), "a spec must not hold a password or a token. Use `connection`.")
        return self

    @property
    def is_listed(self) -> bool:
        """Whether a run finds its files, and freezes their versions, before it reads any."""
        return bool(getattr(self, "path", None) or self.catalog)

    def for_file(self, uri: str) -> Self:
        """The settings with this file's own encoding. The first pattern that fits counts."""
        own = next((encoding for pattern, encoding in self.encodings.items() if names_file(pattern, uri)), None)
        return self.model_copy(update={"encoding": own}) if own else self
