"""Opens TCP connections that suit a bad line. Only Linux runs this; pool.py decides."""

import errno
import itertools
import os
import select
import selectors
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

CONNECT_S = 8.0
NEXT_ATTEMPT_S = 0.25
IDLE_KEEPALIVE_S = 15
TCP_NOTSENT_LOWAT = 25  # Linux's number: some builds of Python lack the name


def connect(host: str, port: int, timeout_s: float, on_wait: Callable[[], None]) -> socket.socket:
    """Starts an attempt every 250 ms, going round the host's addresses, and keeps the first that connects.

    So a dead address costs little, and the end of a drop is noticed at once, whereas the kernel's own retries back off.
    """
    addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    deadline, failed = time.monotonic() + timeout_s, dict[int, OSError]()
    with selectors.DefaultSelector() as attempts:
        try:
            for index in itertools.cycle(range(len(addresses))):
                if len(failed) == len(addresses):
                    raise failed[max(failed)]
                if time.monotonic() > deadline:
                    break
                if index in failed:
                    continue
                family, *_, address = addresses[index]
                try:
                    attempts.register(_start_connecting(family, address), selectors.EVENT_WRITE, index)
                except OSError as error:
                    failed[index] = error
                    continue
                for key, _ in attempts.select(NEXT_ATTEMPT_S):
                    sock = _unregister(attempts, key)
                    if not (code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                        return sock
                    sock.close()
                    failed[key.data] = OSError(code, os.strerror(code))
                on_wait()
            raise TimeoutError("timed out")
        finally:
            for key in list(attempts.get_map().values()):
                _unregister(attempts, key).close()


class SpareConnection:
    """A second connection for one request, opened when the first had been idle and now acknowledges nothing.

    A router that has forgotten a connection drops its packets without a word, which looks just like a slow line. The
    spare crosses the same line, and sets off later. So if it is answered first, the old connection is dead.
    """

    def __init__(self) -> None:
        self._sock: socket.socket | None = None
        self._events = 0

    @property
    def is_answered(self) -> bool:
        """A refusal is an answer too."""
        return bool(self._events)

    def wait(self, beside: socket.socket, seconds: float) -> None:
        """Waits for an answer. The first call starts to connect, to the same address as `beside`."""
        try:
            self._sock = self._sock or _start_connecting(beside.family, beside.getpeername())
        except OSError:
            self._events = select.POLLERR
            return
        poll = select.poll()
        poll.register(self._sock, select.POLLOUT)
        self._events = sum(events for _, events in poll.poll(seconds * 1000))

    def take(self) -> socket.socket | None:
        """Hands the socket over for the request's second try, if it has connected."""
        if self._events != select.POLLOUT:
            return None
        sock, self._sock, self._events = self._sock, None, 0
        return sock

    def close(self) -> None:
        if self._sock:
            self._sock.close()


def _start_connecting(family: int, address: Sequence[Any]) -> socket.socket:
    sock = socket.socket(family, socket.SOCK_STREAM)
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Few unsent bytes may wait in the kernel. So a send that returns means progress, and a pause frees the line.
    sock.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, 2**14)
    # Keepalive probes stop a router from forgetting an idle connection.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, IDLE_KEEPALIVE_S)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4)
    with suppress(OSError):  # BBR keeps its speed despite lost packets, but not every kernel has it
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"bbr")
    if (code := sock.connect_ex(tuple(address))) not in (0, errno.EINPROGRESS):
        sock.close()
        raise OSError(code, os.strerror(code))
    return sock


def _unregister(attempts: selectors.BaseSelector, key: selectors.SelectorKey) -> socket.socket:
    attempts.unregister(key.fileobj)
    assert isinstance(key.fileobj, socket.socket)
    return key.fileobj
