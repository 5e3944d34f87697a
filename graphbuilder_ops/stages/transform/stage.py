"""Stage 3: resolving, dangling edges, self loops, direction, duplicates, projections, subgraphs and assertions."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.mappings import Policies
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.stages.compress.stage import give_ids
from graphbuilder_ops.stages.draft import CREATED, DECLARED, Draft
from graphbuilder_ops.stages.transform import reroute
from graphbuilder_ops.stages.transform.assertions import violations
from graphbuilder_ops.stages.transform.duplicates import edge_rules, merge_edges
from graphbuilder_ops.stages.transform.project import project
from graphbuilder_ops.stages.transform.resolve import resolve
from graphbuilder_ops.tables.arrays import conform, holds, values, weights, whole, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, Block
from graphbuilder_ops.tables.joins import Lookup, count_ends
from graphbuilder_ops.tables.runner import Context, Outcome, Output
from graphbuilder_ops.tables.sql import Expression, ExpressionError

_SUBGRAPH = ("transform", "subgraph")
_OUTSIDE = "vertex outside the subgraph"
Condition = Callable[[pa.Table], np.ndarray]


def transform(context: Context, draft: Draft) -> Draft:
    if not context.spec.tabulate:  # which has resolved already, since its weights depend on that
        resolve(context, draft)
    projections = context.spec.transform.project
    # A projection may pass through types that the subgraph leaves out, so those go only after it.
    _choose_edge_types(context, draft, {type for settings in projections.values() for type in settings.edges})
    _settle_vertices(context, draft, choose_types=not projections)
    conditions = _edge_conditions(context, draft)
    _clean_edges(context, draft, conditions)
    if projections:
        for name, settings in projections.items():
            edges = project(context, draft, name, settings)
            draft.edges += context.rewrite(edges, partial(_filter, conditions)) if name in conditions else edges
        _choose_edge_types(context, draft, set())
        _remove_vertices(context, draft, {}, set(), choose_types=True)
    _limit_degrees(context, draft)
    context.report.notes.violations = violations(context, draft)
    draft.declared = []
    return draft


def _named(context: Context, setting: str, types: list[str]) -> list[str]:
    names = list(getattr(context.spec.transform.subgraph, setting) or [])
    for name in names:
        if name not in types:
            raise context.spec.error((*_SUBGRAPH, setting), f"the data has no type {name!r}. {suggest(name, types)}")
    return names


def _choose_edge_types(context: Context, draft: Draft, needed: set[str]) -> None:
    if named := _named(context, "edge_types", [*draft.edge_types, *context.spec.transform.project]):
        kept = {*named, *needed}
        left_out = sum(block.rows for block in draft.edges if block.type not in kept)
        context.report.dropped["edge outside the subgraph"] += left_out
        draft.edges = [block for block in draft.edges if block.type in kept]
        draft.edge_types = {name: kind for name, kind in draft.edge_types.items() if name in kept}


def _conditions(context: Context, setting: str, schemas: dict[str, pa.Schema]) -> dict[str, Condition]:
    conditions: dict[str, Condition] = {}
    for type in _named(context, setting, list(schemas)):
        path = (*_SUBGRAPH, setting, type)
        try:
            expression = Expression.parse(getattr(context.spec.transform.subgraph, setting)[type])
            expression.require_condition(schemas[type])
        except ExpressionError as error:
            raise context.spec.error(path, str(error)) from None
        conditions[type] = partial(_meets, expression, schemas[type], context.spec.origin.point_at(path))
    return conditions


def _meets(expression: Expression, schema: pa.Schema, place: str, table: pa.Table) -> np.ndarray:
    result, failed, reason = expression.evaluate(conform(table, schema))
    if failed is not None:
        raise GraphBuilderError(f"{place}: {reason}. Give the property a type, or use TRY_CAST.")
    return holds(result)


def _settle_vertices(context: Context, draft: Draft, choose_types: bool) -> None:
    """Remove the vertices that may not be created or that the subgraph leaves out, and then their edges."""
    schemas = {name: kind.properties.append(pa.field("key", pa.string())) for name, kind in draft.vertex_types.items()}
    guarded = any(context.spec.policies(entry).dangling in ("drop", "fail") for entry in context.spec.edges)
    with_strays = {name for name, count in draft.undeclared.items() if count and guarded}
    _remove_vertices(context, draft, _conditions(context, "vertices", schemas), with_strays, choose_types)


def _remove_vertices(
    context: Context, draft: Draft, conditions: dict[str, Condition], with_strays: set[str], choose_types: bool
) -> None:
    types = list(draft.vertex_types)
    kept = (choose_types and _named(context, "vertex_types", types)) or types
    conditions |= {name: lambda table: np.zeros(len(table), bool) for name in types if name not in kept}
    _sift(context, draft, {*conditions, *with_strays}, partial(_settle, conditions, with_strays))
    draft.vertex_types = {name: kind for name, kind in draft.vertex_types.items() if name in kept}


Sieve = Callable[[pa.Table, Block, Output], tuple[pa.Table, list[pa.Table]]]


def _sift(context: Context, draft: Draft, types: set[str], sieve: Sieve) -> None:
    """Pass the types' vertices through `sieve`, which gives those that stay and the fates of the others."""
    results = context.map(
        [block for block in draft.vertices if block.type in types], partial(_sift_block, context.scratch, sieve)
    )
    sifted = context.collect(outcome for outcome, _ in results)
    draft.vertices = [block for block in draft.vertices if block.type not in types] + [
        block for block in sifted if block.rows
    ]
    draft.edges = reroute.reroute(context, draft, [changes for _, changes in results])


def _sift_block(scratch: Scratch, sieve: Sieve, block: Block) -> tuple[Outcome, Block]:
    output = Output(scratch)
    vertices, changes = sieve(block.read(), block, output)
    output.outcome.blocks.append(Block.store(scratch, vertices, block.type, block.shard))
    return output.outcome, Block.store(scratch, pa.concat_tables(changes), "", block.shard)


def _settle(
    conditions: dict[str, Condition], with_strays: set[str], vertices: pa.Table, block: Block, output: Output
) -> tuple[pa.Table, list[pa.Table]]:
    prints, flags = values(vertices[FINGERPRINT]), values(vertices[FLAGS])
    stray = (flags & DECLARED == 0) & (block.type in with_strays)
    exists = ~stray | (flags & CREATED > 0)
    wanted = conditions[block.type](vertices) if block.type in conditions else np.ones(len(vertices), bool)
    removed = exists & ~wanted
    dangling = stray & ~removed
    labels = reroute.labelled(block.type, whole(vertices["key"]).filter(dangling))
    changes = [
        reroute.fates(prints[dangling], reroute.UNDECLARED, labels),
        reroute.fates(prints[removed], reroute.REMOVED),
    ]
    output.outcome.dropped["undeclared vertex"] += int(np.count_nonzero(~exists))
    return output.keep(vertices.filter(exists), wanted[exists], _OUTSIDE), changes


def _edge_conditions(context: Context, draft: Draft) -> dict[str, Condition]:
    weight = pa.field("weight", pa.float64())
    schemas = {type: pa.schema([weight]) for type in context.spec.transform.project}
    for type, kind in draft.edge_types.items():
        schemas[type] = pa.schema([weight, *[("key", pa.string())] * kind.keyed, *kind.properties])
    return _conditions(context, "edges", schemas)


def _clean_edges(context: Context, draft: Draft, conditions: dict[str, Condition]) -> None:
    policies = {type: context.spec.policies(draft.edge_entries[type]) for type in draft.edge_types}
    for type, kind in draft.edge_types.items():
        kind.directed = policies[type].direction != "undirected"
    before, after = partial(_tidy, policies), partial(_filter, conditions)
    rules = {
        type: edge_rules(context, draft, type)
        for type, kind in draft.edge_types.items()
        if kind.keyed or policies[type].duplicates == "merge"
    }
    plain = {type for type in policies.keys() - rules if policies[type].self_loops == "drop" or type in conditions}
    if (rules or plain) and not any(rule.keyed for rule in rules.values()) and not _needs_fingerprints(context.spec):
        give_ids(context, draft)  # edges are then half the size
    merged = merge_edges(context, draft, [block for block in draft.edges if block.type in rules], rules, before, after)
    rewritten = context.rewrite(
        [block for block in draft.edges if block.type in plain],
        lambda edges, type, output: after(before(edges, type, output), type, output),
    )
    draft.edges = [block for block in draft.edges if block.type not in {*rules, *plain}] + merged + rewritten


def _needs_fingerprints(spec: Spec) -> bool:
    """Whether any step after the cleaning of edges meets them with their vertices."""
    subgraph, gates = spec.transform.subgraph, spec.gates
    limited = subgraph.min_degree or subgraph.max_degree is not None
    return bool(limited or spec.transform.project or gates.properties or gates.degrees)


def _tidy(policies: dict[str, Policies], edges: pa.Table, type: str, output: Output) -> pa.Table:
    src, dst = values(edges["src"]), values(edges["dst"])
    if policies[type].direction == "undirected":
        edges = with_column(with_column(edges, "src", np.minimum(src, dst)), "dst", np.maximum(src, dst))
    return output.keep(edges, src != dst, "self loop") if policies[type].self_loops == "drop" else edges


def _filter(conditions: dict[str, Condition], edges: pa.Table, type: str, output: Output) -> pa.Table:
    if type not in conditions:
        return edges
    return output.keep(
        edges, conditions[type](with_column(edges, "weight", weights(edges))), "edge outside the subgraph"
    )


def _limit_degrees(context: Context, draft: Draft) -> None:
    subgraph = context.spec.transform.subgraph
    if subgraph.min_degree or subgraph.max_degree is not None:
        degrees = count_ends(context, draft.edges, ["src", "dst"], draft.shards)
        most = np.inf if subgraph.max_degree is None else subgraph.max_degree
        sieve = partial(_by_degree, degrees, subgraph.min_degree, most)
        _sift(context, draft, set(draft.vertex_types), sieve)


def _by_degree(
    degrees: Lookup, least: int, most: float, vertices: pa.Table, block: Block, output: Output
) -> tuple[pa.Table, list[pa.Table]]:
    prints = values(vertices[FINGERPRINT])
    degree = degrees.totals(block.shard, prints)
    wanted = (degree >= least) & (degree <= most)
    return output.keep(vertices, wanted, _OUTSIDE), [reroute.fates(prints[~wanted], reroute.REMOVED)]
