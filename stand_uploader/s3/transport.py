"""Connections and time: a pool with no hidden retries, and the server's clock."""

import socket
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import urllib3

from stand_uploader.settings import Store, WrongSettings

STALL_S = 25.0
SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    # Little waits in the kernel, so a send that returns means progress, and a pause frees the line.
    (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2**14),
    # A router that forgot an idle connection is found out before the next photo needs it.
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4),
]


def connection_pool(store: Store, size: int) -> urllib3.PoolManager:
    """Follows no redirect: a portal would be sent the photo."""
    context = None
    if store.endpoint.startswith("https:"):
        try:
            context = ssl.create_default_context(cafile=store.ca_file)
        except ssl.SSLError:
            raise WrongSettings(["MINIO_CA_FILE: must hold certificates in PEM form"]) from None
    return urllib3.PoolManager(
        maxsize=size, retries=False, timeout=STALL_S, ssl_context=context, socket_options=SOCKET_OPTIONS
    )


class ServerClock:
    """The server's time once it has told us, whatever the stand's clock does afterwards."""

    def __init__(self) -> None:
        self._at_boot: float | None = None

    def now(self) -> float:
        return time.time() if self._at_boot is None else self._at_boot + _uptime()

    @property
    def skew_s(self) -> float | None:
        """How far the server is ahead of the stand, if known."""
        return None if self._at_boot is None else self.now() - time.time()

    def learn(self, date_header: str) -> None:
        with suppress(ValueError, OverflowError):
            at_boot = parsedate_to_datetime(date_header).timestamp() - _uptime()
            # The header counts whole seconds; following its rounding would make the clock shiver.
            if self._at_boot is None or abs(at_boot - self._at_boot) > 5:
                self._at_boot = at_boot


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
