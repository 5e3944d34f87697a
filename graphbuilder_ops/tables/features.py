"""Properties as the features of a model, and the split into training and test, for `train` and the GNN exports."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.tables.arrays import holds, numeric_names, values
from graphbuilder_ops.tables.hashing import fingerprints, hash_pairs


def split_sides(keys: pa.Array, type: str, shares: list[float], seed: int) -> np.ndarray:
    """0 for training, 1 for validation, 2 for test and 3 for none.

    A vertex's side follows from its key and the seed, so it holds from one snapshot to the next.
    """
    draws = hash_pairs(*fingerprints(keys, type, 0), ("split", seed)) / 2.0**64
    return np.searchsorted(np.cumsum(shares), draws, "right")


def is_label(labels: pa.Array) -> np.ndarray:
    """NaN and blank text are no labels. A CSV file that quotes every field has no other way to leave one out."""
    if labels.type == pa.string():
        return holds(pc.not_equal(pc.utf8_trim_whitespace(labels), ""))
    return holds(pc.is_finite(labels) if pa.types.is_floating(labels.type) else labels.is_valid())


def feature_names(schema: pa.Schema) -> list[str]:
    numeric = numeric_names(schema)
    return [field.name for field in schema if field.name in numeric or pa.types.is_fixed_size_list(field.type)]


def as_matrix(column: pa.Array, dtype: type = np.float32) -> np.ndarray:
    """Numbers or vectors as rows of floats, with NaN for null."""
    present = values(column.is_valid())
    numbers = column.flatten() if pa.types.is_nested(column.type) else column.drop_null()
    matrix = np.full((len(column), getattr(column.type, "list_size", 1)), np.nan, dtype)
    with np.errstate(over="ignore"):
        matrix[present] = values(numbers.cast(pa.float64(), safe=False)).reshape(-1, matrix.shape[1])
    return matrix
