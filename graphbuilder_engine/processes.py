"""Worker processes, for tasks of plain Python on one machine.

They are not multiprocessing's, which import the user's main script again and cannot start inside an Airflow task.
"""

import os
import pickle
import select
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, cast

import cloudpickle

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import TransientError

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_POLL_SECONDS = 0.05


class Worker:
    """A process that applies one function to each item that it is given."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._unsent = [function]
        # In a group of its own, so that Ctrl-C reaches only the driver, which then ends it.
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        )

    def __call__(self, item: Any) -> Any:
        requests, answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            for message in (*self._unsent, item):
                cloudpickle.dump(message, requests)
            self._unsent.clear()
            requests.flush()
            while not select.select([answers], [], [], _POLL_SECONDS)[0]:
                stop_if_cancelled()
            error, result = pickle.load(answers)
        except (BrokenPipeError, EOFError):
            raise TransientError(
                f"A worker process ended with status {self._process.wait()} in the middle of a task. "
                "If it ran out of memory, try a smaller tasks.size."
            ) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


def serve() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a task prints must not pass for an answer
    with suppress(EOFError, BrokenPipeError):
        function = pickle.load(requests)
        while True:
            item = pickle.load(requests)
            answer: tuple[Exception | None, Any]
            try:
                answer = None, function(item)
            except Exception as error:
                if os.environ.get("GRAPHBUILDER_DEBUG"):
                    traceback.print_exc()
                answer = error, None
            sys.stdout.flush()
            cloudpickle.dump(answer, answers)
            answers.flush()
