"""An iteration's state after some step, kept in a folder for the same run to resume from."""

import contextlib
import io
import json
import re
import time
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_engine.workspace import Workspace

_OURS = re.compile(r"step-\d{12}\.json|[0-9a-f]{16}-[0-9a-f]{1,8}")
_WORK_PER_SAVE = 10  # seconds of work for each second of saving, unless an interval is given


class Checkpoint(NamedTuple):
    step: int
    arrays: Sequence[Sequence[Stored]]
    """One task saves, and restores, each list."""
    progress: dict[str, Any]
    """Whatever else the iteration needs, as JSON."""


class Checkpoints:
    """`seconds` is the time between saves. By default saving takes about a tenth of the time. A folder that was
    written with another `run`, a text that stands for the data and the settings, is refused. None keeps nothing."""

    def __init__(self, folder: Location | None, seconds: float | None = None, run: str = "") -> None:
        self.folder, self.seconds, self.run = folder, seconds, run
        self._due = time.monotonic() + (seconds or 0)

    def restore(self, space: Workspace) -> Checkpoint | None:
        """The last checkpoint. None if there is none, or if it is damaged."""
        try:
            if not (records := [file for file in self._files() if file.name.endswith(".json")]):
                return None
            record = json.loads(records[-1].read())
            if record.pop("crc", None) not in (None, zlib.crc32(json.dumps(record).encode())):
                raise ValueError(f"{records[-1]} is damaged.")
            if record.get("run") != self.run:
                raise GraphBuilderError(
                    f"{self.folder} holds the checkpoint of another net, other data or other settings. "
                    "Choose another folder, or remove it."
                )
            arrays = space.map(record["files"], partial(_read, records[-1].parent, space.new_scratch()))
            return Checkpoint(int(records[-1].name[5:-5]), arrays, record["progress"])
        except (FileNotFoundError, ValueError, KeyError):  # it is damaged, or a twin has just gone further
            self.clear()
            return None

    def save(self, space: Workspace, checkpoint: Checkpoint, is_last: bool = False) -> None:
        """Save it if one is due. The record is written last, so a checkpoint is whole or absent."""
        if self.folder is None or ((started := time.monotonic()) < self._due and not is_last):
            return
        with contextlib.suppress(FileNotFoundError):  # a twin has finished, and deleted the folder
            older, files = self._files(), space.map(checkpoint.arrays, partial(_write, self.folder))
            fields = {"run": self.run, "progress": checkpoint.progress, "files": files}
            record = json.dumps(fields | {"crc": zlib.crc32(json.dumps(fields).encode())})
            if (self.folder / f"step-{checkpoint.step:012}.json").create_once(record.encode()):
                for file in older:
                    file.delete()
        now = time.monotonic()
        self._due = now + (_WORK_PER_SAVE * (now - started) if self.seconds is None else self.seconds)

    def clear(self) -> None:
        """The folder may be the user's, so only our own files go."""
        for file in self._files():
            file.delete()

    def _files(self) -> list[Location]:
        return [file for file, _ in self.folder.children() if _OURS.fullmatch(file.name)] if self.folder else []


NO_CHECKPOINTS = Checkpoints(None)


def _write(folder: Location, arrays: Sequence[Stored]) -> str:
    file = io.BytesIO()
    for array in arrays:
        np.save(file, array.read())
    name = f"{unique_name()}-{zlib.crc32(file.getvalue()):x}"
    (folder / name).write(file.getvalue(), durable=True)
    return name


def _read(folder: Location, scratch: Scratch, name: str) -> list[Stored]:
    data = (folder / name).read()
    if not name.endswith(f"-{zlib.crc32(data):x}"):
        raise ValueError(f"{folder / name} is damaged.")
    file, arrays = io.BytesIO(data), []
    while file.tell() < len(data):
        arrays.append(scratch.put(np.load(file)))
    return arrays
