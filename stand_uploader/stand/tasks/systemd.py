"""Tells systemd that the service is up, how it is doing, and that its loops still turn."""

import faulthandler
import os
import socket
import time

from stand_uploader.stand.service import Service
from stand_uploader.stand.status import LINK
from stand_uploader.text import count, printable

STOP_MARGIN_S = 30
MOST_STATUS_CHARS = 400


def attach(service: Service) -> None:
    faulthandler.enable()  # the watchdog kills with SIGABRT, and the log should show what hung
    service.on_tick.append(Notifier(service).tick)


class Notifier:
    def __init__(self, service: Service) -> None:
        self._service = service
        # Taken out of the environment, so that no child process speaks for us.
        address = os.environ.pop("NOTIFY_SOCKET")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._feed_every_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 10
        self._next_feed = 0.0
        self._told: dict[str, object] = {}

    def tick(self) -> None:
        facts: dict[str, object] = {"READY": 1, "STATUS": self._status_line()}
        if self._service.draining:
            drain_s = self._service.settings.shutdown_timeout_s + STOP_MARGIN_S
            facts |= {"STOPPING": 1, "EXTEND_TIMEOUT_USEC": round(drain_s * 1e6)}
        news = {name: value for name, value in facts.items() if self._told.get(name) != value}
        if news and self._send(news):
            self._told = facts
        is_due = self._feed_every_s and time.monotonic() >= self._next_feed
        if is_due and self._service.is_healthy and self._send({"WATCHDOG": 1}):
            self._next_feed = time.monotonic() + self._feed_every_s

    def _status_line(self) -> str:
        """Facts only. Whether it is safe to pack up takes a look at the disk, and is for `status` to say."""
        service, snapshot = self._service, self._service.snapshot
        parts = ["Stopping."] if service.draining else []
        parts += [f"{count(service.waiting, 'photo')} waiting.", f"Server: {LINK[snapshot.link]}."]
        parts += [problem.text for problem in snapshot.problems[:1]]
        return printable(" ".join(parts))[:MOST_STATUS_CHARS]

    def _send(self, news: dict[str, object]) -> bool:
        try:
            self._socket.sendto("\n".join(f"{name}={value}" for name, value in news.items()).encode(), self._address)
        except OSError:
            return False  # systemd is busy or reloading; the next tick tries again
        return True
