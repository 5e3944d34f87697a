import pytest

from tests.production.stack import Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """S3 and the Spark cluster. The tests reach S3 as a worker does."""
    with Stack(tmp_path_factory.mktemp("stack")) as started, pytest.MonkeyPatch.context() as patch:
        started.start_cluster()
        for name, value in started.environment("spark-worker-1").items():
            if name.startswith("AWS_"):
                patch.setenv(name, value)
        yield started
