"""The pool of connections, with no hidden retries."""

import socket
import ssl

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import NewConnectionError

from stand_uploader.s3 import transport
from stand_uploader.settings import Store, WrongSettings


def connection_pool(store: Store, size: int) -> urllib3.PoolManager:
    """Follows no redirect: a portal would be sent the photo."""
    context = None
    if store.endpoint.startswith("https:"):
        try:
            context = ssl.create_default_context(cafile=store.ca_file)
        except ssl.SSLError:
            raise WrongSettings(["MINIO_CA_FILE: must hold certificates in PEM form"]) from None
    pool = urllib3.PoolManager(maxsize=size, retries=False, timeout=transport.STALL_S, ssl_context=context)
    pool.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pool


class _Connection(HTTPConnection):
    """Connects, sends and waits as transport.py says."""

    def _new_conn(self) -> socket.socket:
        try:
            return transport.connect(self._dns_host, self.port, min(self._timeout_s, transport.CONNECT_S))
        except (OSError, UnicodeError) as error:
            raise NewConnectionError(self, str(error)) from error

    def connect(self) -> None:
        super().connect()
        self.sock = transport.WatchedSocket(self.sock, self._timeout_s)

    @property
    def _timeout_s(self) -> float:
        return self.timeout if isinstance(self.timeout, int | float) else transport.STALL_S


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection
