"""Checks across a spec's sections."""

from collections.abc import Iterator, Sequence

from graphbuilder_ops.spec.base import KeyPath, Mistake
from graphbuilder_ops.spec.mappings import ALL_COLUMNS, EdgeMapping, Endpoint, Policies, VertexMapping
from graphbuilder_ops.spec.model import COUNTING_FUNCTIONS, Spec, require, stated


def check_consistency(spec: Spec) -> None:
    if not spec.vertices and not spec.edges:
        raise Mistake((), "the spec maps nothing. Add `vertices` or `edges`, or start from `as: edges`.")
    for name, source in spec.sources.items():
        if not source.has_origin:
            raise Mistake(("sources", name), "a source needs a `path`, a `query` or a `table`.")
    for name, vertex_mappings in spec.vertices.items():
        _check_entry(spec, ("vertices", name), vertex_mappings, ["merge", "labels"])
        for label in (label for label in stated(vertex_mappings, "labels") or [] if label in spec.vertices):
            raise Mistake(
                ("vertices", name, 0, "labels"),
                f"{label!r} is a vertex type, and its label marks that type's vertices alone. Choose another label.",
            )
    for name, edge_mappings in spec.edges.items():
        _check_entry(spec, ("edges", name), edge_mappings, ["merge", *Policies.model_fields])
        _check_merging(spec, name)
    _check_endpoints(spec)
    _check_derived(spec)
    _check_type_names(spec)


def _check_entry(
    spec: Spec, path: KeyPath, mappings: Sequence[VertexMapping | EdgeMapping], whole_type: list[str]
) -> None:
    for index, mapping in enumerate(mappings):
        for source in mapping.from_:
            require(source, list(spec.sources), (*path, index, "from"), "source")
        for setting in whole_type:
            if getattr(mapping, setting) not in (None, stated(mappings, setting)):
                raise Mistake((*path, index, setting), f"`{setting}` holds for the whole type. State it once.")
        if len(mapping.key or []) != len(mappings[0].key or []):
            raise Mistake((*path, index, "key"), "every mapping of a type needs a key of as many columns.")
    for source in getattr(stated(mappings, "merge"), "prefer", None) or []:
        own = [name for mapping in mappings for name in mapping.from_]
        require(source, own, (*path, 0, "merge", "prefer"), "source of this type named")
    properties = [name for mapping in mappings for name in mapping.properties]
    if (merge := stated(mappings, "merge")) and ALL_COLUMNS not in properties:
        for name in merge.collect or []:
            require(name, properties, (*path, 0, "merge", "collect"), "property")


def _check_merging(spec: Spec, entry: str) -> None:
    mappings, merge, path = spec.edges[entry], spec.edge_merge(entry), ("edges", entry, 0)
    if stated(mappings, "merge") and stated(mappings, "duplicates") == "keep" and not stated(mappings, "key"):
        raise Mistake((*path, "duplicates"), "`merge` says how duplicates merge, so they cannot be kept. Remove one.")
    functions = {step.function for step in spec.tabulations(entry)}
    if functions and stated(mappings, "key"):
        raise Mistake((*path, "key"), "edges with a `key` cannot be tabulated. Make the column a property instead.")
    if functions & set(COUNTING_FUNCTIONS):
        if merge.weight not in (None, "sum"):
            raise Mistake((*path, "merge", "weight"), "wc, tf and tfidf add up repeated edges. Remove this rule.")
        for rule in ("latest", "prefer"):
            if getattr(merge, rule) and spec.policies(entry).direction == "undirected":
                raise Mistake((*path, "merge", rule), f"`{rule}` cannot merge edges both counted and undirected.")


def _named_endpoints(spec: Spec) -> Iterator[tuple[KeyPath, Endpoint, list[str]]]:
    for entry, mappings in spec.edges.items():
        for index, mapping in enumerate(mappings):
            for side, endpoint in mapping.endpoints.items():
                if isinstance(endpoint.type, list):
                    yield ("edges", entry, index, side), endpoint, endpoint.type


def _letters(name: str) -> list[str]:
    """Equal for names that differ only by case, a plural s or swapped letters."""
    return sorted(name.casefold().removesuffix("s"))


def _check_endpoints(spec: Spec) -> None:
    key_sizes = {name: len(mappings[0].key) for name, mappings in spec.vertices.items()}
    unreached = set(spec.vertices) - {name for _, _, names in _named_endpoints(spec) for name in names}
    types_from_data = any(stated(mappings, "type") for mappings in spec.vertices.values())
    for path, endpoint, names in _named_endpoints(spec):
        for name in names:
            if len(names) > 1 and not types_from_data:
                require(name, list(spec.vertices), (*path, "type"), "entry in `vertices` for")
            near = [other for other in unreached if _letters(other) == _letters(name)]
            if name not in spec.vertices and near:
                raise Mistake(
                    (*path, "type"),
                    f"{name!r} would be a new type, while no edge reaches {near[0]!r}. Did you mean that? "
                    f"If not, give {name!r} an entry in `vertices`.",
                )
            if (size := key_sizes.setdefault(name, len(endpoint.key))) != len(endpoint.key):
                raise Mistake((*path, "key"), f"the key of {name} has {size} column(s), not {len(endpoint.key)}.")


def _check_derived(spec: Spec) -> None:
    for type, pairs in spec.transform.pairs().items():
        path = ("transform", "resolve", type, "pairs")
        require(pairs.from_, list(spec.sources), path, "source")
        if spec.sources[pairs.from_].extract:
            raise Mistake(path, f"{pairs.from_!r} has an extractor, but pairs come from a table. Name another source.")
    for name in spec.transform.project.keys() & spec.edges.keys():
        raise Mistake(("transform", "project", name), f"`edges` has a type {name!r} already. Choose another name.")


def _check_type_names(spec: Spec) -> None:
    """Types that come from data are checked once the data is read."""
    subgraph, path = spec.transform.subgraph, ("transform", "subgraph")
    if not any(stated(mappings, "type") for mappings in spec.edges.values()):
        for index, step in enumerate(spec.tabulate):
            for name in step.edges or []:
                require(name, list(spec.edges), ("tabulate", index, "edges"), "edge type")
        for setting in ("edge_types", "edges"):
            for name in getattr(subgraph, setting) or []:
                require(name, [*spec.edges, *spec.transform.project], (*path, setting), "edge type")
        known = list(spec.edges)
        for derived, projection in spec.transform.project.items():
            for name in projection.edges:
                require(name, known, ("transform", "project", derived, "edges"), "edge type")
            known.append(derived)
    named = list(_named_endpoints(spec))
    all_named = len(named) == 2 * sum(map(len, spec.edges.values()))
    if all_named and not any(stated(mappings, "type") for mappings in spec.vertices.values()):
        types = [*spec.vertices, *(name for _, _, names in named for name in names)]
        for name in spec.transform.resolve:
            require(name, types, ("transform", "resolve", name), "vertex type")
        for setting in ("vertex_types", "vertices"):
            for name in getattr(subgraph, setting) or []:
                require(name, types, (*path, setting), "vertex type")
