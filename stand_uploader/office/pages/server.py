"""Serves the pages with waitress, which reads and writes without a thread, so that slow phones hold none."""

import logging
import signal
import socket
from contextlib import suppress

from waitress.server import create_server

from stand_uploader.errors import UploaderError
from stand_uploader.logs import log
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.booking import MAX_LOGO_BYTES
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.pages.app import FORM_BYTES, create_app
from stand_uploader.office.pages.site import Site
from stand_uploader.threads import share_one_heap

THREADS = 48  # a download holds one for as long as it lasts, and the gallery allows fewer downloads than this
CONNECTIONS = 1000
OPEN_FILES = 4096
UNREAD_S = 120


def serve(office: BackOffice) -> None:
    """Until SIGTERM or Ctrl-C. Work that is cut short is taken up again at the next start."""
    share_one_heap()
    _allow_open_files()
    logging.disable()  # waitress would log paths, and a client's link is a path
    site, listener = Site(office), _listen(*office.settings.office_listen)
    server = create_server(
        create_app(site),
        sockets=[listener],
        ident="stand-uploader",
        threads=THREADS,
        connection_limit=CONNECTIONS,
        asyncore_use_poll=True,
        channel_timeout=60,
        cleanup_interval=10,
        max_request_header_size=2**15,
        max_request_body_size=MAX_LOGO_BYTES + FORM_BYTES,
        inbuf_overflow=2**16,
        # A download waits for its reader, and is never spooled to the disk.
        outbuf_high_watermark=2**19,
        outbuf_overflow=2**23,
        # The https proxy on this machine says who is asking. Nobody else is believed.
        trusted_proxy="::1" if listener.family == socket.AF_INET6 else "127.0.0.1",
        trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"},
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        site.background.start()
        log.info("serving", url=office.settings.office_address)
        server.run()
    site.background.stop()
    log.info("stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        hint = "Stop the program that has this port, or set OFFICE_LISTEN to another address."
        raise UploaderError(OfficeCause.NO_PORT, f"The office cannot listen: {error.strerror}.", hint) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # or a phone that stops reading a download would hold its thread for good
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_S * 1000)
    return listener


def _allow_open_files() -> None:
    """The usual limit of 1,024 is less than the connections and the index's files together."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
