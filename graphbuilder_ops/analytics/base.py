"""What an analysis declares. Its command, its Python call, its spec entry and its DAG all follow from that."""

import importlib.util
import inspect
import sys
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.base import Option
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.store.results import Result

if TYPE_CHECKING:
    from graphbuilder_ops.analytics.job import AnalysisJob, Computed
    from graphbuilder_ops.reports import Panel, Subject
    from graphbuilder_ops.store.graph import Graph

Seed = Annotated[int, Field(ge=0, description="For the random start.")]
Warm = Annotated[bool, Field(description="Start from the last result of this name."), Option("--warm/--cold")]
Unweighted = Annotated[Literal["none"], Field(description="It takes no notice of weights.")]


class Analysis(RefreshJob):
    """Its fields are its settings, and their docstrings its help. The module should import nothing heavy."""

    positional: ClassVar[str | None] = None
    """A setting that the Python call takes straight after the graph."""
    panel_title: ClassVar[str | None] = None
    """What the report says is missing, while there is no result."""
    always_runs: ClassVar[bool] = False
    """Whether it depends on code that no digest sees, so that an earlier result never stands for a new one."""

    @classmethod
    def __pydantic_init_subclass__(cls, **arguments: Any) -> None:
        for name in inspect.get_annotations(cls).keys() & {"graph", "engine", "help", "name", "schedule", "scratch"}:
            raise TypeError(f"every analysis takes `{name}` already, so {cls.__name__} must call its setting otherwise")

    def compute(self, job: "AnalysisJob") -> "Computed":
        """By default, `compute(job, settings)` of the module `compute` in the analysis's package."""
        for package in (sys.modules[base.__module__] for base in type(self).__mro__):
            if hasattr(package, "__path__") and importlib.util.find_spec(name := f"{package.__name__}.compute"):
                return importlib.import_module(name).compute(job, self)
        raise GraphBuilderError(f"{type(self).__name__} has no `compute(self, job)`. Add that method.")

    def inputs(self, graph: "Graph") -> list[str]:
        """The names of the results that it reads on this graph. It runs again when one of them is new."""
        return self.reads()

    @classmethod
    def suggested(cls, subject: "Subject") -> list[str] | None:
        """The options of a command that runs on this graph, for the report to suggest. None if there is none."""
        if any(field.is_required() for field in cls.model_fields.values()):
            return None
        return subject.weight_options() if cls.model_fields["weight"].default == "weight" else []

    @staticmethod
    def describe(result: Result) -> str:
        """What the command prints."""
        return "\n".join(f"{name:<10} {value}" for name, value in result.summary.items())

    @staticmethod
    def panel(subject: "Subject", result: Result) -> "Panel | None":
        """What the report shows."""
        return None


class Iterative(Analysis):
    checkpoint_seconds: Annotated[float, Field(ge=0), Option(metavar="SECONDS")] = 120
    """How often the state is saved, so that a failed or killed job goes on from there."""
