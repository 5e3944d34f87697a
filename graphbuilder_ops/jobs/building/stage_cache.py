"""Finished stages, kept in the graph's `_work` folder for a retry, a rerun or the next incremental build."""

import contextlib
import math
import operator
import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from pydantic import ValidationError

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import Location, delete_files, unique_name
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.stages.draft import Draft, ExtractionCache, Lineage
from graphbuilder_ops.store.entries import is_sealed, sealed
from graphbuilder_ops.store.leases import WORK
from graphbuilder_ops.store.manifest import Record

_ABANDONED_SECONDS = 7 * 24 * 3600
_DONE, _PUBLISHED = "done.json", "published"
_OURS = re.compile(rf"(run|scratch|linalg|checkpoint|{'|'.join(STAGES)})-[0-9a-f]{{16,24}}")


class _Files(Record):
    """Of a draft, all that tidying needs."""

    uris: list[str]


Recorded = TypeVar("Recorded", Draft, _Files)


def stage_folder(run: Run, stage: str) -> Location:
    return run.root / WORK / f"{stage}-{run.key(stage)}"


def finished(run: Run, stage: str) -> Draft | None:
    """The stage's output, if an attempt finished it and all its files are still there."""
    return _whole(stage_folder(run, stage))


def last_finished(run: Run, stages: Sequence[str]) -> tuple[int, Draft | None]:
    """How many of the stages need not run, and the output of the last of those."""
    recorded = in_threads([stage_folder(run, stage) / _DONE for stage in stages], Location.exists)
    for count in range(len(stages), 0, -1):
        if recorded[count - 1] and (draft := finished(run, stages[count - 1])):
            return count, draft
    return 0, None


def latest_cache(run: Run) -> ExtractionCache | None:
    """That of the last extraction with these settings, whether or not its build was published."""
    caches = (draft.cache for folder in _extractions(run.root) if (draft := _whole(folder)))
    return next((cache for cache in caches if cache and cache.settings == run.extraction_settings), None)


def lineage(root: Location, extraction: str) -> Lineage | None:
    """That of the snapshot which this extraction gave, while its vertices are still there."""
    for folder in _extraction_folders(root):
        with contextlib.suppress(FileNotFoundError, ValidationError):
            if is_sealed(data := (folder / _PUBLISHED).read()):
                found = Lineage.model_validate_json(data)
                files = {file for block in found.vertices for file in block.files()}
                if found.extraction == extraction and _are_there(files):
                    return found
    return None


def attempt(run: Run, stage: str, work: Callable[[Location], Draft]) -> Draft:
    """Do the work in a folder of its own, and record it once it is whole."""
    folder = stage_folder(run, stage) / unique_name()
    try:
        draft = work(folder)
        delete_files(set(folder.files()) - draft.files())
    except BaseException:
        folder.delete()
        raise
    (folder.parent / _DONE).create_once(sealed(draft, indent=None))
    return draft


def tidy(run: Run, made_from: Lineage | None = None) -> None:
    """After a commit only this run's extraction is worth its space, and those of runs that are still to commit."""
    in_threads([partial(remove_stages, run, STAGES[1:]), partial(_keep_extraction, run, made_from)], operator.call)
    for folder in abandoned(run.root, time.time() - _ABANDONED_SECONDS):
        remove(folder)


def remove_stages(run: Run, stages: Sequence[str]) -> None:
    in_threads([stage_folder(run, stage) for stage in stages], remove)


def _keep_extraction(run: Run, made_from: Lineage | None) -> None:
    if ((own := stage_folder(run, "extract")) / _DONE).exists():
        spent = {folder for folder in _extraction_folders(run.root) if folder != own and (folder / _PUBLISHED).exists()}
        if any(source.is_versioned for source in run.spec.used_sources().values()):
            with contextlib.suppress(FileNotFoundError):  # a twin is tidying too
                if made_from or not (own / _PUBLISHED).exists():
                    (own / _PUBLISHED).write(sealed(made_from, indent=None) if made_from else b"")
        else:  # no other run could use it
            spent.add(own)
        _release(run.root, spent)


def abandoned(root: Location, before: float) -> list[Location]:
    """Our folders that were last written before this epoch time, but for those that the next build would reuse."""
    old = [
        child for child, _ in (root / WORK).children() if _OURS.fullmatch(child.name) and _last_write(child) < before
    ]
    if not any(folder.name.startswith("extract-") for folder in old):
        return old
    live = [folder for rank, folder in enumerate(_extractions(root)) if not rank or folder not in old]
    used = {*live, *(file.parent.parent for file in _files_of(live))}
    return [folder for folder in old if folder not in used]


def remove(folder: Location) -> None:
    delete_files([folder / _DONE])
    folder.delete()


def _release(root: Location, spent: set[Location]) -> None:
    """An extraction shares its files with those that came after it, so only the others go."""
    files = set[Location]()
    for folder in spent:
        with contextlib.suppress(FileNotFoundError):
            files.update(_files_of([folder]) or folder.files())
        (folder / _DONE).delete()
        (folder / _PUBLISHED).delete()
    kept = _files_of(_extractions(root)) if files else set()
    delete_files(files - kept)
    for folder in {*spent, *(file.parent.parent for file in files)}:
        with contextlib.suppress(FileNotFoundError):
            if folder.parent == root / WORK and not folder.files():
                folder.delete()


def _extraction_folders(root: Location) -> list[Location]:
    return [child for child, _ in (root / WORK).children() if child.name.startswith("extract-")]


def _extractions(root: Location) -> list[Location]:
    """The finished ones, from the newest."""
    folders = _extraction_folders(root)
    times = {folder: info.mtime_ns for folder in folders if (info := (folder / _DONE).info()).is_file}
    return sorted(times, key=times.__getitem__, reverse=True)


def is_cached(root: Location, file: str) -> bool:
    return file.startswith(f"{root / WORK}/")


def _recorded(folder: Location, model: type[Recorded]) -> Recorded | None:
    """None also if the record is damaged, or came with a copy of the graph and so names the original's files."""
    with contextlib.suppress(FileNotFoundError, ValidationError):  # a twin may replace the record while S3 serves it
        if is_sealed(data := (folder / _DONE).read()):
            found, root = model.model_validate_json(data), folder.parent.parent
            return found if all(is_cached(root, uri) for uri in found.uris) else None
    return None


def _files_of(folders: Iterable[Location]) -> set[Location]:
    return {Location(uri) for folder in folders if (found := _recorded(folder, _Files)) for uri in found.uris}


def _whole(folder: Location) -> Draft | None:
    if not (folder / _DONE).exists():
        return None
    if (draft := _recorded(folder, Draft)) and _are_there(draft.files()):
        return draft
    (folder / _DONE).delete()
    return None


def _are_there(files: set[Location]) -> bool:
    return files <= {file for attempt in {file.parent for file in files} for file in attempt.files()}


def _last_write(folder: Location) -> float:
    try:
        times = [info.mtime.timestamp() for _, info in folder.children(recursive=True) if info.mtime]
    except FileNotFoundError:  # another run is tidying it
        times = []
    return max(times, default=math.inf)
