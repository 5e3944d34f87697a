"""How many components there are, and how large the largest are."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_LARGEST = 5
Sizes = tuple[int, list[int]]


def condensed(sizes: np.ndarray) -> Sizes:
    """What a task reports of the components that it has counted whole."""
    return len(sizes), np.sort(sizes)[-_LARGEST:].astype(np.int64).tolist()


def summarised(parts: Iterable[Sizes]) -> dict[str, Any]:
    counts, sizes = zip(*parts, (0, []), strict=True)
    return {"components": sum(counts), "largest": sorted((it for own in sizes for it in own), reverse=True)[:_LARGEST]}
