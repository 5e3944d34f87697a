"""A source's `explode` and `lookup`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from graphbuilder_engine.errors import suggest
from graphbuilder_ops.spec.base import Mistake, Model, Names, Text, one_or_many
from graphbuilder_ops.spec.spelling import Spelling


def _as_pairs(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return {name: name for name in names} if is_list else value


ColumnPairs = Annotated[
    dict[Text, Text],
    Field(min_length=1),
    BeforeValidator(_as_pairs, json_schema_input_type=str | list[str] | dict[str, str]),
]


class SourceLookup(Spelling):
    """Columns from the one row of another source that has the same key."""

    from_: Text = Field(alias="from")
    """The other source."""
    on: ColumnPairs
    """The key's column or columns, or {own: theirs} where the names differ."""
    take: ColumnPairs
    """The columns to take, or {new name: theirs}."""


class Reshaping(Model):
    explode: Names | None = None
    """A list column: each item gets a row of its own. The fields of objects become columns such as devices.id."""
    lookup: Annotated[list[SourceLookup], one_or_many(SourceLookup)] = Field(default_factory=list)


def check_lookups(sources: Mapping[str, Any]) -> None:
    def follow(chain: list[str]) -> None:
        for index, lookup in enumerate(sources[chain[-1]].lookup):
            path, other = ("sources", chain[-1], "lookup", index, "from"), lookup.from_
            if other not in sources:
                raise Mistake(path, f"there is no source {other!r}. {suggest(other, sources)}")
            if other in chain:
                raise Mistake(
                    path,
                    f"the lookups go round in a circle: {', '.join([*chain, other])}. "
                    "To look a table up in itself, give its path a second source without the lookup.",
                )
            if sources[other].extract:
                raise Mistake(path, f"{other} has an extractor, so it has no columns to take. Look up a table.")
            if other not in checked:
                follow([*chain, other])
        checked.add(chain[-1])

    checked: set[str] = set()
    for name in sources:
        follow([name])


def with_looked_up(sources: Mapping[str, Reshaping], names: set[str]) -> set[str]:
    """The named sources, and those that their lookups read."""
    others = {lookup.from_ for name in names for lookup in sources[name].lookup} - names
    return with_looked_up(sources, names | others) if others else names
