"""Keeps the server's process running, and feeds it. Only this thread ever waits for it."""

import os
import pickle
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, NoReturn

import stand_uploader
from stand_uploader.errors import Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.service import Service
from stand_uploader.settings import Settings
from stand_uploader.threads import pause
from stand_uploader.web.publisher import Publisher

TOPIC = "pages"
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 15.0
BETWEEN_NEWS_S = 0.025  # so a backlog's many steps travel together


def supervise(settings: Settings, service: Service, publisher: Publisher) -> NoReturn:
    assert settings.http_listen
    host, port = settings.http_listen
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    pause_s = FIRST_PAUSE_S
    while True:
        began = time.monotonic()
        try:
            server = _launch(host, port)
        except (OSError, TypeError) as error:  # the second is for a name that cannot be a host's
            why = str(getattr(error, "strerror", error)).partition(" (while")[0]
            text = f"The pages cannot be served on {address}: {why}."
            fix = "Stop the program that uses the port, or change HTTP_LISTEN. Uploads go on meanwhile."
        else:
            with suppress(BrokenPipeError), server:
                assert server.stdin and server.stdout
                _send(settings, server.stdin)
                if server.stdout.readline():
                    service.clear(TOPIC)
                    log.info("serving pages", attendant=f"http://{address}/", guest=f"http://{address}/guest")
                    _feed(publisher, server.stdin)
            text = f"The pages' server ended with status {server.wait()}."
            fix = "Nothing to do: it is started again. Uploads go on meanwhile."
        service.report(TOPIC, Problem(StandCause.NO_PAGES, text, fix))
        pause_s = FIRST_PAUSE_S if time.monotonic() - began > LONGEST_PAUSE_S else min(pause_s * 2, LONGEST_PAUSE_S)
        pause(pause_s)


def _launch(host: str, port: int) -> subprocess.Popen[bytes]:
    """The port is opened here, so a busy one costs no process."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, dualstack_ipv6=host == "::") as listener:
        return subprocess.Popen(
            [sys.executable, "-m", "stand_uploader.web", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(stand_uploader.__file__).parents[1],  # where `-m` finds this very code
            env={name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
        )


def _feed(publisher: Publisher, pipe: IO[bytes]) -> NoReturn:
    sent: set[str] = set()
    while True:
        publisher.changed.clear()
        news = publisher.news()
        _send(replace(news, previews={key: news.previews[key] for key in news.previews.keys() - sent}), pipe)
        sent = set(news.previews)
        pause(BETWEEN_NEWS_S)
        publisher.changed.wait()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
