import pytest

from graphbuilder_ops import Graph
from graphbuilder_ops.spec.tasks import Tasks


@pytest.fixture(scope="module", autouse=True)
def usual_blocks():
    """These graphs are built with tiny tasks to get many files. Analyses would obey that, and crawl."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Graph, "tasks", Tasks())
        yield
