"""Longer stories, in a folder and on S3. usage: pytest tests/history/long.py [--seeds FIRST-LAST] [-s]"""

from tests.history.story import Ladybug, Story


def pytest_generate_tests(metafunc):
    first, last = map(int, metafunc.config.getoption("seeds").split("-"))
    metafunc.parametrize("seed", range(first, last + 1))


def test_a_long_story(request, tmp_path, seed):
    out = f"{request.getfixturevalue('bucket')}/graph" if seed % 4 == 3 else None
    tally = Story(seed, tmp_path, Ladybug(tmp_path), out).run(60)
    print(dict(tally))
    assert tally["deltas"]
