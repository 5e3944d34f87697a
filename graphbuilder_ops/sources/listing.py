"""Which files a source's paths stand for, and their versions."""

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from pyarrow import fs

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_engine.version import digest
from graphbuilder_ops.registry import EXPORT_FORMATS
from graphbuilder_ops.sources.folders import Answer, Folders, ask_each
from graphbuilder_ops.sources.versions import file_version
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.origins import names_file
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import InputFile

_WILDCARD = re.compile(r"[*?[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_DELTA_LOG, _ICEBERG_LOG, _ICEBERG_VERSION = "_delta_log", "metadata", (".metadata.json", ".metadata.json.gz")
_HUDI_LOG = ".hoodie"
FIRST_ENTRY = f"log/{1:010}.json"
_UNIQUE = "[0-9a-f]{16}"
_GRAPH_FILE = re.compile(
    rf"(log|collected)/\d{{10}}\.json$|loads/{_UNIQUE}-{_UNIQUE}\.json$|(snapshots|results/[^/]+)/{_UNIQUE}/"
    r"|exports/(?P<snapshot>\d+)/(?P<format>[^/]+)/"
)


class NoInput(GraphBuilderError):
    """A path matches no file."""


def locate(spec: Spec, source: Source, path: str) -> Location:
    return Location(resolve(path, resolve(source.folder or ".", spec.origin.folder)))


def list_inputs(spec: Spec, graph: Location | None = None) -> dict[str, list[InputFile]]:
    """The files of each source that has any. A Delta or Iceberg table, or another graph, counts as one file."""
    inputs = {}
    for name, source in spec.used_sources().items():
        if not source.is_listed:
            continue
        try:
            inputs[name] = _list_source(spec, source, graph)
        except GraphBuilderError as error:
            explained = spec.error(("sources", name, "table" if source.catalog else "path"), str(error))
            raise NoInput(str(explained)) if isinstance(error, NoInput) else explained from None
        for pattern in source.encodings:
            if not any(names_file(pattern, file.uri) for file in inputs[name]):
                remedy = suggest(pattern, [Location(file.uri).name for file in inputs[name]])
                raise spec.error(("sources", name, "encodings"), f"none of the source's files is {pattern}. {remedy}")
    return inputs


def _list_source(spec: Spec, source: Source, graph: Location | None) -> list[InputFile]:
    if source.catalog:
        from graphbuilder_ops.sources.tables.iceberg import describe_catalog_table

        return [describe_catalog_table(source.catalog, source.table or "")]
    patterns = [locate(spec, source, path) for path in source.path or []]
    if source.vertices or source.edges:
        from graphbuilder_ops.sources.tables.snapshot import describe_graph

        return [describe_graph(pattern, source, graph) for pattern in patterns]
    found: dict[Location, Location] = {}
    is_own = written_by(graph) if graph else lambda _file: False
    folders = Folders()
    by_pattern = ask_each(patterns, lambda pattern: dict(matches(pattern, source.hidden_starts, folders)))
    for pattern, matched in zip(patterns, by_pattern, strict=True):
        if not (listed := {file: base for file, base in matched.items() if not is_own(file)}):
            raise NoInput(nothing_at(pattern))
        if pattern / FIRST_ENTRY in listed:
            raise GraphBuilderError(
                f"{pattern} is a graph. Name the type to read as the source's `vertices` or `edges`."
            )
        found |= listed
    return ask_each(found, lambda file: describe(file, found[file], folders))


def written_by(graph: Location) -> Callable[[Location], bool]:
    """Tells a graph's own files, which are never input, from the user's in folders of the same names."""
    snapshots = functools.cache(lambda: set(Log(graph).numbers()))

    def is_own(file: Location) -> bool:
        if not file.uri.startswith(f"{graph}/") or not (own := _GRAPH_FILE.match(file.uri, len(graph.uri) + 1)):
            return False
        return not own["format"] or (int(own["snapshot"]) in snapshots() and own["format"] in EXPORT_FORMATS)

    return is_own


def listing_digest(inputs: dict[str, list[InputFile]]) -> str:
    return digest({name: [file.model_dump() for file in files] for name, files in inputs.items()})


def split_at_wildcard(pattern: Location) -> tuple[Location, list[str]]:
    """The folder where a glob starts, and its parts from there. Any other path is left whole."""
    base, parts = pattern, list[str]()
    while _WILDCARD.search(base.uri) and not base.exists():
        base, parts = base.parent, [base.name, *parts]
    return base, parts


def describe(file: Location, base: Location, folders: Folders) -> InputFile:
    """Of what `matches` gives."""
    if file.name == _DELTA_LOG:
        from graphbuilder_ops.sources.tables.delta import describe_table

        return describe_table(file.parent)
    if (file == base / _ICEBERG_LOG and _is_iceberg(base, folders)) or (
        file == base and file.name.endswith(_ICEBERG_VERSION)
    ):
        from graphbuilder_ops.sources.tables.iceberg import describe_iceberg

        return describe_iceberg(file)
    steps = (part.partition("=") for part in file.parent.uri.removeprefix(base.uri).split("/") if file != base)
    columns = {unquote(name): None if text == _HIVE_NULL else unquote(text) for name, equals, text in steps if equals}
    size, version = file_version(file, None if file.is_local else folders.info(file))
    return InputFile(uri=file.uri, bytes=size, version=version, path_columns=columns)


def table_log(folder: Location, folders: Folders) -> Location | None:
    """Where the folder, if it is a Delta or Iceberg table, lists its files."""
    if folders.has(folder / _DELTA_LOG):
        return folder / _DELTA_LOG
    return folder / _ICEBERG_LOG if _is_iceberg(folder, folders) else None


def matches(pattern: Location, hidden_starts: str, folders: Folders) -> Iterator[tuple[Location, Location]]:
    """(file, the folder below which its path holds columns). A Delta or Iceberg table is given as its log."""
    info = folders.info(pattern)
    if info.is_file:
        yield pattern, pattern
        return
    if info.type == fs.FileType.Unknown:
        raise GraphBuilderError(f"{pattern} is not a plain file. Save its content to one first.")
    base, parts = split_at_wildcard(pattern)
    signs = (_DELTA_LOG, _ICEBERG_LOG, _HUDI_LOG)
    ask_each((above / sign for above in (base, *_ancestors(base)) for sign in signs), _if_allowed(folders.has))
    if not parts and (log := table_log(pattern, folders)):
        yield log, pattern
        return
    table_kind = functools.cache(_if_allowed(functools.partial(_table_kind, folders=folders)))
    for file in _walk(base, parts, hidden_starts, folders):
        if kind := table_kind(file.parent) or next(filter(None, map(table_kind, _ancestors(file.parent))), None):
            raise GraphBuilderError(f"{file} belongs to {kind}")
        yield file, base


def _if_allowed(question: Callable[[Location], Answer]) -> Callable[[Location], Answer | None]:
    """A folder above the data may be closed to this user."""

    def asked(place: Location) -> Answer | None:
        with contextlib.suppress(OSError):
            return question(place)
        return None

    return asked


def _ancestors(folder: Location) -> Iterator[Location]:
    while "/" in folder.path.rstrip("/"):
        folder = folder.parent
        yield folder


def _is_iceberg(folder: Location, folders: Folders) -> bool:
    if folders.info(log := folder / _ICEBERG_LOG).type != fs.FileType.Directory:
        return False
    return any(file.name.endswith(_ICEBERG_VERSION) for file, _ in folders.children(log))


def _table_kind(folder: Location, folders: Folders) -> str | None:
    """The data files of these tables include deleted and replaced rows."""
    if log := table_log(folder, folders):
        kind = "a Delta" if log.name == _DELTA_LOG else "an Iceberg"
        return f"{kind} table. Give the table's own folder as the path: {folder}"
    if folders.has(folder / _HUDI_LOG):
        return "a Hudi table, which cannot be read as plain files. Name it as a source's `table`, on Spark."
    return None


def _walk(folder: Location, parts: list[str], hidden_starts: str, folders: Folders) -> Iterator[Location]:
    """Names that start with . or _ are bookkeeping, such as _SUCCESS, unless the pattern asks for them."""
    part, *rest = parts or ["*"]

    def is_wanted(name: str, is_folder: bool) -> bool:
        hidden = name[0] in hidden_starts and part[0] not in "._" and not (is_folder and "=" in name)
        return not hidden and fnmatch.fnmatchcase(name, part)

    if not parts or part == "**":
        folders.list_all_below(folder)
    if part == "**":
        yield from _walk(folder, rest, hidden_starts, folders)
    for link in broken_links(folder):
        could_be_folder = "." not in link.name or "=" in link.name
        if is_wanted(link.name, could_be_folder) and (could_be_folder or part != "**"):
            raise GraphBuilderError(
                f"{link} is a link to {Path(link.path).readlink()}, which is not there. Mend the link, or remove it."
            )
    children = [(child, info.type == fs.FileType.Directory) for child, info in folders.children(folder)]
    wanted = [(child, is_folder) for child, is_folder in children if is_wanted(child.name, is_folder)]
    deeper = parts if part == "**" and rest else [] if part == "**" else rest
    if not folder.is_local:
        is_whole = not deeper or deeper[0] == "**"
        folders.list_each([child for child, is_folder in wanted if is_folder], is_whole)
    for child, is_folder in wanted:
        if is_folder:
            yield from _walk(child, deeper, hidden_starts, folders)
        elif not rest:
            yield child


def broken_links(folder: Location) -> list[Location]:
    """pyarrow leaves them out of a listing, and the data behind one may be on a disk that is not mounted."""
    if not folder.is_local or not Path(folder.path).is_dir():
        return []
    with os.scandir(folder.path) as entries:
        return sorted(folder / entry.name for entry in entries if entry.is_symlink() and not Path(entry).exists())


def nothing_at(pattern: Location) -> str:
    if "{" in pattern.uri:
        return f"no file matches {pattern}. Write a run's date like {{date}}, {{date-1d}} or {{date:%Y/%m/%d}}."
    names = [] if _WILDCARD.search(pattern.parent.uri) else [child.name for child, _ in pattern.parent.children()]
    remedy = suggest(pattern.name, names) if names and not pattern.exists() else "Check the path."
    return f"no file matches {pattern}. {remedy}"
