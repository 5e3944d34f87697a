"""A model as one NumPy .npz file, which holds only arrays and so runs no code when it is loaded."""

import io
import os
import zipfile
from typing import Any

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve

Path = str | os.PathLike[str]


def save_arrays(path: Path, kind: str, arrays: dict[str, Any]) -> None:
    np.savez(data := io.BytesIO(), kind=kind, **arrays)
    Location(resolve(path)).write(data.getvalue(), durable=True)


def load_arrays(path: Path, kind: str) -> dict[str, np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(Location(resolve(path)).read()), allow_pickle=False) as file:
            arrays = dict(file)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise GraphBuilderError(f"{path} cannot be read as a saved {kind}: {error}") from None
    if str(arrays.pop("kind", "")) != kind:
        raise GraphBuilderError(f"{path} holds no {kind}. Give a file that {kind}.save wrote.")
    return arrays
