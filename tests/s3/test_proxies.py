"""The ways to a server: HTTP proxies, a private certificate authority, and a name with a dead address."""

import base64
import json
import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
import trustme

from stand_uploader.errors import RetryableError
from stand_uploader.s3 import connecting
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import look_up
from stand_uploader.settings import Source
from tests.support import photos
from tests.support.proxy import Proxy
from tests.support.waiting import free_port

LOGIN = b"Basic " + base64.b64encode(b"venue:p@ss")


class Forwarding(StreamRequestHandler):
    """An HTTP proxy that wants a login. It connects to the loopback port of whatever host it is asked for."""

    rbufsize = 0

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        method, target, _ = head.decode().split(maxsplit=2)
        if LOGIN not in head:
            self.wfile.write(b"HTTP/1.1 407 Log in\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        port = urlsplit(target if "//" in target else f"//{target}").port
        with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(head + b"\r\n")  # MinIO accepts a whole URL in the request line
            other = {self.request: server, server: self.request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


@pytest.fixture
def gate():
    with ThreadingTCPServer(("127.0.0.1", 0), Forwarding) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def look(stand):
    """None if the server says that there is no such object, else the cause of the error."""
    try:
        return look_up(Bucket(Source(stand.env_file, {}).office().store), stand.bucket, "nothing")
    except RetryableError as error:
        return error.cause


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_that_only_the_proxy_can_find(stand, gate, scheme):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("photos.invalid").configure_cert(tls)
    authority.cert_pem.write_to_path(stand.root / "ca.pem")
    variable = f"{scheme}_proxy"
    with Proxy(stand.server.port, tls) as secure:
        port = secure.port if scheme == "https" else stand.server.port
        stand.configure(MINIO_ENDPOINT=f"{scheme}://photos.invalid:{port}", MINIO_CA_FILE="ca.pem")
        for wrong in (gate, f"127.0.0.1:{free_port()}"):
            stand.configure(**{variable: wrong})
            assert look(stand) == "proxy"

        stand.configure(**{variable: f"http://venue:p%40ss@{gate}"})
        stand.drop("a.jpg", data := photos.jpeg())
        result = stand.run("run", "--once")
        assert (result.returncode, "p%40ss" in result.stderr) == (0, False), result.stderr
        stand.assert_in_bucket([data])
        exported = stand.run("export", stand.root / "out")
        assert exported.returncode == 0, exported.stderr


def test_no_proxy_in_the_environment_wins_over_the_file_s_proxy(stand):
    stand.configure(http_proxy=f"127.0.0.1:{free_port()}")
    checks = json.loads(stand.run("doctor", "--json", env={"no_proxy": "127.0.0.1"}).stdout)["checks"]
    assert {check["name"]: check["result"] for check in checks}["write"] == "ok"


@pytest.mark.needs("openssl")
def test_an_authority_from_plain_openssl_is_accepted_and_still_checked(stand, monkeypatch):
    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=stand.root, check=True, capture_output=True)

    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name in ("ca", "other"):
        openssl(f"req -x509 {new_key} -subj /CN={name} -keyout {name}.key -out {name}.pem")
    openssl(f"req {new_key} -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.csr")
    openssl("x509 -req -in server.csr -copy_extensions copy -CA ca.pem -CAkey ca.key -out server.pem")
    tls, default_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context
    tls.load_cert_chain(Path(stand.root, "server.pem"), Path(stand.root, "server.key"))

    def as_from_python_3_13(**options):
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    with Proxy(stand.server.port, tls) as secure:
        for host, authority, cause in [
            ("127.0.0.1", "ca.pem", None),
            ("127.0.0.1", "other.pem", "certificate"),
            ("localhost", "ca.pem", "certificate"),
        ]:
            stand.configure(MINIO_ENDPOINT=f"https://{host}:{secure.port}", MINIO_CA_FILE=authority)
            assert look(stand) == cause


@pytest.mark.timeout(connecting.CONNECT_S, func_only=True)
def test_a_dead_ipv6_address_is_not_waited_for(stand, monkeypatch):
    """A listener whose backlog is full ignores new connections, as a dead address does."""
    dead = socket.create_server(("::1", 0), family=socket.AF_INET6, backlog=0)
    with dead, socket.create_connection(dead.getsockname()[:2]):
        addresses = [
            (socket.AF_INET6, socket.SOCK_STREAM, 0, "", dead.getsockname()),
            (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", stand.server.port)),
        ]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: addresses)
        stand.configure(MINIO_ENDPOINT="http://photos.invalid")
        assert look(stand) is None
