"""A venue's network, on loopback: an HTTP proxy that does to each request whatever `fault` says."""

import http.client
import io
import socket
import struct
import threading
import time
from contextlib import suppress

from tests.support.waiting import free_port


class Proxy:
    """`fault` takes an Exchange. With `only`, it applies to requests whose path holds that text."""

    def __init__(self, target_port, tls=None):
        self.target_port, self.tls = target_port, tls
        self.fault, self.only = None, ""
        self.seen, self.in_flight, self.most_in_flight = [], set(), 0
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._bandwidth, self._free_at = threading.Lock(), 0.0
        self._clients, self._accepting = set(), None
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # A small buffer, so that a slow connection pushes back on the sender as a real one does.
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**15)
        self._listener.bind(("127.0.0.1", self.port))
        self.up()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.down()
        self._listener.close()

    def set(self, fault, only=""):
        self.only, self.fault = only, fault

    def up(self, fault=None):
        self.set(fault)
        if not self._accepting:
            self._listener.listen(64)
            self._accepting = threading.Thread(target=self._accept, daemon=True)
            self._accepting.start()

    def down(self):
        """Connections are refused."""
        if self._accepting:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._accepting.join()
            self._accepting = None
        self.hang_up()

    def hang_up(self):
        for client in list(self._clients):
            with suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)

    def puts(self, part=""):
        return [each for each in self.seen if each.method == "PUT" and part in each.path]

    def share_bandwidth(self, size, bytes_per_s):
        with self._bandwidth:
            self._free_at = max(self._free_at, time.monotonic() - 0.002) + size / bytes_per_s
            wait_s = self._free_at - time.monotonic()
        time.sleep(max(wait_s, 0))

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.tls:
                    client = self.tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
                self._clients.add(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError, http.client.HTTPException), client, client.makefile("rb") as stream:
            while line := stream.readline():
                exchange = Exchange(self, client, stream, line)
                self.seen.append(exchange)
                self.in_flight.add(exchange)
                self.most_in_flight = max(self.most_in_flight, len(self.in_flight))
                try:
                    ((self.only in exchange.path and self.fault) or Exchange.forward)(exchange)
                finally:
                    self.in_flight.discard(exchange)
        self._clients.discard(client)


class Exchange:
    def __init__(self, proxy, client, stream, line):
        self.proxy, self._client, self._stream, self._line = proxy, client, stream, line
        self.method, self.path, _ = line.decode().split()
        self.headers = http.client.parse_headers(stream)
        self.size = self._left = int(self.headers.get("Content-Length", 0))
        self.at, self.status = time.monotonic(), None

    def forward(self, *, bytes_per_s=None, halfway=None, garble=False, edit_answer=None):
        """`halfway` is called in mid-body, and `edit_answer` with the server's response."""
        with socket.create_connection(("127.0.0.1", self.proxy.target_port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            head = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
            server.sendall(self._line + head.encode("latin-1") + b"\r\n")
            for chunk in self._body(4096 if bytes_per_s or halfway else 2**16):
                if halfway and self._left < self.size / 2:
                    halfway()
                    halfway = None
                if bytes_per_s:
                    self.proxy.share_bandwidth(len(chunk), bytes_per_s)
                with suppress(OSError):  # the server may have answered early
                    server.sendall(chunk[:-1] + bytes([chunk[-1] ^ 1]) if garble and not self._left else chunk)
            with http.client.HTTPResponse(server, method=self.method) as response:
                response.begin()
                body = response.read()
        del response.headers["Transfer-Encoding"]
        if edit_answer:
            edit_answer(response)
        self.answer(response.status, body, response.headers)

    def answer(self, status, body=b"", headers=None):
        for _ in self._body(2**16):
            pass
        headers = {name.title(): value for name, value in (headers or {"Content-Type": "text/html"}).items()}
        head = "".join(f"{name}: {value}\r\n" for name, value in ({"Content-Length": len(body)} | headers).items())
        self.status = status
        self.proxy.in_flight.discard(self)
        self._client.sendall(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + (b"" if self.method == "HEAD" else body))

    def hang_up_unread(self, answer, until):
        """Answers and closes its side, but reads no more and sends no reset."""
        self._client.sendall(answer)
        self._client.shutdown(socket.SHUT_WR)
        until.wait()
        self.reset()

    def swallow(self):
        """Takes the whole body at once."""
        self._stream = io.BytesIO(self._stream.read(self.size))

    def reset(self, *_):
        self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raise ConnectionResetError

    def _body(self, step):
        while self._left:
            if not (chunk := self._stream.read(min(step, self._left))):
                raise ConnectionResetError
            self._left -= len(chunk)
            yield chunk


def slow(bytes_per_s):
    return lambda exchange: exchange.forward(bytes_per_s=bytes_per_s)


def buffers(bytes_per_s):
    def fault(exchange):
        exchange.swallow()
        exchange.forward(bytes_per_s=bytes_per_s)

    return fault


def refuses_over(size):
    """With a provisioned key, any larger original then goes in pieces."""
    return lambda exchange: (page(413) if exchange.size > size else Exchange.forward)(exchange)


def held_until(event):
    """Silent in mid-body until the event is set."""
    return lambda exchange: exchange.forward(halfway=event.wait)


def reset_mid_body(exchange):
    exchange.forward(halfway=exchange.reset)


def answer_lost(exchange):
    exchange.forward(edit_answer=exchange.reset)


def garbled(exchange):
    exchange.forward(garble=True)


def page(status, body=b"<html><body>Welcome to the Grand H\xf4tel. Please log in.<br></body></html>", **headers):
    return lambda exchange: exchange.answer(status, body, {"Content-Type": "text/html"} | headers)


def s3_error(status, code):
    body = f"<?xml version='1.0'?><Error><Code>{code}</Code><Message>As the test asks.</Message></Error>"
    return lambda exchange: exchange.answer(status, body.encode(), {"Content-Type": "application/xml"})
