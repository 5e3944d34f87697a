"""An analysis of your own: how many walks of some length start at each vertex."""

import numpy as np
from pydantic import PositiveInt

from graphbuilder_ops.analytics import Analysis
from graphbuilder_ops.reports import Panel, table


class Walks(Analysis):
    """Count the walks that start at each vertex, each as the product of its edges' weights."""

    length: PositiveInt = 2
    """How many edges a walk has."""

    def compute(self, job):
        from linalg_ops import RowMatrix  # here, so that `--help` and DAG parsing do not load it

        matrix = job.matrix().operator()
        counts = RowMatrix.generate(job.space, (matrix.shape[0], 1), lambda start, stop: np.ones((stop - start, 1)))
        for _ in range(self.length):
            counts = matrix @ counts
        return job.write({"walks": counts}, {"total": float(counts.fold(np.sum))})

    @staticmethod
    def describe(result):
        return f"{result.summary['total']:,.0f} walks in all"

    @staticmethod
    def panel(subject, result):
        row = result.manifest.settings["length"], result.summary["total"]
        return Panel("Walks", table(("Length", "Walks"), [row]))
