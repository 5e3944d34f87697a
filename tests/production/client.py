"""Airflow's REST API, as the admin."""

import contextlib
import json

import httpx

from tests.servers import eventually


class Airflow(httpx.Client):
    def __init__(self, port, home):
        self.url = f"http://127.0.0.1:{port}"
        super().__init__(base_url=f"{self.url}/api/v2", timeout=60, trust_env=False)
        eventually(self._is_up)
        self.password = json.loads((home / "simple_auth_manager_passwords.json.generated").read_text())["admin"]
        login = self.post(f"{self.url}/auth/token", json={"username": "admin", "password": self.password})
        self.headers["Authorization"] = f"Bearer {login.json()['access_token']}"

    def _is_up(self):
        with contextlib.suppress(httpx.TransportError):
            return self.get("/version").is_success
        return False

    def ask(self, path, method="GET", **body):
        answer = self.request(method, path, json=body or None)
        assert answer.is_success, answer.text
        return answer.json()

    def wait_for_dag(self, dag_id):
        eventually(lambda: self.get(f"/dags/{dag_id}").is_success)

    def trigger(self, dag_id, **conf):
        """Give the path of the new run."""
        self.wait_for_dag(dag_id)
        run = self.ask(f"/dags/{dag_id}/dagRuns", "POST", logical_date=None, conf=conf)
        return f"/dags/{dag_id}/dagRuns/{run['dag_run_id']}"

    def first_run(self, dag_id):
        runs = eventually(lambda: self.ask(f"/dags/{dag_id}/dagRuns")["dag_runs"])
        return f"/dags/{dag_id}/dagRuns/{runs[0]['dag_run_id']}"

    def finished(self, run):
        return eventually(lambda: (found := self.ask(run))["state"] in ("success", "failed") and found, 600)

    def tasks(self, run):
        return {task["task_id"]: task for task in self.ask(f"{run}/taskInstances")["task_instances"]}
