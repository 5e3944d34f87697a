"""Settings for input that changes: a source's `changes`, and the spec's `window` and `incremental`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from graphbuilder_ops.spec.base import PERCENT, Mistake, Model, Names, Text, Zone
from graphbuilder_ops.spec.spelling import Spelling


def _as_words(value: Any) -> Any:
    return [str(word).lower() for word in (value if isinstance(value, list) else [value])]


class Changes(Spelling):
    """The source is a change feed. Of the rows with one key only the last counts, and none if that is a deletion."""

    key: Names
    """The columns that identify a row."""
    order: Text
    """The column that puts a key's changes in order: a number or a time. In a tie, the later row of the input wins."""
    operation: Text | None = None
    """The column that says insert, update or delete. Without it, every row is an upsert."""
    delete: Annotated[
        Annotated[list[str], BeforeValidator(_as_words, json_schema_input_type=Any)] | None, Field(min_length=1)
    ] = None
    """The values of `operation` that delete, if they are not d or delete. Every other value is then an upsert."""

    @model_validator(mode="after")
    def _delete_needs_operation(self) -> Self:
        if self.delete and not self.operation:
            raise Mistake(("delete",), "name the column that holds these values: `operation: COLUMN`.")
        return self


class Window(Model):
    """Keep only the rows from the last so many days, up to the run's `as_of`."""

    column: Text
    """The column with each row's date or time."""
    days: Annotated[float, Field(gt=0, le=365_000)]
    """How many days to keep."""
    format: Text | None = None
    """A strptime pattern, epoch_seconds or epoch_millis. By default the column's stated format, or ISO 8601."""
    zone: Zone | None = None
    """The zone of times that state none."""
    sources: Names | None = None
    """By default, the sources of edges that have the column."""


class Incremental(Model):
    """What a build takes over from the one before."""

    extract: bool = True
    """Read only the files that are new or changed."""
    partition: bool = True
    """Leave edges in the partitions that they have."""
    max_drift: Annotated[float, Field(ge=0), PERCENT] = 0.05
    """Cut anew once the replication factor is this much above the last fresh cut's."""
    max_turnover: Annotated[float, Field(ge=0), PERCENT] = 0.3
    """Cut anew once this share of the edges has come or gone since the last fresh cut."""


def on_or_off(value: Any) -> Any:
    """YAML and `--set` give "false" as text."""
    return {"extract": value, "partition": value} if isinstance(value, bool | str) else value
