"""Merges and splits pass keys from uid to uid, which Neo4j's unique constraint must survive."""

import random

import pytest

from graphbuilder_ops import load
from tests.handoff.test_neo4j import database, server  # noqa: F401 - fixtures
from tests.ops.stages.test_resolve import SPEC, random_night
from tests.support import build


@pytest.mark.parametrize("whole", [False, True])
def test_neo4j_follows_merges_and_splits(tmp_path, database, whole):  # noqa: F811
    (uri, ask), rng = database, random.Random(0)
    for overrides in ({}, {}, {}, {"transform": {}}):
        graph = build(tmp_path, SPEC, random_night(rng)[3], overrides=overrides)
        load(graph, uri, whole=whole)
        expected = [[row["uid"], row["key"], row.get("members")] for row in graph.vertices().to_pylist()]
        assert ask("MATCH (node:Person) RETURN node.uid, node.key, node.members ORDER BY node.uid") == sorted(expected)
