"""Sends messages through Apprise, in a process of its own: Apprise takes 25 MB, and a mail server may hang."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from typing import Self

from stand_uploader.errors import UploaderError
from stand_uploader.office.causes import OfficeCause
from stand_uploader.settings import Office
from stand_uploader.text import printable

ANSWER_S = 90


def services(settings: Office) -> list[str]:
    """A name for each address that gives nothing of it away, such as `address 1 (mailtos)`."""
    schemes = (re.match(r"[a-z0-9]{1,20}(?=://)", each) for each in settings.office_notify.split())
    return [f"address {number}" + (f" ({each[0]})" if each else "") for number, each in enumerate(schemes, 1)]


def not_sent(failed: list[str]) -> UploaderError:
    hint = "Check it in OFFICE_NOTIFY, and that its server can be reached from the office's computer."
    return UploaderError(OfficeCause.NOT_TOLD, f"An alert could not be sent to {' and '.join(failed)}.", hint)


class Sender:
    """A context manager. Once it is entered, a message leaves with no delay."""

    def __init__(self, settings: Office) -> None:
        self._settings, self.services = settings, services(settings)

    def __enter__(self) -> Self:
        proxies = {name: value for name, value in asdict(self._settings.store.proxies).items() if value}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", str(__package__)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | proxies,
        )
        self.unknown = self._ask(self._settings.office_notify.split())  # addresses that Apprise cannot read
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def send(self, title: str, text: str, path: str) -> list[str]:
        """With a link to the office's page. Returns the services that did not take it."""
        return self._ask([printable(title), f"{printable(text)}\n\n{self._settings.office_address}{path}"])

    def _ask(self, question: list[str]) -> list[str]:
        assert self._process.stdin and self._process.stdout
        deadline = threading.Timer(ANSWER_S, self._process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            with suppress(OSError, ValueError):
                os.write(self._process.stdin.fileno(), json.dumps(question).encode() + b"\n")
                return [self.services[each] for each in json.loads(self._process.stdout.readline())]
            return self.services
        finally:
            deadline.cancel()
