"""Which files a source's paths stand for, and their versions."""

import fnmatch
import functools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

from pyarrow import fs

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.versions import file_version
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile

_WILDCARD = re.compile(r"[*?[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_DELTA_LOG = "_delta_log"


class NoInput(GraphBuilderError):
    """A path matches no file."""


def locate(spec: Spec, source: Source, path: str) -> Location:
    return Location(resolve(path, resolve(source.folder or ".", spec.origin.folder)))


def list_inputs(spec: Spec, graph: Location | None = None) -> dict[str, list[InputFile]]:
    """The files of each source that has paths. The graph's own files are never input."""
    own = tuple(f"{graph}/{name}/" for name in ("log", "snapshots", "results", "exports")) if graph else ()
    inputs = {}
    for name, source in spec.used_sources().items():
        found: dict[Location, Location] = {}
        for path in source.path or []:
            try:
                listed = _matches(locate(spec, source, path), source.hidden_starts)
                matches = {file: base for file, base in listed if not file.uri.startswith(own)}
            except GraphBuilderError as error:
                raise spec.error(("sources", name, "path"), str(error)) from None
            if not matches:
                raise NoInput(str(spec.error(("sources", name, "path"), _nothing_at(locate(spec, source, path)))))
            found |= matches
        if found:
            with ThreadPoolExecutor(16) as pool:
                each = map if next(iter(found)).is_local else pool.map
                inputs[name] = list(each(_describe, found, found.values()))
    return inputs


def listing_digest(inputs: dict[str, list[InputFile]]) -> str:
    return digest({name: [file.model_dump() for file in files] for name, files in inputs.items()})


def split_at_wildcard(pattern: Location) -> tuple[Location, list[str]]:
    """The folder where a glob starts, and its parts from there. Any other path is left whole."""
    base, parts = pattern, list[str]()
    while _WILDCARD.search(base.uri) and not base.exists():
        base, parts = base.parent, [base.name, *parts]
    return base, parts


def _describe(file: Location, base: Location) -> InputFile:
    if file.name == _DELTA_LOG:
        from graphbuilder_ops.sources.tables.delta import describe_table

        return describe_table(file.parent)
    folders = (part.partition("=") for part in file.parent.uri.removeprefix(base.uri).split("/") if file != base)
    columns = {unquote(name): None if text == _HIVE_NULL else unquote(text) for name, equals, text in folders if equals}
    size, version = file_version(file)
    return InputFile(uri=file.uri, bytes=size, version=version, path_columns=columns)


def _matches(pattern: Location, hidden_starts: str = "._") -> Iterator[tuple[Location, Location]]:
    """(file, the folder below which its path holds columns). A Delta table is given as its log."""
    info = pattern.info()
    if info.is_file:
        yield pattern, pattern
        return
    if (pattern / _DELTA_LOG).exists():
        yield pattern / _DELTA_LOG, pattern
        return
    if info.type == fs.FileType.Unknown:
        raise GraphBuilderError(f"{pattern} is not a plain file. Save its content to one first.")
    base, parts = split_at_wildcard(pattern)
    table_kind = functools.cache(_table_kind)
    for file in _walk(base, parts, hidden_starts):
        if kind := table_kind(file.parent) or next(filter(None, map(table_kind, _ancestors(file.parent))), None):
            raise GraphBuilderError(f"{file} belongs to {kind}")
        yield file, base


def _ancestors(folder: Location) -> Iterator[Location]:
    while "/" in folder.path.rstrip("/"):
        folder = folder.parent
        yield folder


def _table_kind(folder: Location) -> str | None:
    """The data files of these tables include deleted and replaced rows."""
    try:
        if (folder / _DELTA_LOG).exists():
            return f"a Delta table. Give the table's own folder as the path: {folder}"
        iceberg = any(file.name.endswith(".metadata.json") for file, _ in (folder / "metadata").children())
        if iceberg or (folder / ".hoodie").exists():
            kind = "an Iceberg" if iceberg else "a Hudi"
            return f"{kind} table, which cannot be read as plain files. Name it as a source's `table`, on Spark."
    except OSError:  # a folder above the data may be closed to this user, or `metadata` may be a file
        pass
    return None


def _walk(folder: Location, parts: list[str], hidden_starts: str) -> Iterator[Location]:
    """Names that start with . or _ are bookkeeping, such as _SUCCESS, unless the pattern asks for them."""
    part, *rest = parts or ["*"]
    if part == "**":
        yield from _walk(folder, rest, hidden_starts)
    for child, info in folder.children():
        hidden = (
            child.name[0] in hidden_starts
            and part[0] not in "._"
            and not (info.type == fs.FileType.Directory and "=" in child.name)
        )
        if hidden or not fnmatch.fnmatchcase(child.name, part):
            continue
        if info.type == fs.FileType.Directory:
            yield from _walk(child, parts if part == "**" and rest else [] if part == "**" else rest, hidden_starts)
        elif not rest:
            yield child


def _nothing_at(pattern: Location) -> str:
    if "{" in pattern.uri:
        return f"no file matches {pattern}. Write a run's date like {{date}}, {{date-1d}} or {{date:%Y/%m/%d}}."
    names = [] if _WILDCARD.search(pattern.parent.uri) else [child.name for child, _ in pattern.parent.children()]
    remedy = suggest(pattern.name, names) if names and not pattern.exists() else "Check the path."
    return f"no file matches {pattern}. {remedy}"
