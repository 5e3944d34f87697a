"""Starting and stopping real servers."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT, free_port, missing, wait_for_port

# As if the virtual environment were active.
PYTHON_TOOLS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def family(process):
    """The process and all that it started."""
    try:
        return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill(process):
    for member in family(process) if process.poll() is None else []:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


@contextlib.contextmanager
def running(command, port=None, **options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            if port:
                wait_for_port(port, process)
            yield process
        finally:
            kill(process)


@contextlib.contextmanager
def minio_server(folder, port, **settings):
    """Yield its endpoint. It takes the environment's AWS keys."""
    program = shutil.which("minio", path=f"{ROOT / '.tools/minio/bin'}{os.pathsep}{os.environ['PATH']}")
    if not program:
        missing("S3 tests need `minio` on the PATH (conda-forge's minio-server)")
    settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    settings["MINIO_ROOT_USER"] = os.environ["AWS_ACCESS_KEY_ID"]
    settings["MINIO_ROOT_PASSWORD"] = os.environ["AWS_SECRET_ACCESS_KEY"]
    command = [program, "server", "--quiet", folder, "--address", f"127.0.0.1:{port}"]
    with running(command, port, env=os.environ | settings, stdout=subprocess.DEVNULL):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def connect_server(master, environment=os.environ):
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
    }
    command = ["spark-submit", "--master", master, "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [*(f"--conf={name}={value}" for name, value in settings.items()), "spark-internal"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running(command, port, env={**environment, **PYTHON_TOOLS}, **quiet):
        yield f"sc://127.0.0.1:{port}"


def eventually(probe, seconds=180):
    """What `probe` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {seconds} s for line {probe.__code__.co_firstlineno} of {probe.__code__.co_filename}")
        time.sleep(0.5)
    return found
