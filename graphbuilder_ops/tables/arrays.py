"""Small steps between Arrow and NumPy that all stages use."""

import numpy as np
import pyarrow as pa


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def values(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A column without nulls, as NumPy; no copy where none is needed."""
    return whole(column).to_numpy(zero_copy_only=False)


def holds(condition: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Where a condition is true, and not false or null."""
    return values(condition.fill_null(False) if condition.null_count else condition)


def with_column(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray | np.ndarray) -> pa.Table:
    array = pa.array(column) if isinstance(column, np.ndarray) else column
    index = table.schema.get_field_index(name)
    return table.set_column(index, name, array) if index >= 0 else table.append_column(name, array)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Exactly the schema's columns; null where the table has none."""
    present = set(table.column_names)
    columns = [table[field.name] if field.name in present else pa.nulls(len(table), field.type) for field in schema]
    return pa.table(columns, schema=schema)


def weights(edges: pa.Table) -> np.ndarray:
    return values(edges["weight"]) if "weight" in edges.column_names else np.ones(len(edges))


def run_starts(sorted_values: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    changes = np.ones(len(sorted_values), bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def counting_up(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each run of these sizes."""
    starts = (np.cumsum(sizes, dtype=np.int64) - sizes).repeat(sizes)
    return np.arange(len(starts)) - starts


def grouped_order(groups: np.ndarray) -> np.ndarray:
    """The stable order of group numbers below 2^31."""
    return np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups))) & 0xFFFFFFFF


def sort_order(keys: np.ndarray, ties: np.ndarray | None = None) -> np.ndarray:
    """The stable order of uint64 `keys`, and then of `ties`.

    Sorting values is several times faster than argsort, so this sorts the keys' top bits above the row number.
    """
    if len(keys) < 2:
        return np.arange(len(keys))
    row_bits = np.uint64((len(keys) - 1).bit_length())
    packed = keys >> np.uint64(lost := max(0, int(keys.max()).bit_length() + int(row_bits) - 64))
    packed <<= row_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = (packed & np.uint64((1 << int(row_bits)) - 1)).view(np.int64)
    if not lost and (ties is None or (ties[1:] >= ties[:-1]).all()):
        return order
    packed >>= row_bits
    tied = np.zeros(len(keys), bool)
    tied[1:] = packed[1:] == packed[:-1]
    tied[:-1] |= tied[1:]
    rows = order[tied]
    order[tied] = rows[np.lexsort((keys[rows],) if ties is None else (ties[rows], keys[rows]))]
    return order


def sorted_edges(edges: pa.Table, ties: str) -> pa.Table:
    """In the order of the ids in src and dst, and then of the column `ties` if there is one."""
    if edges.num_columns == 2:
        return pa.table(_halves(_sorted_pairs(edges)))
    src, dst = values(edges["src"]), values(edges["dst"])
    keys = (src - src.min()).astype(np.uint64)
    keys <<= np.uint64(int(dst.max()).bit_length())
    keys |= dst.view(np.uint32)
    return edges.take(sort_order(keys, values(edges[ties]) if ties in edges.column_names else None))


def merged_edges(runs: list[pa.Table]) -> pa.Table:
    """Sorted runs of edges as one, with the first's columns. Of parallel edges, an earlier run's come first."""
    if len(runs) == 1:
        return runs[0]
    edges = pa.concat_tables(conform(run, runs[0].schema) for run in runs)
    pairs = edge_pairs(edges)  # NumPy's stable sort finds the runs, and only merges them
    if edges.num_columns > 2:
        return edges.take(pairs.argsort(kind="stable"))
    pairs.sort(kind="stable")
    return pa.table(_halves(pairs))


def counted_edges(edges: pa.Table) -> pa.Table:
    """Each distinct pair of ids, in order, with its count as `weight`."""
    pairs = _sorted_pairs(edges)
    starts = run_starts(pairs)
    counts = np.empty(len(starts))
    np.subtract(starts[1:], starts[:-1], out=counts[:-1])
    counts[-1] = len(pairs) - starts[-1]
    return pa.table(_halves(pairs.take(starts)) | {"weight": counts})


def _sorted_pairs(edges: pa.Table) -> np.ndarray:
    (pairs := edge_pairs(edges)).sort()
    return pairs


def edge_pairs(edges: pa.Table) -> np.ndarray:
    """A word for each edge, with src in its top half."""
    halves = np.empty((len(edges), 2), np.int32)
    halves[:, 1], halves[:, 0] = values(edges["src"]), values(edges["dst"])
    return halves.view(np.int64).ravel()


def _halves(pairs: np.ndarray) -> dict[str, np.ndarray]:
    return {"src": pairs.view(np.int32)[1::2].copy(), "dst": pairs.view(np.int32)[::2].copy()}


def numeric_names(properties: pa.Schema) -> list[str]:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return [field.name for field in properties if any(test(field.type) for test in tests)]
