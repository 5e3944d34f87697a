"""Stage 2: new weights from the edges that share a source or a target. The raw weight stays as `count`."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.model import COUNTING_FUNCTIONS, FUNCTIONS, Spec
from graphbuilder_ops.spec.user_code import UserFunction
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.transform.duplicates import EdgeRules, edge_rules, merge_edges, name_vertices
from graphbuilder_ops.stages.transform.resolve import resolve
from graphbuilder_ops.tables.arrays import run_starts, values, weights, with_column
from graphbuilder_ops.tables.blocks import ROW, Block, total_rows
from graphbuilder_ops.tables.joins import Lookup, Match, aggregate, edge_buckets, join
from graphbuilder_ops.tables.merging import COUNTED
from graphbuilder_ops.tables.runner import Context, Outcome, Output

Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]


def user_functions(spec: Spec) -> dict[str, UserFunction]:
    functions = {}
    for index, step in enumerate(spec.tabulate):
        if step.function not in FUNCTIONS:
            try:
                functions[step.function] = UserFunction.find(step.function, spec.origin.folder)
            except GraphBuilderError as error:
                raise spec.error(("tabulate", index, "function"), str(error)) from None
    return functions


def tabulate(context: Context, draft: Draft) -> Draft:
    functions = user_functions(context.spec)
    if context.spec.tabulate:  # weights are those of the resolved vertices' edges
        resolve(context, draft)
    for index, step in enumerate(context.spec.tabulate):
        for name in step.edges or []:
            if name not in draft.edge_types and name not in context.spec.edges:
                message = f"the data has no edge type {name!r}. {suggest(name, draft.edge_types)}"
                raise context.spec.error(("tabulate", index, "edges"), message)
        group, other = ("src", "dst") if step.group_by == "source" else ("dst", "src")
        for type, entry in draft.edge_entries.items():
            if step.edges and not {type, entry} & set(step.edges):
                continue
            try:
                blocks = _tabulated(context, draft, type, functions.get(step.function, step.function), group, other)
            except _NotFinite as failure:
                src, dst = name_vertices(draft, *failure.args)
                raise context.spec.error(
                    ("tabulate", index, "function"),
                    f"{step.function} gives no finite weight for the {type} edge {src} -> {dst}. "
                    "A total is zero or too big; filter such rows out with `where`.",
                ) from None
            draft.edges = [block for block in draft.edges if block.type != type] + blocks
    return draft


def _tabulated(
    context: Context, draft: Draft, type: str, function: str | UserFunction, group: str, other: str
) -> list[Block]:
    kind = draft.edge_types[type]
    rules = edge_rules(context, draft, type, "sum") if function in COUNTING_FUNCTIONS else EdgeRules(None)
    blocks = [block for block in draft.edges if block.type == type]
    if isinstance(function, UserFunction):
        buckets = edge_buckets(context, blocks)
        emit, reduce = partial(_to_groups, group, buckets), partial(_call, context.scratch, function, group, other)
        blocks = context.collect(context.shuffle(blocks, emit, reduce, buckets).reduced)
    elif function in ("add", "div"):  # exact sums need no order
        blocks = _apply_builtin(context, context.rewrite(blocks, _keep_count), function, group, other)
    else:
        blocks = merge_edges(context, draft, blocks, {type: rules}, after=_keep_count)
        blocks = _apply_builtin(context, blocks, function, group, other)
    kind.weighted = True
    if "count" not in kind.properties.names:
        kind.properties = kind.properties.append(pa.field("count", pa.float64(), metadata=COUNTED))
    return blocks


def _apply_builtin(context: Context, blocks: list[Block], function: str, group: str, other: str) -> list[Block]:
    shards = edge_buckets(context, blocks)

    def reweigh(blocks: list[Block], column: str, totals: list[Block], formula: Formula) -> list[Block]:
        return join(context, blocks, Lookup.of_blocks(totals, shards), [column], partial(_reweigh, formula))

    if function == "wc":
        return blocks
    fold = np.multiply if function == "mul" else np.add
    totals = aggregate(context, blocks, lambda edges: (values(edges[group]), weights(edges)), fold, shards)
    if function in ("add", "mul"):
        return reweigh(blocks, group, totals, lambda _, total: total)
    blocks, documents = reweigh(blocks, group, totals, np.divide), total_rows(totals)
    if function != "tfidf":
        return blocks
    frequencies = aggregate(context, blocks, lambda edges: (values(edges[other]), np.ones(len(edges))), np.add, shards)
    return reweigh(blocks, other, frequencies, lambda weight, df: weight * np.log10(documents / df))


class _NotFinite(Exception):
    """Carries an edge's fingerprints to the driver, which can name them."""


def _keep_count(edges: pa.Table, *_: object) -> pa.Table:
    edges = with_column(edges, "weight", weights(edges))
    return edges if "count" in edges.column_names else with_column(edges, "count", edges["weight"])


def _with_weights(edges: pa.Table, new: np.ndarray) -> pa.Table:
    if not (finite := np.isfinite(new)).all():
        row = int(finite.argmin())
        raise _NotFinite(edges["src"][row].as_py(), edges["dst"][row].as_py())
    return with_column(edges, "weight", new)


def _reweigh(formula: Formula, edges: pa.Table, _type: str, match: Match, _output: Output) -> pa.Table:
    with np.errstate(all="ignore"):
        return _with_weights(edges, formula(weights(edges), values(match.take("total"))))


def _to_groups(group: str, buckets: int, block: Block) -> Generator[Piece, None, None]:
    edges = block.read()
    yield from scatter(edges, range_of(values(edges[group]), buckets), block.type)


def _call(scratch: Scratch, function: UserFunction, group: str, other: str, _: int, pieces: Iterator[Piece]) -> Outcome:
    """Give the function whole groups: a table of `group` (0, 0, 1, ...), `weight` and the properties."""
    output, [(type, edges)] = Output(scratch), gather(pieces).items()
    order = [name for name in (group, other, ROW) if name in edges.column_names]
    edges = _keep_count(edges.sort_by([(name, "ascending") for name in order]))
    starts = run_starts(values(edges[group]))
    groups = np.arange(len(starts)).repeat(np.diff(starts, append=len(edges)))
    returned = function(with_column(edges.drop_columns(order), "group", groups))
    try:
        new = np.asarray(returned, np.float64)
    except (TypeError, ValueError):
        new = np.empty(0)
    if new.shape != (len(edges),):
        raise GraphBuilderError(
            f"{function.name} must return one number for each of the {len(edges)} rows it is given."
        )
    output.add(type, _with_weights(edges, new))
    return output.finish()
