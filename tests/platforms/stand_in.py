"""A read-only S3, after Amazon's API reference, for what MinIO cannot hold: any key at all. It can speak TLS."""

import contextlib
import hashlib
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape


def _etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def _listing(objects, prefix="", delimiter="", **_):
    entries = {}
    for key in sorted(key for key in objects if key.startswith(prefix)):
        if delimiter and (end := key.find(delimiter, len(prefix))) >= 0:
            entries[key[: end + 1]] = f"<CommonPrefixes><Prefix>{escape(key[: end + 1])}</Prefix></CommonPrefixes>"
        else:
            facts = f"<Size>{len(objects[key])}</Size><ETag>{_etag(objects[key])}</ETag>"
            entries[key] = (
                f"<Contents><Key>{escape(key)}</Key>{facts}<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            )
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{''.join(entries.values())}</ListBucketResult>".encode()


@contextlib.contextmanager
def serving(objects, tls=None):
    """Yield the endpoint and the headers of all requests. Every bucket holds `objects`, by key."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append(self.headers)
            url = urlsplit(self.path)
            key, query = unquote(url.path[1:].partition("/")[2]), dict(parse_qsl(url.query))
            if "list-type" in query:
                return self.answer(200, _listing(objects, **query))
            if (data := objects.get(key)) is None:
                return self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
            facts = {"ETag": _etag(data), "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
            if "Range" not in self.headers:
                return self.answer(200, data, facts)
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            span = range(len(data))[slice(int(first), int(last or len(data)) + 1) if first else slice(-int(last), None)]
            facts["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{len(data)}"
            return self.answer(206, data[span.start : span.stop], facts)

        def answer(self, status, data, headers=None):
            self.send_response_only(status)
            for name, value in {"Content-Length": len(data), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def private_authority(folder):
    """The PEM file of a new authority, and the TLS settings of a server on loopback whose certificate it signed."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    authority = ["-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem", "-addext", "keyUsage=keyCertSign"]
    server = ["-subj", "/CN=s3", "-keyout", "s3.key", "-out", "s3.pem", "-CA", "ca.pem", "-CAkey", "ca.key"]
    server += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for options in (authority, server):
        subprocess.run([*new, *options], cwd=folder, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(folder / "s3.pem", folder / "s3.key")
    return folder / "ca.pem", tls
