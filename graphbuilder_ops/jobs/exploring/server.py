"""The server of `graphbuilder explore`: on loopback, with data only for requests that carry its token."""

import contextlib
import errno
import hmac
import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.jobs.exploring.serving import Reply, is_data, refusal, reply

_HOST = "127.0.0.1"
_HOST_NAMES = (_HOST, "localhost", "[::1]")  # any other name is a foreign site's, which was pointed at this machine


class PageServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, graph: str, port: int = 0) -> None:
        self.graph, self.token = graph, secrets.token_urlsafe(24)
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            problem = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
            raise GraphBuilderError(f"Port {port} {problem}. Leave --port out to get a free one.") from None

    @property
    def url(self) -> str:
        """The page moves the token from its address into a header. A cookie would also go to other local ports."""
        return f"http://{_HOST}:{self.server_port}/?token={self.token}"


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the user went on to another view
            super().handle()

    def do_GET(self) -> None:
        answer = self._answer()
        self.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": str(len(answer.body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def _answer(self) -> Reply:
        host = self.headers.get("Host", "")
        if host not in _HOST_NAMES and host.rpartition(":")[0] not in _HOST_NAMES:
            return refusal(403, f"Open this page as {_HOST}.")
        address = urlsplit(self.path)
        path, parameters = address.path.removeprefix("/"), dict(parse_qsl(address.query, keep_blank_values=True))
        token = parameters.pop("token", None) or self.headers.get("X-Token", "")
        if is_data(path) and not hmac.compare_digest(token.encode(), self.server.token.encode()):
            return refusal(403, "This page needs its token. Open the address that `graphbuilder explore` printed.")
        return reply(self.server.graph, path, parameters)

    def log_message(self, format: str, *args: Any) -> None:
        """Addresses hold the token and the graph's keys."""
