"""TCP for bad connections: connect soon after a drop, keep the router's queue short, and notice a dead peer."""

import errno
import io
import itertools
import os
import select
import selectors
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

STALL_S = 25.0  # for a peer that is alive but moves nothing, such as a proxy whose buffer is full
CONNECT_S = 8.0
NEXT_ATTEMPT_S = 0.25
LEAST_SILENCE_S, MOST_SILENCE_S = 0.6, 6.0
TICK_S = 0.1
QUEUE_S = 0.1
LEAST_WINDOW_BYTES = 2**14
IDLE_KEEPALIVE_S, WAITING_KEEPALIVE_S = 15, 1

TCP_NOTSENT_LOWAT = 25  # Linux's number: some builds of Python lack the name


@dataclass(frozen=True)
class Patience:
    """How the current thread's request waits. `on_wait` is called ten times a second, and may raise to cancel."""

    least_silence_s: float = MOST_SILENCE_S
    on_wait: Callable[[], None] | None = None
    answer_s: float = 0  # on top of the timeout: a proxy may still be passing on the body that it has swallowed
    on_queue: Callable[[], None] = lambda: None  # the round trip has grown, so the connection is full
    began: float = field(default_factory=time.monotonic)

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _patience.set(self)
        try:
            yield
        finally:
            _patience.reset(token)

    def tick(self) -> None:
        if self.on_wait:
            self.on_wait()

    def silence_s(self, since: float) -> float:
        """The longer a request had been under way, the more is lost by giving it up."""
        return min(self.least_silence_s + max(since - self.began, 0) / 2, MOST_SILENCE_S)


_patience = ContextVar("patience", default=Patience())  # noqa: B039


def connect(host: str, port: int, timeout_s: float) -> socket.socket:
    """Starts an attempt every 250 ms, going round the host's addresses, and keeps the first that connects.

    So a dead address costs little, and the end of a drop is noticed at once: the kernel's own retries back off.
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
                try:
                    attempts.register(_start_connecting(addresses[index]), selectors.EVENT_WRITE, index)
                except OSError as error:
                    failed[index] = error
                    continue
                for key, _ in attempts.select(NEXT_ATTEMPT_S):
                    sock = _unregister(attempts, key)
                    if not (code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                        sock.settimeout(timeout_s)
                        return sock
                    sock.close()
                    failed[key.data] = OSError(code, os.strerror(code))
                _patience.get().tick()
            raise TimeoutError("timed out")
        finally:
            for key in list(attempts.get_map().values()):
                _unregister(attempts, key).close()


def _start_connecting(address: Sequence[Any]) -> socket.socket:
    sock = socket.socket(*address[:3])
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Little waits in the kernel, so a send that returns means progress, and a pause frees the bandwidth.
    sock.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, 2**14)
    # Keeps a router from forgetting an idle connection.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, IDLE_KEEPALIVE_S)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4)
    with suppress(OSError):  # BBR keeps its speed despite lost packets, but not every kernel has it
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"bbr")
    if (code := sock.connect_ex(address[4])) not in (0, errno.EINPROGRESS):
        sock.close()
        raise OSError(code, os.strerror(code))
    return sock


def _unregister(attempts: selectors.BaseSelector, key: selectors.SelectorKey) -> socket.socket:
    attempts.unregister(key.fileobj)
    assert isinstance(key.fileobj, socket.socket)
    return key.fileobj


class TcpInfo(NamedTuple):
    """Some fields of Linux's `struct tcp_info`."""

    unanswered_probes: int
    segment_bytes: int
    unacknowledged_segments: int
    since_last_ack_ms: int
    rtt_us: int
    acknowledged_bytes: int
    unsent_bytes: int
    least_rtt_us: int
    bytes_per_s: int

    @classmethod
    def of(cls, sock: socket.socket) -> Self:
        raw = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        return cls(*_TCP_INFO.unpack(raw.ljust(_TCP_INFO.size, b"\0")))

    @property
    def awaits_peer(self) -> bool:
        return self.unacknowledged_segments > 0 or self.unanswered_probes > 1  # one probe may simply be lost

    @property
    def meets_a_queue(self) -> bool:
        return (self.rtt_us - self.least_rtt_us) / 1e6 >= QUEUE_S / 2

    @property
    def has_enough_under_way(self) -> bool:
        """To use all the bandwidth."""
        needed = self.bytes_per_s * (1.25 * self.least_rtt_us / 1e6 + QUEUE_S)
        return self.unacknowledged_segments * self.segment_bytes + self.unsent_bytes > max(needed, LEAST_WINDOW_BYTES)


_TCP_INFO = struct.Struct("=3x B 12x I 4x I 28x I 8x I 48x Q 16x I I 8x Q")


class WatchedSocket:
    """Stands in for a connected socket, plain or TLS, and looks at the kernel's figures whenever it has to wait.

    A peer that acknowledges nothing is dead within seconds. One that is only slow has the whole timeout.
    """

    def __init__(self, sock: Any, stall_s: float) -> None:
        self._sock = sock
        self._tcp: socket.socket = getattr(sock, "socket", sock)  # TLS inside a proxy's TLS has one more layer
        self._stall_s = stall_s
        self._keepalive_s = IDLE_KEEPALIVE_S
        self._has_bbr = self._tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).startswith(b"bbr")
        sock.settimeout(TICK_S)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sock, name)

    def settimeout(self, seconds: float | None) -> None:
        self._stall_s = seconds or STALL_S

    def sendall(self, data: bytes) -> None:
        waits, left = self._waits(), memoryview(data)
        # Without BBR, TCP sends until the router's queue overflows, and a new preview waits behind all of it.
        while (info := TcpInfo.of(self._tcp)).meets_a_queue:
            _patience.get().on_queue()
            if self._has_bbr or not info.has_enough_under_way or self._has_ended(within_s=TICK_S / 10):
                break
            next(waits)
        while left:
            with suppress(TimeoutError):
                left = left[self._sock.send(left) :]
                continue
            if self._has_ended(within_s=0):
                raise BrokenPipeError("the peer has hung up")  # urllib3 then looks for an early answer
            next(waits)

    def recv_into(self, buffer: Any) -> int:
        waits = self._waits(_patience.get().answer_s)
        try:
            while True:
                with suppress(TimeoutError):
                    return int(self._sock.recv_into(buffer))
                # With nothing left to send, only a probe can show that the peer is gone.
                self._keep_alive(WAITING_KEEPALIVE_S)
                next(waits)
        finally:
            self._keep_alive(IDLE_KEEPALIVE_S)

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Incoming(self, self._sock.makefile("rb")))

    def _waits(self, extra_s: float = 0) -> Iterator[None]:
        """Each step raises if it is time to give up."""
        patience, acknowledged = _patience.get(), 0
        moved_at = heard_at = time.monotonic() - TICK_S
        while True:
            patience.tick()
            info, now = TcpInfo.of(self._tcp), time.monotonic()
            heard_at = max(heard_at, now - info.since_last_ack_ms / 1000) if info.awaits_peer else now
            if now - heard_at > patience.silence_s(heard_at) + 2 * info.rtt_us / 1e6:
                # Closing must not go on sending what is left, should the connection come back.
                self._tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                raise ConnectionAbortedError("the peer acknowledges nothing")
            if info.acknowledged_bytes > acknowledged:
                acknowledged, moved_at = info.acknowledged_bytes, now
            if now - moved_at > self._stall_s + (0 if info.unsent_bytes else extra_s):
                raise TimeoutError("timed out")
            yield

    def _has_ended(self, *, within_s: float) -> bool:
        """Waits for a reset, or for the peer to close its side."""
        poll = select.poll()
        poll.register(self._tcp, select.POLLRDHUP)
        return bool(poll.poll(within_s * 1000))

    def _keep_alive(self, after_s: int) -> None:
        if after_s != self._keepalive_s:
            self._keepalive_s = after_s
            self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, after_s)
            self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, min(after_s, 5))


class _Incoming(io.RawIOBase):
    """The socket's own file cannot be read after a timeout. It is held only to keep the socket open."""

    def __init__(self, sock: WatchedSocket, own_file: io.IOBase) -> None:
        self._sock, self._own_file = sock, own_file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._sock.recv_into(buffer)

    def close(self) -> None:
        self._own_file.close()
        super().close()
