"""A proxy in front of the tests' S3 server, which spoils chosen requests."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HANG = "hang"
_CODES = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown"}


@contextlib.contextmanager
def faulty_s3(upstream, decide=lambda method, path: (True, None), allows=lambda request: True):
    """Yield an endpoint. `decide(method, path)` gives (whether S3 gets the request, None or a status or HANG).

    `allows(request)` stands for a policy, and may take its time.
    """
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = b"".join(self.chunks()) if self.headers.get("Transfer-Encoding") else b""
            body += self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with lock:
                arrives, spoilt = decide(self.command, self.path)
            if not allows(self):
                arrives, spoilt = False, 403
            answer = self.forward(body) if arrives else None
            if spoilt == HANG:
                self.rfile.read()  # until the client gives up
                self.close_connection = True
            elif spoilt:
                error = f"<Error><Code>{_CODES[spoilt]}</Code><Message>Injected</Message></Error>".encode()
                self.answer(spoilt, [("Content-Length", len(error))], b"" if self.command == "HEAD" else error)
            else:
                self.answer(*answer)

        def chunks(self):
            """With their framing, as they are sent on unchanged."""
            size = None
            while size != 0:
                size = int(line := self.rfile.readline(), 16)
                yield line + self.rfile.read(size + 2)

        def forward(self, body):
            with contextlib.closing(http.client.HTTPConnection(urlsplit(upstream).netloc)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                response = server.getresponse()
                data = response.read()
            headers = {name.title(): value for name, value in response.getheaders()}
            if headers.pop("Transfer-Encoding", None):
                headers["Content-Length"] = len(data)
            return response.status, headers.items(), data

        def answer(self, status, headers, data):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
