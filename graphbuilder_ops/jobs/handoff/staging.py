"""Writing an export beside the earlier one, which it replaces only once it is whole. No other file is ever removed."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.exports.attempts import AtomicLocation
from graphbuilder_ops.jobs.handoff.records import RECORD, ExportRecord
from graphbuilder_ops.store.manifest import Record

JOURNAL = "_unfinished"
_INSIDE = re.compile(r"\.export-[0-9a-f]{16}")


class _Journal(Record):
    """While files are moved in one by one, it lists all that may be there: the earlier export's and the new."""

    files: list[str]


@dataclass(frozen=True)
class Staging:
    out: Location
    work: Location
    """Beside `out` if a rename can replace that. Else inside it, as on S3 or in a mount point."""

    @property
    def files(self) -> AtomicLocation:
        return AtomicLocation((self.work / "files").uri, self.work / "attempts")

    def written(self) -> dict[str, int]:
        """Each file's path and size."""
        found = self.files.children(recursive=True)
        return {file.uri.removeprefix(f"{self.files}/"): info.size for file, info in found if info.is_file}

    def publish(self, record: ExportRecord) -> None:
        (self.files / RECORD).write(record.encoded())
        earlier = replaceable_files(self.out)
        if self.work.parent == self.out:
            self._move_in(earlier, record.files)
        else:
            self._swap_in()

    def _swap_in(self) -> None:
        out, old = Path(self.out.path).resolve(), Path((self.work / "old").path)
        if out.exists():
            out.rename(old)
        try:
            Path(self.files.path).rename(out)
        except BaseException:
            if old.exists() and not out.exists():
                old.rename(out)
            raise

    def _move_in(self, earlier: set[str], new: list[str]) -> None:
        """The record leaves first and arrives last, so a folder that has one is whole."""
        (self.files / JOURNAL).write(_Journal(files=sorted({*earlier, *new})).model_dump_json().encode())
        (self.files / JOURNAL).move_to(self.out / JOURNAL)
        old, leaving = self.work / "old", sorted(earlier - {JOURNAL})
        arriving: list[str] = []
        try:
            _move_files(self.out, old, sorted({RECORD} & earlier), leaving)
            _remove_empty_folders(self.out)
            _move_files(self.files, self.out, arriving := new, [RECORD])
        except BaseException:
            in_threads(arriving, lambda name: (self.out / name).delete())
            left = [file.uri.removeprefix(f"{old}/") for file in old.files()]
            _move_files(old, self.out, [name for name in left if name != RECORD], left)
            if JOURNAL not in earlier:
                (self.out / JOURNAL).delete()
            raise
        (self.out / JOURNAL).delete()
        for killed in (child for child, _ in self.out.children() if _INSIDE.fullmatch(child.name)):
            killed.delete()


def _move_files(source: Location, target: Location, first: list[str], then: list[str]) -> None:
    for names in (first, sorted(set(then) - set(first))):
        in_threads(names, lambda name: (source / name).move_to(target / name))


@contextmanager
def staging_for(out: Location) -> Iterator[Staging]:
    replaceable_files(out)
    if out.is_local and _can_be_renamed(real := Path(out.path).resolve()):
        work = Location(str(real.with_name(f".{real.name}-{unique_name()}")))
    else:
        work = out / f".export-{unique_name()}"
    try:
        yield Staging(out, work)
    finally:
        if (out / RECORD).exists() or not (work / "old" / RECORD).exists():  # else it holds the only whole export
            work.delete()


@contextmanager
def in_place(out: Location) -> Iterator[AtomicLocation]:
    """An export's folder, for replacing single files of it."""
    work = out / f".export-{unique_name()}"
    try:
        yield AtomicLocation(out.uri, work)
    finally:
        work.delete()


def replace_record(out: Location, record: ExportRecord) -> None:
    with in_place(out) as folder:
        (folder / RECORD).write(record.encoded())


def _can_be_renamed(folder: Path) -> bool:
    return not folder.exists() or (not _is_mount_point(folder) and os.access(folder.parent, os.W_OK))


def _is_mount_point(folder: Path) -> bool:
    """`ismount` misses a folder that is bound from the same disk, as a container's volume may be."""
    table = Path("/proc/self/mountinfo")
    lines = table.read_bytes().splitlines() if table.exists() else []
    mounted = {re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4]) for line in lines}
    return os.path.ismount(folder) or os.fsencode(folder) in mounted


def replaceable_files(out: Location) -> set[str]:
    """The paths of an earlier export's files in the folder. Fails if it holds any other."""
    if out.info().is_file:
        raise GraphBuilderError(f"{out} is a file, but an export is a folder. Choose another place.")
    ours, others = sorted_files(out)
    if RECORD in others:
        raise GraphBuilderError(
            f"{out} holds an {RECORD} that is damaged or another program's, so an export's files cannot be told from "
            "others. Move them all away, or choose a new or empty folder."
        )
    if others:
        raise GraphBuilderError(
            f"{out} holds other files, such as {min(others)}. Move them away, or choose a new or empty folder."
        )
    return ours


def sorted_files(out: Location) -> tuple[set[str], set[str]]:
    """The paths of the files that an export's record or journal lists, and of those that no export wrote."""
    listed = {JOURNAL, *_journalled(out)}
    if record := ExportRecord.read(out):
        listed |= {RECORD, *record.files}
    found = set()
    for child, info in out.children():
        if info.is_file:
            found.add(child.name)
        elif not _INSIDE.fullmatch(child.name) and child.name != "lost+found":  # which a disk's root has
            found |= {file.uri.removeprefix(f"{out}/") for file in child.files()}
    return found & listed, found - listed


def _journalled(out: Location) -> list[str]:
    try:
        return [RECORD, *_Journal.model_validate_json((out / JOURNAL).read()).files]
    except (FileNotFoundError, ValueError):
        return []


def remove_export(out: Location) -> set[str]:
    """Gives the paths of the files that stay, as no export wrote them."""
    ours, others = sorted_files(out)
    in_threads(sorted(ours - {RECORD, JOURNAL}), lambda name: (out / name).delete())
    for last in (RECORD, JOURNAL):
        (out / last).delete()
    _remove_empty_folders(out)
    return others


def _remove_empty_folders(out: Location) -> None:
    for child, info in out.children():
        if not (info.is_file or child.name == "lost+found" or child.files()):
            child.delete()
