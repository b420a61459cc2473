"""Keeps the pages' process running, sends it the state, and passes its messages on. No upload waits for it."""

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
from stand_uploader.stand.screens.feed import StateFeed
from stand_uploader.stand.screens.state import Done
from stand_uploader.stand.service import Service
from stand_uploader.threads import pause, spawn

TOPIC = "pages"
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 15.0
BETWEEN_STATES_S = 0.025  # so that a backlog's many steps are sent as one state


def supervise(service: Service, feed: StateFeed) -> NoReturn:
    settings = service.settings
    assert settings.http_listen
    host, port = settings.http_listen
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    pause_s = FIRST_PAUSE_S
    while True:
        began = time.monotonic()
        try:
            server = _launch(host, port)
        except (OSError, TypeError) as error:  # TypeError: the host name cannot be encoded
            why = str(getattr(error, "strerror", error)).partition(" (while")[0]
            text = f"The pages cannot be served on {address}: {why}."
            fix = "Stop the program that uses the port, or change HTTP_LISTEN. Uploads go on meanwhile."
        else:
            with suppress(BrokenPipeError), server:
                assert server.stdin and server.stdout
                _send(settings, server.stdin)
                if server.stdout.readline():
                    feed.has_started.wait()  # until then, the engine cannot say which event it is
                    service.clear(TOPIC)
                    log.info("serving pages", attendant=f"http://{address}/", guest=f"http://{address}/guest")
                    spawn("buttons", _pass_on, server.stdout, service, feed)
                    _send_states(feed, server.stdin)
            text = f"The pages' server ended with status {server.wait()}."
            fix = "Nothing to do: it is started again. Uploads go on meanwhile."
        service.report(TOPIC, Problem(StandCause.NO_PAGES, text, fix))
        pause_s = FIRST_PAUSE_S if time.monotonic() - began > LONGEST_PAUSE_S else min(pause_s * 2, LONGEST_PAUSE_S)
        pause(pause_s)


def _launch(host: str, port: int) -> subprocess.Popen[bytes]:
    """Opens the port first, so that no process is started while another program has it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, dualstack_ipv6=host == "::") as listener:
        return subprocess.Popen(
            [sys.executable, "-m", "stand_uploader.stand.screens", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(stand_uploader.__file__).parents[1],  # where `-m` finds this very code
            env={name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
        )


def _send_states(feed: StateFeed, pipe: IO[bytes]) -> NoReturn:
    sent: dict[str, bytes] = {}
    while True:
        feed.changed.clear()
        state = feed.state()
        unsent = {key: data for key, data in state.previews.items() if sent.get(key) is not data}
        _send(replace(state, previews=unsent), pipe)
        sent = state.previews
        pause(BETWEEN_STATES_S)
        feed.changed.wait()


def _pass_on(pipe: IO[bytes], service: Service, feed: StateFeed) -> None:
    with suppress(EOFError, ValueError, pickle.UnpicklingError):  # the process has ended
        while True:
            if isinstance(message := pickle.load(pipe), Done):
                service.series.done(*message)
                feed.changed.set()
            else:
                service.send(message)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
