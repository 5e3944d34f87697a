"""Running a user's vertex program, and committing its state as a result."""

from typing import Any

from graphbuilder_ops.analytics.programs.own import OwnProgram
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.jobs.results.analyse import run_analysis
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.store.graph import GraphLike, open_graph
from graphbuilder_ops.store.results import Result


def run_program(graph: GraphLike, program: Program, engine: Any = "embedded", **settings: Any) -> Result:
    """Run the program until it rests. Read its state with `graph.result(name)`; the name is "program" by default."""
    own = validated(OwnProgram, {"program": program, **settings}, "run_program")
    return run_analysis(open_graph(graph), "program", own, engine).result
