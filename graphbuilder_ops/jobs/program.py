"""Running a user's vertex program, and committing its state as a result."""

from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.analytics.base import Analysis, Computed
from graphbuilder_ops.analytics.programs.layout import lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.steps import run
from graphbuilder_ops.jobs.analyses import AnyGraph
from graphbuilder_ops.jobs.results import checked_settings, run_job
from graphbuilder_ops.spec.refresh.programs import OwnProgram
from graphbuilder_ops.store.graph import open_graph
from graphbuilder_ops.store.results import Result


def run_program(graph: AnyGraph, program: Program, engine: Any = "embedded", **settings: Any) -> Result:
    """Run the program until it rests. Read its state with `graph.result(name)`; the name is "program" by default."""
    if not isinstance(program, Program):
        raise GraphBuilderError(f"{program!r} is not a Program. See docs/programs.md for how to write one.")

    def compute(analysis: Analysis, own: OwnProgram) -> Computed:
        for name in own.parameters.keys() - program.parameters.keys():
            raise GraphBuilderError(f"The program has no parameter {name!r}. {suggest(name, program.parameters)}")
        if own.sources and "source" not in program.reads:
            raise GraphBuilderError('The program would not see the `sources`. Add "source" to its `reads`.')
        layout = lay_out(analysis, own, program, allow_negative=True)
        limit = own.max_steps if own.steps is None else None
        finished = run(analysis, own, program, layout, parameters=own.parameters, steps=own.steps, max_steps=limit)
        columns = {name: finished.column(name) for name in program.state}
        return analysis.write(columns, finished.summary | {"sums": finished.progress.sums})

    return run_job(
        open_graph(graph), "program", checked_settings("program", settings, OwnProgram), engine, compute
    ).result
