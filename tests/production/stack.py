"""docker/compose.yaml without Docker: each service's own command and environment, as a process on loopback.

Host names become 127.0.0.1, ports become free ones, and /srv becomes a temporary folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError
from urllib.request import urlopen

from tests.servers import PYTHON_TOOLS, eventually, running
from tests.support import ROOT, free_port, missing, wait_for_port

WORKERS = ("spark-worker-1", "spark-worker-2")
_PORTS = (5432, 7077, 8080, 8090, 8091, 8092, 9000)


def compose_config(env_file):
    program = shutil.which("docker-compose", path=f"{ROOT / '.tools/compose/bin'}{os.pathsep}{os.environ['PATH']}")
    if not program:
        missing("checking compose.yaml needs `docker-compose` on the PATH (conda-forge's docker-compose)")
    command = [program, "--file", ROOT / "docker/compose.yaml", "--env-file", env_file, "config", "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def make_env(file):
    subprocess.run([sys.executable, ROOT / "docker/make_env.py", file], check=True)
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes = folder, {}
        self.secrets = make_env(folder / "env")
        self.services = json.loads(compose_config(folder / "env").stdout)["services"]
        self.ports = {port: free_port() for port in _PORTS}
        self.private = folder / "driver"
        """With Airflow's folders, what the workers cannot see."""
        for name in ("driver", "srv/airflow", "srv/dags", "logs"):
            (folder / name).mkdir(parents=True)
        for volume in (it for service in self.services.values() for it in service.get("volumes", [])):
            source, target = Path(volume["source"]), Path(self.native(volume["target"]))
            if volume["type"] == "bind" and not target.exists():
                (shutil.copytree if source.is_dir() else shutil.copy)(source, target)

    def native(self, text):
        hosts = "|".join(self.services)
        text = re.sub(rf"^({hosts})$|(?<=[/@])({hosts})(?=:\d{{4}}\b)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"\b\d{4}\b", lambda found: str(self.ports.get(int(found[0]), found[0])), text)
        return text.replace("/srv/", f"{self.folder}/srv/")

    def environment(self, service):
        """Nothing of the tests' own AWS or Airflow settings gets through."""
        inherited = {name: it for name, it in os.environ.items() if not name.startswith(("AWS_", "AIRFLOW"))}
        path = f"{PYTHON_TOOLS['PATH']}{os.pathsep}{ROOT / '.tools/minio/bin'}"
        own = {name: self.native(it) for name, it in self.services[service].get("environment", {}).items()}
        return inherited | {"PATH": path, "AWS_EC2_METADATA_DISABLED": "true", "TMPDIR": str(self.private)} | own

    def start(self, service, port=None, **variables):
        command = list(map(self.native, self.services[service]["command"]))
        if service in WORKERS:
            hide = 'while [ "$1" != -- ]; do mount -t tmpfs hidden "$1" || exit; shift; done; shift; exec "$@"'
            hidden = [self.private, self.folder / "srv/airflow", self.folder / "srv/dags"]
            command = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh", *hidden, "--", *command]
        return self._run(service, command, port, env=self.environment(service) | variables)

    def _run(self, name, command, port, **options):
        log = self.enter_context((self.folder / "logs" / f"{name}.log").open("a"))
        process = running(command, self.ports.get(port), stdout=log, stderr=log, **{"cwd": self.folder, **options})
        self.processes[name] = self.enter_context(process)
        return self.processes[name]

    def start_cluster(self):
        self.start("s3")
        self.start("spark-master")
        upload = self.start("upload-example")
        wait_for_port(self.ports[8090], self.processes["spark-master"])
        for worker in WORKERS:
            self.start(worker)
        assert upload.wait() == 0

    def cluster(self):
        """The Spark master's status."""
        with urlopen(f"http://127.0.0.1:{self.ports[8090]}/json/") as answer:
            return json.load(answer)

    def wait_for_workers(self):
        def both_alive():
            with suppress(HTTPError):  # The master opens its port before it has a status page.
                return self.cluster()["aliveworkers"] == 2

        eventually(both_alive)

    @contextmanager
    def spark_session(self):
        """A driver in this process. It has s3a, if `tests/production/run cluster` has fetched the jars."""
        from pyspark.sql import SparkSession

        self.wait_for_workers()
        settings = {
            "spark.master": self.native("spark://spark-master:7077"),
            "spark.local.dir": str(self.private),
            "spark.ui.enabled": "false",
            "spark.driver.extraClassPath": f"{ROOT}/.tools/s3a/*",
            "spark.executor.extraClassPath": f"{ROOT}/.tools/s3a/*",
            "spark.hadoop.fs.s3a.endpoint": os.environ["AWS_ENDPOINT_URL"],
            "spark.hadoop.fs.s3a.endpoint.region": "us-east-1",
            "spark.hadoop.fs.s3a.path.style.access": "true",
            "spark.hadoop.fs.s3a.aws.credentials.provider": (
                "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
            ),
        }
        with mock.patch.dict(os.environ, PYTHON_TOOLS), SparkSession.builder.config(map=settings).getOrCreate() as own:
            yield own

    def start_postgres(self):
        """As the image would. Postgres does not run as root, so it gets a user namespace where it is not."""
        programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), self.folder / "postgres"
        (password := self.folder / "password").write_text(self.secrets["POSTGRES_PASSWORD"])
        as_user = ["unshare", "--map-user=1000", "--map-group=1000"]
        initdb = [programs / "initdb", data, "--username=postgres", "--auth=scram-sha-256", f"--pwfile={password}"]
        assert self._run("postgres", [*as_user, *initdb, "--no-sync", "--encoding=UTF8"], None).wait() == 0
        server = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", self.ports[5432], "-k", ""]
        self._run("postgres", [*as_user, *server], 5432)
        is_ready = [programs / "pg_isready", "--quiet", "--host=127.0.0.1", f"--port={self.ports[5432]}"]
        eventually(lambda: subprocess.run(is_ready, check=False).returncode == 0)
