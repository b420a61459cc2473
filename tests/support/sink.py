"""The least S3 endpoint that checks bytes, at native speed. It keeps no object, only when each arrived.

An emulated MinIO is so slow that it would hide the client from a benchmark.
"""

import base64
import hashlib
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import trustme


class Arrival(NamedTuple):
    at: float
    size: int
    sha256: str  # of the original, from the metadata


class Sink(ThreadingHTTPServer):
    access_key, secret_key, ca_file = "sink", "sink-secret", None
    request_queue_size = 64

    def __init__(self, tls=None):
        """`tls` is a folder for the certificate of a new authority."""
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            authority, context, self.ca_file = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), tls / "ca.pem"
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.stored = {}
        self.large = []  # names of those over 300 kB, to find among many small ones
        self.arrived = threading.Condition()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed in mid-body all the time."""

    def until(self, condition, timeout=600):
        with self.arrived:
            value = self.arrived.wait_for(condition, timeout)
        assert value, "the objects did not arrive"
        return value


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_PUT(self):
        # Whichever checksum the client sends is the one that is checked.
        name, stated = next((n, self.headers[h]) for n, h in CHECKSUMS.items() if h in self.headers)
        hasher, size, buffer = hashlib.new(name), int(self.headers["Content-Length"]), memoryview(bytearray(2**18))
        left = size
        while left:
            if not (count := self.rfile.readinto(buffer[:left])):
                raise ConnectionResetError
            hasher.update(buffer[:count])
            left -= count
        if base64.b64encode(hasher.digest()).decode() != stated:
            return self.answer(400, {})
        with self.server.arrived:
            self.server.stored[path := self.path.partition("?")[0]] = Arrival(
                time.monotonic(), size, self.headers["x-amz-meta-sha256"]
            )
            if size > 300_000:
                self.server.large.append(path)
            self.server.arrived.notify_all()
        return self.answer(200, {"ETag": f'"{hasher.hexdigest()[:32]}"', CHECKSUMS[name]: stated})

    def do_HEAD(self):
        """Says of every object that it holds its metadata's hash, which is true of originals."""
        if not (found := self.server.stored.get(self.path.partition("?")[0])):
            return self.answer(404, {})
        checksum = base64.b64encode(bytes.fromhex(found.sha256)).decode()
        facts = {"ETag": '"0"', "Content-Length": found.size, "x-amz-meta-sha256": found.sha256}
        return self.answer(200, facts | {CHECKSUMS["sha256"]: checksum})

    def do_GET(self):
        """Like a key that may only put, so no upload is resumed."""
        body = b"<Error><Code>AccessDenied</Code></Error>"
        self.answer(403, {"Content-Length": len(body)})
        self.wfile.write(body)

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0, "x-amz-request-id": "sink"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


CHECKSUMS = {"sha256": "x-amz-checksum-sha256", "md5": "Content-MD5"}
