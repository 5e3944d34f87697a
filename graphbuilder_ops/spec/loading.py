"""The `load` section, which is also what `graphbuilder load` takes."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Model, Names, Text
from graphbuilder_ops.spec.connection_names import ConnectionName


class Load(Model):
    into: Text | None = None
    """A Ladybug database's path, or Neo4j's bolt:// or neo4j:// URI, with its database as the path."""
    connection: ConnectionName | None = None
    """Instead of `into`: the Airflow connection of this name, or the URI in GRAPHBUILDER_CONN_<NAME>."""
    results: Names | None = None
    """Results, such as svd, to carry as properties of the vertices."""
    whole: bool = False
    """Write every row, and not only those that differ from the snapshot that the database holds."""
    writers: Annotated[int, Field(ge=1, le=64)] = 4
    """For Neo4j: the most transactions that write edges at once."""
    batch: Annotated[int, Field(ge=1)] = 5000
    """For Neo4j: rows in a transaction."""
    schedule: Text | None = None
    """A cron expression or a preset. Without it, the load follows each snapshot and each refresh of its results."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if bool(self.into) == bool(self.connection):
            raise Mistake((), "a load takes either `into` or `connection`.")
        if re.search(r"://.*(@|password=)", self.into or "", re.IGNORECASE):
            raise Mistake(
                ("into",), "this must not hold credentials. Set NEO4J_USERNAME and NEO4J_PASSWORD, or use `connection`."
            )
        return self
