import pytest

from tests.history.story import Ladybug, Story


@pytest.mark.parametrize("seed", [0])
def test_whatever_happens_the_graph_is_a_fresh_builds_and_the_database_a_whole_loads(tmp_path, seed):
    tally = Story(seed, tmp_path, Ladybug(tmp_path)).run(10)
    assert all(tally[name] for name in ("deltas", "collected", "keys that came back")), tally
