"""Run Airflow with the example DAGs, without Docker and on loopback only. Ctrl-C stops it.

`airflow standalone` would open its log servers on every interface.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parent.parent
AIRFLOW = [sys.executable, "-m", "airflow"]
SERVICES = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"])


def settings(home: Path, dags: Path, port: int) -> dict[str, str]:
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
    }


def answers(url: str) -> bool:
    with contextlib.suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/api/v2/version", timeout=2):
        return True
    return False


def serve(home: Path, dags: Path, port: int) -> None:
    url, log = f"http://127.0.0.1:{port}", home / "airflow.log"
    if answers(url):
        sys.exit(f"An Airflow runs at {url} already. Choose another --port.")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), (home / ".gitignore").open("x") as ignored:
        ignored.write("*\n")
    print(f"Starting Airflow. Its log is {log}.", flush=True)
    with log.open("a") as output, contextlib.ExitStack() as stack:
        environment = os.environ | settings(home, dags, port)

        def start(arguments: list[str]) -> subprocess.Popen[bytes]:
            process = subprocess.Popen([*AIRFLOW, *arguments], env=environment, stdout=output, stderr=output)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        if start(["db", "migrate"]).wait():
            sys.exit(f"Airflow's database could not be set up. See {log}.")
        services, announced = list(map(start, SERVICES)), False
        while all(service.poll() is None for service in services):
            if not announced and (announced := answers(url)):
                passwords = home / "simple_auth_manager_passwords.json.generated"
                print(f"Airflow is at {url}. Log in as admin, with the password in {passwords}.", flush=True)
            time.sleep(0.5)
        sys.exit(f"A part of Airflow stopped. See {log}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=ROOT / ".airflow", help="for its database, logs and password")
    parser.add_argument("--dags", type=Path, default=ROOT / "dags", help="the DAGs folder")
    parser.add_argument("--port", type=int, default=8080)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        serve(options.home.resolve(), options.dags.resolve(), options.port)
