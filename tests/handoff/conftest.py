import pytest

from tests.ops.exports import corpus


@pytest.fixture(scope="session", params=["mixed", "empty", "movielens", "air-routes", "ltgwiki"])
def graph(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("graph")
    if request.param in ("mixed", "empty"):
        return getattr(corpus, request.param)(out)
    return corpus.public(request.param, request.getfixturevalue("public_data"), out)
