import pytest

import graphbuilder_ops
from tests.browser import chromium
from tests.support import ROOT, build

MARKUP = "<img src=x onerror=alert(1)></script>&amp;"
CUSTOMER, PRODUCT = "عميل", "منتج"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def movielens(tmp_path_factory, public_data):
    overrides = {"defaults.folder": str(public_data / "tables/ml-latest-small")}
    graph = graphbuilder_ops.build(
        ROOT / "examples/movielens.yaml", out=tmp_path_factory.mktemp("movielens") / "graph", overrides=overrides
    )
    graphbuilder_ops.rank(graph)
    graphbuilder_ops.embed(graph, 32)
    return graph


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """40 vertex types, with markup and right-to-left names among them."""
    types = [MARKUP, CUSTOMER, PRODUCT, *(f"Kind{number:02}" for number in range(37))]
    lines = [f"{types[at % 3]},hub,{type},{type} {n},to_{at:02}" for at, type in enumerate(types) for n in range(2)]
    lines += [f"{CUSTOMER},hub,{PRODUCT},كتاب {n},اشترى" for n in range(3)]
    lines += [f"{MARKUP},hub,{MARKUP},{'A very long title of many words ' * 6}end,{MARKUP}"]
    ends = {end: {"type": {"column": f"{end}_type"}, "key": end} for end in ("source", "target")}
    spec = {"name": "odd", "sources": {"e": "e.csv"}, "edges": {"E": {"from": "e", "type": {"column": "edge"}, **ends}}}
    rows = "\n".join(["source_type,source,target_type,target,edge", *lines])
    return build(tmp_path_factory.mktemp("odd"), spec, {"e.csv": rows})
