"""Finished stages, kept in the graph's `_work` folder for a retry or a rerun."""

import re
import time
from collections.abc import Callable

from pydantic import ValidationError

from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.jobs.run import WORK, Run
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.stages.draft import Draft

_ABANDONED_SECONDS = 7 * 24 * 3600
_DONE = "done.json"


def stage_folder(run: Run, stage: str) -> Location:
    return run.root / WORK / f"{stage}-{run.key(stage)}"


def finished(run: Run, stage: str) -> Draft | None:
    """The stage's output, if an attempt finished it and all its files are still there."""
    record = stage_folder(run, stage) / _DONE
    try:
        draft = Draft.model_validate_json(record.read())
    except (FileNotFoundError, ValidationError):  # a twin may replace the record while S3 serves it
        return None
    needed = draft.files()
    if needed <= {file for folder in {file.parent for file in needed} for file in folder.files()}:
        return draft
    record.delete()
    return None


def attempt(run: Run, stage: str, work: Callable[[Location], Draft]) -> Draft:
    """Do the work in a folder of its own, and record it once it is whole."""
    folder = stage_folder(run, stage) / unique_name()
    try:
        draft = work(folder)
        for spent in set(folder.files()) - draft.files():
            spent.delete()
    except BaseException:
        folder.delete()
        raise
    (folder.parent / _DONE).create_once(draft.model_dump_json().encode())
    return draft


def tidy(run: Run, superseded: str | None) -> None:
    """After a commit only this run's extraction is worth its space. `superseded` is the key of the one before."""
    spent = {stage_folder(run, stage).name for stage in STAGES[1:]} | {f"extract-{superseded}"}
    kept = {stage_folder(run, "extract").name}
    if any(not source.is_versioned for source in run.spec.used_sources().values()):  # no other run could use it
        spent, kept = spent | kept, set()
    for folder, _ in (run.root / WORK).children():
        ours = re.fullmatch(rf"(run|linalg|{'|'.join(STAGES)})-[0-9a-f]{{16,24}}", folder.name)
        if ours and folder.name not in kept and (folder.name in spent or _is_abandoned(folder)):
            (folder / _DONE).delete()
            folder.delete()


def _is_abandoned(folder: Location) -> bool:
    try:
        times = [info.mtime.timestamp() for _, info in folder.children(recursive=True) if info.mtime]
    except FileNotFoundError:  # another run is tidying it
        return False
    return bool(times) and max(times) < time.time() - _ABANDONED_SECONDS
