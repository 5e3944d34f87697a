"""Connected components, each named by the least uid among its vertices."""

import pyarrow as pa

from graphbuilder_ops.analytics.components import Components
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed


def compute(job: AnalysisJob, settings: Components) -> Computed:
    if settings.strong:
        from graphbuilder_ops.analytics.components.strong import find
    else:
        from graphbuilder_ops.analytics.components.weak import find
    labels, summary = find(job, settings)
    return job.write({"component": Column(pa.int64(), lambda start, stop: pa.array(labels(start, stop)))}, summary)
