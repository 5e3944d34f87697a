"""A stand-in for Neptune's HTTP interface, after the User Guide's pages on the loader. A load takes its time."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

OPTIONS = {"iam_role": "arn:aws:iam::1:role/load", "region": "us-east-1"}
_STEPS = ["LOAD_IN_QUEUE", "LOAD_IN_PROGRESS"]


class Loader:
    """`query(language, body)` runs a query, and `load(folder)` loads an export's data. Either may raise."""

    def __init__(self, query, load):
        self.query, self.load, self.loads = query, load, {}

    def queue(self, folder):
        self.loads[id := f"load-{len(self.loads)}"] = [folder, *_STEPS]
        return {"loadId": id}

    def status(self, id):
        folder, *steps = self.loads[id]
        self.loads[id][1:] = steps[1:] or steps
        if steps == ["LOAD_IN_PROGRESS"]:
            self.loads[id][1] = "LOAD_FAILED"
            if Path(folder, "data").exists():
                self.load(Path(folder))
                self.loads[id][1] = "LOAD_COMPLETED"
        return {"feedCount": [{"LOAD_COMPLETED": 1}], "overallStatus": {"fullUri": folder, "status": steps[0]}}

    def answer(self, path, body):
        if path.startswith("loader/"):
            return self.status(path.partition("/")[2])
        if path == "loader":
            return self.queue(body["source"].removesuffix("/data/")) if body else {"loadIds": [*reversed(self.loads)]}
        return self.query(path, body)

    @contextmanager
    def serving(self):
        """Yields a function that runs an export's printed command."""
        loader = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    status, payload = 200, loader.answer(self.path[1:], body and json.loads(body))
                except Exception as error:
                    status, payload = 500, repr(error)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps({"status": f"{status} OK", "payload": payload}, indent=4).encode())

            do_GET = do_POST

        def apply(exported, source=None):
            request = Path(exported.folder, "request.json")
            filled = json.loads(request.read_text()) | {"source": f"{source or exported.folder}/data/"}
            request.write_text(json.dumps(filled))
            address = f"http://127.0.0.1:{server.server_port} --noproxy '*'"
            command = ["bash", "-c", exported.usage.replace("https://NEPTUNE_ENDPOINT:8182", address)]
            return subprocess.run(command, env=os.environ | {"POLL_SECONDS": "0"}, capture_output=True, text=True)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield apply
            finally:
                server.shutdown()
