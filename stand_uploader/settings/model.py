"""Every setting, with its reader and its default. A field's name, in capitals, is the setting's name."""

import os
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field
from pathlib import Path
from typing import Any

from stand_uploader.settings import values
from stand_uploader.settings.values import number, one_of, or_off, whole

INSTALLED_STATE_DIR = Path("/var/lib/stand-uploader")  # the unit's StateDirectory=


def setting(read: Callable[[str], object], default: object = MISSING, *, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"read": read})


def default_state_dir() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return values.path(os.path.join(home, "stand-uploader"))


@dataclass(frozen=True, kw_only=True)
class Proxies:
    """The usual proxy variables, which may also be written in small letters. An address may hold a password."""

    http_proxy: str | None = setting(values.word, None, secret=True)
    https_proxy: str | None = setting(values.word, None, secret=True)
    no_proxy: str = setting(str, "")


@dataclass(frozen=True, kw_only=True)
class Store:
    """MINIO_*"""

    endpoint: str = setting(values.endpoint)
    access_key: str = setting(values.word, secret=True)
    secret_key: str = setting(values.matching(r"[^\r\n]+", "must be on one line"), secret=True)
    bucket: str = setting(values.bucket, "photos")
    region: str = setting(values.region, "us-east-1")
    ca_file: Path | None = setting(values.file, None)
    admin_endpoint: str | None = setting(values.endpoint, None)
    proxies: Proxies = field(default_factory=Proxies)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where objects go in the bucket."""

    event: str = setting(values.prefix, "")
    full_prefix: str = setting(values.prefix, "full")
    low_prefix: str = setting(values.prefix, "low")


@dataclass(frozen=True, kw_only=True)
class PreviewSettings:
    """LOW_*: how previews look."""

    max_width: int = setting(whole(16, 4096), 800)
    max_height: int = setting(whole(16, 4096), 800)
    quality: int = setting(whole(1, 100), 82)
    watermark: Path | None = setting(values.file, None)
    watermark_corner: str = setting(one_of("top-left", "top-right", "bottom-left", "bottom-right"), "bottom-right")


@dataclass(frozen=True, kw_only=True)
class Folder:
    """WATCH_*, WATCH2_* and so on: one watched folder."""

    prefix: str = "WATCH_"
    dir: Path = setting(values.path)
    processed_dir: Path | None = setting(values.path, None)
    failed_dir: Path | None = setting(values.path, None)
    keep: bool = setting(values.flag, False)
    hold_s: float = setting(number(0), 2.0)
    stable_ms: int | None = setting(whole(0), None)
    mode: str = setting(one_of("auto", "notify", "poll"), "auto")
    poll_ms: int = setting(whole(10), 1000)
    recursive: bool = setting(values.flag, False)
    exclude: tuple[str, ...] = setting(values.items, ())
    extensions: frozenset[str] = setting(values.extensions, frozenset({"jpg", "jpeg"}))

    @property
    def processed(self) -> Path:
        return self.processed_dir or self.dir / "processed"

    @property
    def failed(self) -> Path:
        return self.failed_dir or self.dir / "failed"


@dataclass(frozen=True, kw_only=True)
class Office:
    """All that the back office needs."""

    store: Store
    layout: Layout

    guest_base_url: str | None = setting(values.base_url, None)
    guest_languages_dir: Path | None = setting(values.path, None)
    log_level: str = setting(one_of("debug", "info", "warning", "error"), "info")
    log_format: str = setting(one_of("auto", "json", "console"), "auto")
    office_listen: tuple[str, int] = setting(values.address, ("127.0.0.1", 8760))
    office_url: str | None = setting(values.endpoint, None)
    office_notify: str = setting(str, "", secret=True)

    @property
    def office_address(self) -> str:
        """What people open, with no slash at the end."""
        host, port = self.office_listen
        return self.office_url or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


@dataclass(frozen=True, kw_only=True)
class Settings(Office):
    """All that a stand needs."""

    preview: PreviewSettings
    folders: tuple[Folder, ...]
    env_file: Path | None = field(default=None, compare=False)  # where they were read

    stand_id: str = setting(values.stand_id)
    state_dir: Path = field(default_factory=default_state_dir, metadata={"read": values.path})
    max_concurrent_uploads: int = setting(whole(1, 64), 4)
    upload_limit_kbps: int | None = setting(or_off(whole(32)), None)
    retry_initial_delay_ms: int = setting(whole(1), 1000)
    retry_max_delay_ms: int = setting(whole(1), 15000)
    sweep_interval_s: float = setting(number(0.05), 30.0)
    ready_timeout_s: float = setting(number(0.1), 120.0)
    shutdown_timeout_s: float = setting(number(0), 300.0)
    min_free_mb: int = setting(whole(0), 500)
    keep_processed_days: float | None = setting(or_off(number(0)), None)
    http_listen: tuple[str, int] | None = setting(or_off(values.address), None)
    http_secret: str | None = setting(values.secret, None, secret=True)
    guest_series_s: float = setting(number(0), 8.0)
    heartbeat_s: float | None = setting(or_off(number(0.1)), None)

    def retry_delay_s(self, failures: int) -> float:
        """The wait after one or more failures in a row. It doubles with each, up to the limit."""
        return min(self.retry_initial_delay_ms << min(failures - 1, 30), self.retry_max_delay_ms) / 1000


PREFIXES: dict[type, str] = {Store: "MINIO_", PreviewSettings: "LOW_", Folder: "WATCH_"}
GROUPS = (Store, Proxies, Layout, PreviewSettings, Folder, Settings)
