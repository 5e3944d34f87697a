"""Opening a source's files, which reads their headers. A cluster's tasks do it, and a known file is spared it."""

from functools import partial
from typing import NamedTuple

from graphbuilder_engine.base import in_threads, usable_cores
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import CsvLayout
from graphbuilder_ops.sources.tables.formats import extension_of, open_file
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.runner import Runner

_FILES_IN_A_TASK = 128
_LARGE_FILE_BYTES = 1 << 20  # of Parquet; opening any other file is mostly Python, which threads slow down


class Layouts(NamedTuple):
    """Those that the earlier extraction found in delimited files, and today's, by the source and the file's version."""

    earlier: dict[str, CsvLayout]
    found: dict[str, CsvLayout]


def open_files(
    runner: Runner, name: str, files: list[InputFile], source: Source, wanted: set[str], layouts: Layouts
) -> list[Input]:
    """`wanted` are the columns that the spec names."""
    reader = digest([name, sorted(wanted)])
    keys = [f"{reader} {file.uri} {file.bytes} {file.version}" for file in files]
    new = [file for file, key in zip(files, keys, strict=True) if key not in layouts.earlier]
    if runner.engine.shares_memory or len(new) <= _FILES_IN_A_TASK:
        opened = iter(_open_each(source, wanted, new))
    else:
        shares = [new[start : start + _FILES_IN_A_TASK] for start in range(0, len(new), _FILES_IN_A_TASK)]
        opened = (input for own in runner.map(shares, partial(_open_each, source, wanted)) for input in own)
    inputs = [
        _laid_out(file, source, layouts.earlier[key]) if key in layouts.earlier else next(opened)
        for file, key in zip(files, keys, strict=True)
    ]
    for key, input in zip(keys, inputs, strict=True):
        # Part of a character has no spelling in JSON.
        if type(input) is CsvInput and not input.declared and input.layout.dialect.delimiter_rest.isascii():
            layouts.found[key] = input.layout
    return inputs


def _open_each(source: Source, wanted: set[str], files: list[InputFile]) -> list[Input]:
    opener = partial(open_file, source=source, wanted=wanted)
    if any(file.uri.startswith("s3:") for file in files):
        return in_threads(files, opener, 32)
    is_large = all(file.bytes > _LARGE_FILE_BYTES and extension_of(file.uri)[0] == "parquet" for file in files[:-1])
    return in_threads(files, opener, usable_cores()) if is_large and files[1:] else list(map(opener, files))


def _laid_out(file: InputFile, source: Source, layout: CsvLayout) -> Input:
    (input := CsvInput(file, extension_of(file.uri)[1], source.for_file(file.uri))).use(layout)
    return input
