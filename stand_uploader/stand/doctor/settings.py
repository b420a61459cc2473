"""Settings that are valid and still unwise."""

import ipaddress
import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.settings import Settings
from stand_uploader.settings.loading import SYSTEM_ENV_FILE
from stand_uploader.stand.doctor import Check, SetupCause
from stand_uploader.stand.status import events


def check(settings: Settings, env_file: Path | None, *, was_named: bool) -> Iterator[Check]:
    PreviewRenderer(settings.preview)  # raises WrongSettings for a bad watermark, as the service would
    known = events.events_of(settings)
    event = f"event {known.event}" if known.event else "no event"
    yield Check.ok("settings", f"Stand {settings.stand_id}, {event}, from {env_file or 'the environment'}.")
    if known.booked:
        yield Check.ok("booking", " ".join(events.describe(known.present, known.upcoming, known.is_chosen)))
    if env_file and not was_named and os.path.exists(SYSTEM_ENV_FILE) and not env_file.samefile(SYSTEM_ENV_FILE):
        text = f"These settings are from {env_file.absolute()}; the installed service reads {SYSTEM_ENV_FILE}."
        yield Check.warning(
            "settings", SetupCause.OTHER_ENV_FILE, text, "Delete that file, or run this from another folder."
        )
    if env_file and env_file.stat().st_mode & stat.S_IROTH:
        text = f"Every user of this machine may read {env_file}, where the secret key belongs."
        yield Check.warning("settings", SetupCause.ENV_FILE, text, f"Run `chmod o-rwx {shlex.quote(str(env_file))}`.")
    url = urlsplit(settings.store.endpoint)
    if url.scheme == "http" and not _is_this_machine(url.hostname or ""):
        text = f"Photos go to {url.hostname} over plain http, so anyone on the venue's network can see them."
        yield Check.warning("settings", SetupCause.PLAIN_HTTP, text, "Give the server a certificate, and use https.")


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
