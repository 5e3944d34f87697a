"""The source of pairs of `transform.resolve`. Its rows come through the mappings as edges of a type of their own."""

from dataclasses import replace

from graphbuilder_ops.sources.keys import KeyPlan
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.stages.draft import PAIRS
from graphbuilder_ops.stages.extract.plan import EntryPlan, MappingPlan, Plan, TypePlan

_PROBABILITY = "match_probability"
_SPLINK_KEYS = {1: ["unique_id"], 2: ["source_dataset", "unique_id"]}


def add_pair_mappings(plan: Plan, spec: Spec, sources: dict[str, OpenSource]) -> None:
    for type, pairs in spec.transform.pairs().items():
        source, path, key = sources[pairs.from_], ("transform", "resolve", type, "pairs"), _key_of(plan, type)
        stems = _SPLINK_KEYS.get(len(key.columns), key.columns)
        if all(f"{column}_l" in source.columns for column in key.columns) and f"{stems[-1]}_l" not in source.columns:
            stems = key.columns
        hidden, ends = TypePlan(PAIRS + type), []
        for named, suffix in ((pairs.left, "_l"), (pairs.right, "_r")):
            columns = [source.resolve(spec, column, path) for column in named or [stem + suffix for stem in stems]]
            if len(columns) != len(key.columns):
                raise spec.error(path, f"the key of {type} has {len(key.columns)} column(s), not {len(columns)}.")
            source.keys.update(columns)
            ends.append((replace(key, columns=columns, split=None, is_list=False), hidden))
        scored = pairs.min_probability is not None or _PROBABILITY in source.columns
        entry = plan.edge_entries[hidden.name] = EntryPlan(hidden.name, weighted=scored)
        weight = source.resolve(spec, _PROBABILITY, path) if scored else None
        plan.mappings[source.name].append(
            MappingPlan(entry, hidden, None, [], None, ends, weight, decimal=source.settings.decimal)
        )


def _key_of(plan: Plan, type: str) -> KeyPlan:
    """A pair's keys are spelt as those of the type's own mapping are."""
    mappings = [mapping for own in plan.mappings.values() for mapping in own]
    holders = [(mapping.key, mapping.type) for mapping in mappings if not mapping.ends]
    holders += [end for mapping in mappings for end in mapping.ends]
    keys = [key for key, own in holders if own.name == type] + [key for key, own in holders if own.column]
    return next(filter(None, keys), KeyPlan(_SPLINK_KEYS[1]))
