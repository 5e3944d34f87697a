"""A committed result: columns for the vertices of one snapshot. docs/results.md describes the format."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.log import Log, ResultRef
from graphbuilder_ops.store.manifest import ResultManifest

KEYS = pa.schema({"id": pa.int64(), "uid": pa.int64()})
PAGE = "report.html"


@dataclass(frozen=True)
class Result:
    root: Location
    id: int
    """The number of the log entry that committed it."""
    folder: Location = field(repr=False)
    manifest: ResultManifest = field(repr=False)

    @classmethod
    def at(cls, log: Log, result: ResultRef) -> "Result":
        return cls(log.root, result.id, log.root / result.path, log.result_manifest(result))

    @property
    def uri(self) -> str:
        return self.folder.uri

    @property
    def snapshot(self) -> int:
        """The id of the snapshot that it was computed on."""
        return self.manifest.snapshot

    @property
    def summary(self) -> dict[str, Any]:
        return self.manifest.summary

    @property
    def page(self) -> Location | None:
        """A report's HTML file, which is all that it holds."""
        return self.folder / PAGE if [file.path for file in self.manifest.files] == [PAGE] else None

    @property
    def schema(self) -> pa.Schema:
        if self.page:
            raise GraphBuilderError(
                f"The result {self.manifest.name!r} is a report, and has no columns. Open {self.page}."
            )
        return pa.schema([*KEYS, *self.manifest.columns])

    def vector_column(self, name: str | None = None) -> str:
        """The column of vectors with this name, or else the only one."""
        names = [field.name for field in self.manifest.columns if pa.types.is_fixed_size_list(field.type)]
        if name in names or (name is None and len(names) == 1):
            return name or names[0]
        result = f"The result {self.manifest.name!r}"
        if not names:
            raise GraphBuilderError(f"{result} has no vectors. Name one that has, such as embed's.")
        if name is None:
            raise GraphBuilderError(f"{result} has the vectors {', '.join(names)}. Choose one as the `column`.")
        raise GraphBuilderError(f"{result} has no vectors called {name!r}. {suggest(name, names)}")

    def describe(self) -> dict[str, Any]:
        return {"id": self.id, "folder": self.uri} | self.manifest.model_dump(mode="json")
