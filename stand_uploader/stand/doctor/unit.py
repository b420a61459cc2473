"""The service: whether it runs, and whether its unit still fits the settings."""

import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from stand_uploader.errors import StandCause, StatusCause
from stand_uploader.settings import Settings
from stand_uploader.settings.loading import SYSTEM_ENV_FILE
from stand_uploader.stand.doctor import REINSTALL, Check, SetupCause
from stand_uploader.stand.doctor.sandbox import Sandbox, places
from stand_uploader.stand.storage.locks import is_running

JOURNAL = "`sudo journalctl -u stand-uploader -n 20` says why it stopped"


class Unit:
    """The installed unit, as systemd has loaded it."""

    def __init__(self, properties: dict[str, str]) -> None:
        self._properties = properties
        self.has_cap_lease = "cap_lease" in properties["AmbientCapabilities"].split()

    @classmethod
    def using(cls, env_file: Path | None) -> Self | None:
        """None unless these are the installed service's settings."""
        if not (env_file and env_file.resolve() == SYSTEM_ENV_FILE.resolve() and os.path.isdir("/run/systemd/system")):
            return None
        argv = ["systemctl", "show", "--all", "stand-uploader.service"]
        shown = subprocess.run(argv, capture_output=True, text=True, errors="surrogateescape").stdout
        properties = dict(line.partition("=")[::2] for line in shown.splitlines())
        return cls(properties) if properties.get("LoadState") == "loaded" else None

    def check(self, settings: Settings) -> Iterator[Check]:
        """Call it as the state folder's owner."""
        yield self._service(settings)
        sandbox = Sandbox(
            writable=[Path(path.lstrip("-+")) for path in shlex.split(self._properties["ReadWritePaths"])],
            hides_homes=self._properties["ProtectHome"] in ("yes", "tmpfs"),
            hides_temporary=self._properties["PrivateTmp"] != "no",
        )
        shut_out = [f"{place.setting} ({place.path})" for place in places(settings) if not sandbox.admits(place)]
        files = (SYSTEM_ENV_FILE, settings.store.ca_file, settings.preview.watermark)
        shut_out += [str(file) for file in files if file and not os.access(file, os.R_OK)]
        if shut_out:
            text = f"The service is shut out of {', '.join(shut_out)}."
            yield Check.failed(
                "sandbox", SetupCause.SANDBOX, text, f"{REINSTALL}: it fits the sandbox to the settings."
            )
        else:
            yield Check.ok("sandbox", "The service may reach every path in the settings.")

    def _service(self, settings: Settings) -> Check:
        if (state := self._properties["ActiveState"]) != "active":
            fix = f"Run `sudo systemctl restart stand-uploader`. If it stops again, {JOURNAL}."
            return Check.failed("service", StatusCause.NOT_RUNNING, f"The service is not running ({state}).", fix)
        if not is_running(settings.state_dir):
            text = f"The service runs, but not with STATE_DIR={settings.state_dir}."
            return Check.failed("service", StandCause.OLD_SETTINGS, text, f"{REINSTALL}.")
        if self._properties["UnitFileState"] != "enabled":
            text = "The service runs, but will not start when the stand is switched on."
            return Check.failed("service", SetupCause.NOT_ENABLED, text, "Run `sudo systemctl enable stand-uploader`.")
        if self._started_before_settings_changed():
            text = f"{SYSTEM_ENV_FILE} was changed after the service had read it."
            return Check.warning(
                "service", StandCause.OLD_SETTINGS, text, "Run `sudo systemctl restart stand-uploader`."
            )
        return Check.ok("service", "The service runs, and starts when the stand is switched on.")

    def _started_before_settings_changed(self) -> bool:
        running_s = time.monotonic() - int(self._properties["ExecMainStartTimestampMonotonic"]) / 1e6
        return 0 <= time.time() - SYSTEM_ENV_FILE.stat().st_mtime < running_s


def check_without_unit(settings: Settings) -> Check:
    if is_running(settings.state_dir):
        return Check.ok("service", "The service runs.")
    return Check.warning("service", StatusCause.NOT_RUNNING, "The service is not running.", "Run `stand-uploader run`.")
