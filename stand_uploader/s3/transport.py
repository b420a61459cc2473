"""Sends and receives on a bad line: it keeps the router's queue short, and soon notices a dead connection.

A plain timeout cannot tell a dead connection from a slow one. The kernel can, since it knows when the peer last
acknowledged anything. So whenever a socket has to wait, this code reads the kernel's figures. Only Linux runs it.
"""

import io
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from stand_uploader.s3 import connecting
from stand_uploader.s3.connecting import IDLE_KEEPALIVE_S, SpareConnection

STALL_S = 25.0  # how long a peer may be alive and yet take nothing, as a proxy does whose buffer is full
LEAST_SILENCE_S, MOST_SILENCE_S = 0.6, 6.0  # how long a peer may acknowledge nothing, on top of two round trips
IDLE_S = 1.0  # a connection that was unused for this long may have been forgotten by a router
TICK_S = 0.1
QUEUE_S = 0.1  # the delay that our own bytes may cause in the router's queue
LEAST_WINDOW_BYTES = 2**14
WAITING_KEEPALIVE_S = 1


@dataclass(frozen=True)
class Patience:
    """How the current thread's request waits. urllib3 cannot pass this to a socket, so it is a context variable."""

    least_silence_s: float = MOST_SILENCE_S
    on_wait: Callable[[], None] | None = None  # is called ten times a second or more, and may raise to cancel
    answer_s: float = 0  # extra time for the answer, since a proxy may still be passing on a body that it has buffered
    on_queue: Callable[[], None] = lambda: None  # is called when the round trip has grown, which means a full line
    spare: SpareConnection | None = None  # only for a request that gets a second try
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
        """How long a silence may last. The longer the request had been under way, the more is lost by giving up."""
        return min(self.least_silence_s + max(since - self.began, 0) / 2, MOST_SILENCE_S)


_patience = ContextVar("patience", default=Patience())  # noqa: B039


def open_socket(host: str, port: int, timeout_s: float) -> socket.socket:
    """For the current thread's request: its spare connection if that is ready, or else a new one."""
    patience, timeout_s = _patience.get(), min(timeout_s, connecting.CONNECT_S)
    sock = (patience.spare and patience.spare.take()) or connecting.connect(host, port, timeout_s, patience.tick)
    sock.settimeout(timeout_s)
    return sock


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
        """Whether the unacknowledged bytes already fill the line, so that more would only lengthen the queue."""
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
        """Call `next` on this after each fruitless wait. It raises when it is time to give up."""
        patience, acknowledged = _patience.get(), 0
        moved_at = heard_at = time.monotonic() - TICK_S
        while True:
            patience.tick()
            info, now = TcpInfo.of(self._tcp), time.monotonic()
            heard_at = max(heard_at, now - info.since_last_ack_ms / 1000) if info.awaits_peer else now
            is_silent = now - heard_at > patience.silence_s(heard_at) + 2 * info.rtt_us / 1e6
            may_be_forgotten = info.awaits_peer and now - info.since_last_ack_ms / 1000 < patience.began - IDLE_S
            spare = patience.spare if may_be_forgotten else None
            if is_silent or (spare and spare.is_answered):
                # Closing must not go on sending what is left, should the connection come back.
                self._tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                raise ConnectionAbortedError("the peer acknowledges nothing")
            if info.acknowledged_bytes > acknowledged:
                acknowledged, moved_at = info.acknowledged_bytes, now
            if now - moved_at > self._stall_s + (0 if info.unsent_bytes else extra_s):
                raise TimeoutError("timed out")
            if spare:
                spare.wait(self._tcp, TICK_S / 10)
            else:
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
    """Reads an answer through a WatchedSocket.

    The file that the socket itself makes is unusable after one timeout. It is held only to keep the socket open.
    """

    def __init__(self, sock: WatchedSocket, own_file: io.IOBase) -> None:
        self._sock, self._own_file = sock, own_file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._sock.recv_into(buffer)

    def close(self) -> None:
        self._own_file.close()
        super().close()
