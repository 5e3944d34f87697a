"""Neo4j Community in a folder of its own, on loopback."""

import os
import shlex
import subprocess
from contextlib import contextmanager

import neo4j

from tests.servers import running
from tests.support import ROOT, free_port, wait_for_port

PASSWORD = "dummy-p4ss"


class Neo4jHome:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.uri = f"bolt://127.0.0.1:{self.port}"
        settings = {
            "server.default_listen_address": "127.0.0.1",
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": f"127.0.0.1:{self.port}",
            "server.http.enabled": "false",
            "dbms.usage_report.enabled": "false",
            "server.memory.pagecache.size": "512m",
            "db.tx_log.preallocate": "false",
        }
        (folder / "conf").mkdir(parents=True)
        (folder / "conf/neo4j.conf").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self.environment = os.environ | {"NEO4J_HOME": str(folder), "NEO4J_CONF": str(folder / "conf")}
        opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "java.io", "sun.nio.ch")]
        self.java = ["java", "-Xmx2g", "-XX:+UseSerialGC", *opens, "-cp", f"{ROOT}/.tools/neo4j/lib/*"]

    def shell(self, script):
        """Run commands in which `neo4j-admin` is this installation's."""
        admin = f'neo4j-admin() {{ {shlex.join(self.java)} org.neo4j.cli.AdminTool "$@"; }}'
        done = subprocess.run(
            ["bash", "-ec", f"{admin}\n{script}"], env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]

    def bulk_import(self, exported):
        """With the printed commands, up to those that need a running server."""
        self.shell(exported.usage.partition("cypher-shell")[0])

    @contextmanager
    def started(self):
        """Yields a function that runs Cypher."""
        self.shell(f"neo4j-admin dbms set-initial-password {PASSWORD}")
        places = [f"--home-dir={self.folder}", f"--config-dir={self.folder}/conf"]
        command = [*self.java, "org.neo4j.server.CommunityEntryPoint", *places]
        with (
            running(command, env=self.environment, stdout=subprocess.DEVNULL) as server,
            neo4j.GraphDatabase.driver(self.uri, auth=("neo4j", PASSWORD), telemetry_disabled=True) as driver,
        ):
            wait_for_port(self.port, server, 600)
            yield lambda cypher: [list(record) for record in driver.execute_query(cypher).records]
