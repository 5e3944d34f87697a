"""A user's vertex program as an analysis."""

from typing import Annotated, Any

from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.analytics.job import AnalysisJob, Computed
from graphbuilder_ops.analytics.programs.layout import lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.settings import FromSources
from graphbuilder_ops.analytics.programs.steps import run


class OwnProgram(FromSources):
    steps: Annotated[int, Field(ge=0)] | None = None
    """Stop after so many steps, finished or not."""
    max_steps: Annotated[int, Field(ge=1, exclude=True)] = 10_000
    """Without `steps`: fail, and commit nothing, if it has not finished after so many."""
    parameters: dict[str, float] = Field(default_factory=dict)
    """In place of the program's defaults."""
    program: Annotated[Any, Field(exclude=True)]

    always_runs = True

    def compute(self, job: AnalysisJob) -> Computed:
        if not isinstance(program := self.program, Program):
            raise GraphBuilderError(f"{program!r} is not a Program. See docs/programs.md for how to write one.")
        for name in self.parameters.keys() - program.parameters.keys():
            raise GraphBuilderError(f"The program has no parameter {name!r}. {suggest(name, program.parameters)}")
        if self.sources and "source" not in program.reads:
            raise GraphBuilderError('The program would not see the `sources`. Add "source" to its `reads`.')
        layout = lay_out(job, self, program, allow_negative=True)
        limit = self.max_steps if self.steps is None else None
        finished = run(job, self, program, layout, parameters=self.parameters, steps=self.steps, max_steps=limit)
        columns = {name: finished.column(name) for name in program.state}
        return job.write(columns, finished.summary | {"sums": finished.progress.sums})
