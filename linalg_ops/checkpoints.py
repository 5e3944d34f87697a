"""An iterative method's state after some step, kept in a folder for the same run to resume from."""

import contextlib
import io
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuilder_engine.storage import Location, unique_name
from linalg_ops.scratch import Stored
from linalg_ops.workspace import Workspace

State = Sequence[Stored]
"""The arrays that one task saves."""

_RECORD = "step-{:012}.json"


@dataclass(frozen=True)
class Checkpoints:
    folder: Location

    def latest(self) -> dict[str, Any] | None:
        """What `save` was given, and `files`."""
        try:
            records = [file for file, _ in self.folder.children() if file.name.startswith("step-")]
            return json.loads(records[-1].read()) if records else None
        except (FileNotFoundError, ValueError):  # a twin has just gone further, or finished
            return None

    def save(self, space: Workspace, states: Sequence[State], step: int, progress: dict[str, Any]) -> None:
        """The record is written last, so a checkpoint is whole or absent."""
        with contextlib.suppress(FileNotFoundError):  # a twin has finished, and deleted the folder
            older, record = self.folder.files(), self.folder / _RECORD.format(step)
            if record.create_once(json.dumps(progress | {"files": space.map(states, self._write)}).encode()):
                for file in older:
                    file.delete()

    def read(self, name: str) -> list[np.ndarray]:
        data = (self.folder / name).read()
        if not name.endswith(f"-{zlib.crc32(data):x}"):
            raise ValueError(f"{self.folder / name} is damaged.")
        file, arrays = io.BytesIO(data), []
        while file.tell() < len(data):
            arrays.append(np.load(file))
        return arrays

    def _write(self, state: State) -> str:
        file = io.BytesIO()
        for array in state:
            np.save(file, array.read())
        name = f"{unique_name()}-{zlib.crc32(file.getvalue()):x}"
        (self.folder / name).write(file.getvalue(), durable=True)
        return name
