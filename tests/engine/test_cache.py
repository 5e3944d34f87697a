import os

from graphbuilder_engine.cache import BoundedCache, Cached
from graphbuilder_engine.storage import unique_name


def test_what_was_used_longest_ago_makes_room():
    cache, loaded = BoundedCache(10), []
    for key, size in [("a", 4), ("b", 4), ("a", 4), ("c", 4), ("a", 4), ("b", 4), ("big", 11), ("big", 11), ("b", 4)]:
        cache.get(key, size, lambda key=key: loaded.append(key))
    assert loaded == ["a", "b", "c", "b", "big", "b"]


def test_each_process_loads_a_value_once_over_all_jobs(engine):
    value = Cached(unique_name, 16)
    found = {pair for _ in range(3) for pair in engine.map(range(4), lambda _: (os.getpid(), value.get()))}
    assert len(found) == len(dict(found))
