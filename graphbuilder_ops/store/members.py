"""The property in which a vertex that `transform.resolve` made lists its members' keys."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MARK = {b"merge": b"members"}


def members_field(name: str) -> pa.Field:
    return pa.field(name, pa.list_(pa.string()), metadata=_MARK)


def members_column(properties: pa.Schema) -> str | None:
    """Its name, if the type is resolved. A user's own property may be called `members` too."""
    return next((field.name for field in properties if field.metadata == _MARK), None)


def member_keys(vertices: pa.Table, members: str | None) -> tuple[pa.Array, np.ndarray]:
    """Every key that the vertices stand for, and how many of them each vertex has."""
    if members is None:
        return vertices["key"].combine_chunks(), np.ones(len(vertices), np.int32)
    lists = vertices[members].combine_chunks()
    return lists.flatten(), pc.list_value_length(lists).to_numpy()


def has_key(vertices: pa.Table, members: str | None, wanted: list[str]) -> np.ndarray:
    """Which of the vertices have one of these keys, as their own or as a member's."""
    keys, sizes = member_keys(vertices, members)
    found = pc.is_in(keys, pa.array(wanted, pa.string())).to_numpy(zero_copy_only=False)
    return np.bincount(np.arange(len(sizes)).repeat(sizes)[found], minlength=len(sizes)) > 0


def under_member_keys(vertices: pa.Table, members: str) -> pa.Table:
    """Each vertex once for each of its members, with that member's key as `key`."""
    keys, sizes = member_keys(vertices, members)
    rows = vertices.take(np.arange(len(sizes)).repeat(sizes))
    return rows.set_column(rows.schema.get_field_index("key"), "key", keys)
