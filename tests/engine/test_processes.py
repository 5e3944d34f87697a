import os
import time

import pytest

from graphbuilder_engine.embedded import EmbeddedEngine
from tests.support import fails


def in_workers(action):
    """The driver's own thread waits, so that the other tasks go to processes."""
    driver = os.getpid()
    return lambda item: time.sleep(0.2) if os.getpid() == driver else action(item)


def test_plain_python_runs_in_several_processes_and_keeps_its_order():
    def task(item):
        print("noise")
        time.sleep(0.05)
        return item * 2, os.getpid()

    results = EmbeddedEngine(3).map_python(range(9), task)
    assert [double for double, _ in results] == list(range(0, 18, 2))
    assert len({process for _, process in results}) == 3


def test_the_first_error_is_raised_as_it_was_and_ends_the_other_workers(tmp_path):
    def task(item):
        try:
            (tmp_path / "sleeper").symlink_to(str(os.getpid()))
        except FileExistsError:
            raise KeyError(item) from None
        time.sleep(600)

    with pytest.raises(KeyError):
        EmbeddedEngine(3).map_python(range(3), in_workers(task))
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "sleeper").readlink().name), 0)


def test_a_worker_that_dies_is_reported():
    with fails("ended with status 3"):
        EmbeddedEngine(2).map_python(range(2), in_workers(lambda _: os._exit(3)))
