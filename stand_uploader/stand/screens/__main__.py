"""The pages' process. It is given an open port, and ends when the service closes its standard input."""

import logging
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress
from typing import Any, NoReturn

NICENESS = 10


def main() -> None:
    # Ctrl-C reaches this process too. The pages stay up while the service finishes its uploads.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.nice(NICENESS)
    serve(socket.socket(fileno=int(sys.argv[1])))


def receive() -> Any:
    try:
        return pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        os._exit(0)  # the service has gone


def send(message: object) -> None:
    """Sends the service a message, in one short write so that two threads' messages cannot mix."""
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), pickle.dumps(message))


def serve(listener: socket.socket) -> None:
    # Imported only now, so that loading them runs at the lower priority.
    from waitress.server import create_server

    from stand_uploader import logs
    from stand_uploader.stand.screens.app import create_app
    from stand_uploader.stand.screens.subscriber import Subscriber
    from stand_uploader.threads import share_one_heap, spawn

    share_one_heap()
    settings = receive()
    logs.configure(settings.log_level, settings.log_format)
    logging.disable()  # waitress would log each request of a flood
    subscriber = Subscriber(send)
    server = create_server(
        create_app(settings, subscriber),
        sockets=[listener],
        ident="stand-uploader",
        threads=12,  # a browser may ask for six thumbnails at once
        clear_untrusted_proxy_headers=False,  # gate.py needs them, to recognise a proxy
        # These limit the memory that clients can take up, and keep waitress from buffering on the disk.
        connection_limit=64,
        channel_timeout=10,
        cleanup_interval=5,
        max_request_header_size=2**14,
        max_request_body_size=2**10,
        outbuf_high_watermark=2**19,
        outbuf_overflow=2**26,
        asyncore_loop_timeout=5,
    )

    def follow() -> NoReturn:
        while True:
            subscriber.update(receive())

    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), b"ready\n")
    subscriber.update(receive())
    spawn("state", follow)
    server.run()


main()
