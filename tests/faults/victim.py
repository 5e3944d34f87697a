"""`graphbuilder build` in a process of its own, which meets its fault at a chosen touch of the store."""

import contextlib
import multiprocessing
import os
import re
import resource
import signal
import sys
import threading
from collections import Counter
from typing import NamedTuple
from unittest import mock

from graphbuilder_engine.storage import Location
from graphbuilder_ops.cli import main

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "graphbuilder_ops.jobs.building.build", "boto3"])


class Fault(NamedTuple):
    phase: str
    moment: int
    room: int | None = None
    """The bytes that a file can take from then on. Without it, the process gets SIGKILL."""


@contextlib.contextmanager
def moments(on_moment=lambda phase, moment: None):
    """Count, by phase, the moments before and after each file is opened for writing, committed or deleted."""
    seen, lock = Counter(), threading.Lock()

    def note(uri):
        if re.search(r"/log/|/\.?manifest(-copy)?\.json$", uri):
            phase = "commit"
        elif seen["commit"]:
            phase = "tidy"
        else:
            phase = stage[1] if (stage := re.search(r"/_work/([a-z]+)-", uri)) else "serialize"
        with lock:
            seen[phase] += 1
            on_moment(phase, seen[phase])

    def watched(method):
        def call(location, *arguments, **options):
            note(location.uri)
            result = method(location, *arguments, **options)
            note(location.uri)
            return result

        return call

    with contextlib.ExitStack() as patches:
        for name in ("create", "create_once", "delete"):
            patches.enter_context(mock.patch.object(Location, name, watched(getattr(Location, name))))
        yield seen


class Build:
    def __init__(self, spec, out, fault=None, variables=None, barrier=None):
        self._printed, writer = _processes.Pipe(duplex=False)
        arguments = ["build", str(spec), "--out", str(out)]
        environment = os.environ | (variables or {})
        self._barrier = barrier
        self._process = _processes.Process(target=_build, args=(arguments, environment, fault, barrier, writer))
        self._process.start()
        writer.close()

    def wait(self):
        """The exit status, and all that it printed."""
        with self._printed, open(self._printed.fileno(), closefd=False) as text:
            printed = text.read()
        self._process.join()
        assert "Traceback" not in printed, printed
        return self._process.exitcode, printed


def race(specs, out):
    barrier = _processes.Barrier(len(specs))
    builds = [Build(spec, out, barrier=barrier) for spec in specs]
    return [build.wait() for build in builds]


def _build(arguments, environment, fault, barrier, writer):
    def strike(phase, moment):
        if fault and (phase, moment) == fault[:2]:
            if fault.room is None:
                os.kill(os.getpid(), signal.SIGKILL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (fault.room, fault.room))

    os.environ.update(environment)
    os.dup2(writer.fileno(), 1)
    os.dup2(writer.fileno(), 2)
    sys.argv[1:] = arguments
    if barrier:
        barrier.wait()
    with moments(strike):
        main()
