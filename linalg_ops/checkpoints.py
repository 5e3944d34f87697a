"""An iterative method's state after some step, kept in a folder for the same run to resume from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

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
        older = self.folder.files()
        files = space.map(states, self._write)
        record = self.folder / _RECORD.format(step)
        if record.create_once(json.dumps(progress | {"files": files}).encode()):
            for file in sorted(older, key=lambda file: not file.name.startswith("step-")):
                file.delete()

    def read(self, name: str) -> list[np.ndarray]:
        arrays = []
        with (self.folder / name).open() as file:
            while file.tell() < file.size():
                arrays.append(np.load(file))
        return arrays

    def _write(self, state: State) -> str:
        name, sink = unique_name(), pa.BufferOutputStream()
        for array in state:
            np.save(sink, array.read())
        (self.folder / name).write(sink.getvalue(), durable=True)
        return name
