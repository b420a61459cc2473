"""The pool of connections, with no hidden retries."""

import socket
import ssl
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import LocationParseError, NewConnectionError
from urllib3.util import Url, parse_url

from stand_uploader.s3 import transport
from stand_uploader.settings import Store, WrongSettings


def connection_pool(store: Store, size: int) -> urllib3.PoolManager:
    """The pool follows no redirect, since a venue's login page would be sent the photo."""
    options: dict[str, Any] = {"maxsize": size, "retries": False, "timeout": transport.STALL_S}
    if store.endpoint.startswith("https:"):
        options["ssl_context"] = _tls_context(store)
    if proxy := proxy_for(store):
        login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth, "latin-1"))
        pool: urllib3.PoolManager = urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)
    else:
        pool = urllib3.PoolManager(**options)
    if sys.platform == "linux":  # other systems run only the office, for which urllib3's own connections will do
        pool.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pool


def proxy_for(store: Store) -> Url | None:
    """The proxy that requests to the server go through."""
    endpoint, proxies = urlsplit(store.endpoint), store.proxies
    address = proxies.https_proxy if endpoint.scheme == "https" else proxies.http_proxy
    if not address:
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]  # slow to import

    if proxy_bypass_environment(endpoint.netloc, {"no": proxies.no_proxy}):
        return None
    with suppress(LocationParseError):
        proxy = parse_url(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise WrongSettings([f"{endpoint.scheme}_proxy: must be an HTTP proxy's address, such as http://host:3128"])


def _tls_context(store: Store) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=store.ca_file)
    except ssl.SSLError:
        raise WrongSettings(["MINIO_CA_FILE: must hold certificates in PEM form"]) from None
    # Python 3.13 sets this flag, which rejects an authority made by plain `openssl req -x509`.
    # The chain and the name are checked without it too.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class _Connection(HTTPConnection):
    """Connects, sends and waits as transport.py says."""

    def _new_conn(self) -> socket.socket:
        try:
            return transport.open_socket(self._dns_host, self.port, self._timeout_s)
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
