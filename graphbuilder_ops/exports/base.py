"""What a format gets and gives."""

from abc import abstractmethod
from dataclasses import dataclass, field

from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.base import Model
from graphbuilder_ops.stages.draft import Runner
from graphbuilder_ops.store.graph import Graph


@dataclass
class Export:
    graph: Graph
    folder: Location
    """Where to write."""
    destination: Location
    """Where the files will be once all are written."""
    runner: Runner
    notes: list[str] = field(default_factory=list)
    """Whatever the format could not carry as it is."""


class Format(Model):
    """Its fields are the format's options."""

    @abstractmethod
    def write(self, export: Export) -> str:
        """Write the files, and say how to load them."""
