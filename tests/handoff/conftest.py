import pytest

from tests.ops.exports import corpus


def pytest_addoption(parser):
    parser.addoption("--edges", type=int, default=20_000, help="The size of the graph in test_nights.py.")


@pytest.fixture(scope="session", params=["mixed", "empty", "movielens", "air-routes", "ltgwiki"])
def graph(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("graph")
    if request.param in ("mixed", "empty"):
        return getattr(corpus, request.param)(out)
    return corpus.public(request.param, request.getfixturevalue("public_data"), out)
