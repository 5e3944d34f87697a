"""Operators. They pass only URIs to each other, and import their jobs when they run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook, BaseOperator, Context

if TYPE_CHECKING:
    from graphbuilder_ops.spec.model import Spec


class FreezeOperator(BaseOperator):
    """Fixes a run's spec, files and time, so that all its stages and their retries see the same. Returns its URI."""

    def __init__(self, *, spec: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec

    def execute(self, context: Context) -> str:
        from graphbuilder_ops.jobs.run import Run
        from graphbuilder_ops.spec.load import load_spec

        as_of = context.get("logical_date") or context["dag_run"].run_after
        return Run.freeze(load_spec(self.spec), as_of=as_of).save()


class StageOperator(BaseOperator):
    """Runs one stage of a frozen run. Returns the run's URI, or after `serialize` the snapshot's."""

    template_fields = ("frozen_run",)

    def __init__(self, *, stage: str, frozen_run: Any, engine: str = "embedded", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage, self.frozen_run, self.engine = stage, frozen_run, engine

    def execute(self, context: Context) -> str:
        from graphbuilder_ops.jobs.build import run_stage
        from graphbuilder_ops.jobs.run import Run

        with _database_connections(Run.load(self.frozen_run).spec):
            return run_stage(self.frozen_run, self.stage, self.engine)


class ExportOperator(BaseOperator):
    """Writes a snapshot in the formats of the spec's `export` list. Returns their URIs."""

    template_fields = ("graph",)

    def __init__(self, *, spec: str, graph: Any, engine: str = "embedded", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec, self.graph, self.engine = spec, graph, engine

    def execute(self, context: Context) -> list[str]:
        from graphbuilder_engine.choose import open_engine
        from graphbuilder_ops import load_spec, open_graph
        from graphbuilder_ops.jobs.export import run_spec_exports

        with open_engine(self.engine) as engine:
            return [it.folder for it in run_spec_exports(load_spec(self.spec), open_graph(self.graph), engine)]


@contextmanager
def _database_connections(spec: "Spec") -> Iterator[None]:
    """Hand the sources' Airflow connections to the job, through this process's environment."""
    from graphbuilder_ops.stages.extract.readers.database import connection_uri, connection_variable

    names = {source.connection for source in spec.used_sources().values() if source.connection}
    missing = {connection_variable(name): name for name in names if connection_variable(name) not in os.environ}
    try:
        for variable, name in missing.items():
            found = BaseHook.get_connection(name)
            fields = {
                it: getattr(found, it) for it in ("conn_type", "host", "port", "login", "password", "schema", "extra")
            }
            os.environ[variable] = connection_uri(fields)
        yield
    finally:
        for variable in missing:
            os.environ.pop(variable, None)
