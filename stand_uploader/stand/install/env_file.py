"""Makes /etc/stand-uploader/.env from what is there, what is given and what is missing."""

import io
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Self

from dotenv.parser import parse_stream

from stand_uploader import disk
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings, Source, WrongSettings
from stand_uploader.settings.loading import SYSTEM_ENV_FILE
from stand_uploader.stand import state_change
from stand_uploader.stand.doctor.sandbox import STATE_DIR, lies_in
from stand_uploader.stand.install import GROUP, INBOX, say
from stand_uploader.stand.storage.state_dir import StateDir

ETC = SYSTEM_ENV_FILE.parent
STATE_IN_USE = ETC / ".state-dir"  # the installed STATE_DIR, which an edited env file no longer tells
REQUIRED = ("STAND_ID", "MINIO_ENDPOINT", "MINIO_ACCESS_KEY", "MINIO_SECRET_KEY")
PLACEHOLDERS = dict.fromkeys(REQUIRED, "blank")
TEMPLATE = "# The stand's settings; docs/settings.md lists them all. After a change: sudo scripts/install\n" + "".join(
    f"{name}=\n" for name in REQUIRED
)
SPELLED_OUT = {"WATCH_DIR": INBOX, "STATE_DIR": STATE_DIR}
FOLDER = re.compile(r"STATE_DIR|GUEST_LANGUAGES_DIR|WATCH\d*_(PROCESSED_|FAILED_)?DIR")
FILES = {"MINIO_CA_FILE": "ca.pem", "LOW_WATERMARK": "watermark.png"}
SHOWN_IF_KEPT = ("EVENT", "MINIO_BUCKET", "GUEST_BASE_URL")  # stale, these would send photos or guests astray


class EnvText:
    """An env file that keeps its comments and its order when a value is set."""

    def __init__(self, text: str, folder: Path) -> None:
        self._bindings = list(parse_stream(io.StringIO(text)))
        self._folder = folder

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            found = cls(file.read_text(encoding="utf-8-sig"), file.parent)
        except UnicodeError:
            raise WrongSettings([f"{file}: must be saved as UTF-8"]) from None
        if any(each.error or (each.key and each.value is None) for each in found._bindings):
            Source(file, {}).stand()  # raises, and names the lines
        return found

    @property
    def values(self) -> dict[str, str]:
        return {each.key: (each.value or "").strip() for each in self._bindings if each.key}

    @property
    def has_the_office_s_event(self) -> bool:
        """`provision` 0.1 printed the office's own EVENT just above FULL_PREFIX. Any other was added on purpose."""
        names = [each.key for each in self._bindings if each.key]
        return names.count("EVENT") == 1 and ("EVENT", "FULL_PREFIX") in pairwise(names)

    def __str__(self) -> str:
        return "".join(each.original.string for each in self._bindings)

    def set(self, name: str, value: str | Path) -> None:
        if self.values.get(name) == str(value):
            return
        line = "{}='{}'\n".format(name, re.sub(r"(['\\])", r"\\\1", str(value)))
        lines = [line if each.key == name else each.original.string for each in self._bindings]
        text = "".join(lines) if name in self.values else f"{str(self).rstrip()}\n{line}"
        self._bindings = list(parse_stream(io.StringIO(text)))

    def anchor_paths(self) -> Self:
        """Makes each path absolute, since the file is about to move and the service has another home."""
        for name, value in self.values.items():
            if value and (FOLDER.fullmatch(name) or name in FILES):
                value = re.sub(r"^~(?=/|$)", lambda _: f"~{os.environ.get('SUDO_USER', '')}", value)
                path = self._folder / os.path.expanduser(value)
                # `provision` names the file's place in the office. It will have travelled with the env file.
                beside = self._folder / path.name
                self.set(name, beside if name in FILES and not path.exists() and beside.exists() else path)
        return self


@contextmanager
def staged(given: Path | None) -> Iterator[tuple[Settings, bool]]:
    """Gives the settings, and whether they are still blank. They are installed if the block ends well."""
    text = _merged(given)
    is_blank = not given and not any(map(text.values.get, REQUIRED))
    ETC.mkdir(exist_ok=True)
    _bring_files(text)
    draft = ETC / ".env.new"
    try:
        draft.touch(0o600)
        draft.write_text(str(text), encoding="utf-8")
        source = Source(draft, PLACEHOLDERS if is_blank else {})
        settings = source.stand()
        Bucket(settings.store), PreviewRenderer(settings.preview)  # these two read the files that the settings name
        _refuse_to_leave_work(settings)
        for warning in source.warnings:
            say(f"Warning: {warning}")
        yield settings, is_blank
        _share(draft)
        disk.flush(draft)
        draft.replace(SYSTEM_ENV_FILE)
        disk.replace_file(STATE_IN_USE, bytes(settings.state_dir))
    finally:
        disk.remove(draft)


def installed() -> Settings:
    return Source(SYSTEM_ENV_FILE, PLACEHOLDERS).stand()


def _merged(given: Path | None) -> EnvText:
    new = EnvText.read(given).anchor_paths() if given else None
    if not SYSTEM_ENV_FILE.exists():
        text = new or EnvText(TEMPLATE, ETC)
        if "HTTP_LISTEN" not in text.values:
            text.set("HTTP_LISTEN", "127.0.0.1:8750")
    else:
        text = EnvText.read(SYSTEM_ENV_FILE).anchor_paths()
        if new:
            lay_over(text, new)
    for name, value in SPELLED_OUT.items():
        if not text.values.get(name):
            text.set(name, value)
    return text


def lay_over(text: EnvText, new: EnvText) -> None:
    """Sets the new file's values, and says what that changes. The stand keeps every setting that is not given."""
    earlier, given = text.values, new.values
    authority = given.get("MINIO_CA_FILE")
    if authority and earlier.get("MINIO_CA_FILE") and not os.path.exists(authority):
        del given["MINIO_CA_FILE"]  # that is its path in the office, and the stand already has a copy
        say(f"There is no {authority}, so MINIO_CA_FILE stays {earlier['MINIO_CA_FILE']}.")
    changes = {name: value for name, value in given.items() if value != earlier.get(name, "")}
    if changes.get("EVENT") and new.has_the_office_s_event and _only_gets_a_new_key(earlier, changes):
        event = changes.pop("EVENT")
        say(f"A new key does not change the event, so EVENT={event} is left out. To set it, run this again.")
    for name, value in changes.items():
        text.set(name, value)
    if changes:
        say(f"Changed: {', '.join(changes)}")
    if "EVENT" in changes:
        say(f"EVENT was '{earlier.get('EVENT', '')}', and is now '{changes['EVENT']}'.")
    if kept := [name for name in SHOWN_IF_KEPT if earlier.get(name) and name not in given]:
        say(f"Kept from the earlier settings: {', '.join(f'{name}={earlier[name]}' for name in kept)}")


def _only_gets_a_new_key(earlier: dict[str, str], changes: dict[str, str]) -> bool:
    """With another STAND_ID or bucket, the machine is being set up anew."""
    replaced = {name for name in changes if earlier.get(name)}
    return "MINIO_SECRET_KEY" in replaced and replaced.isdisjoint(("STAND_ID", "MINIO_BUCKET"))


def _refuse_to_leave_work(settings: Settings) -> None:
    """The service would refuse too, but only after the old one has stopped, and its sandbox may hide the old folder."""
    former = Path(os.fsdecode(STATE_IN_USE.read_bytes())) if STATE_IN_USE.exists() else settings.state_dir
    if former != settings.state_dir and (problem := state_change.left_in(StateDir(former))):
        raise WrongSettings([f"STATE_DIR: must stay {former} for now. {problem.text} {problem.fix}"])
    state_change.refuse_to_leave_work(settings, once=False)


def _bring_files(text: EnvText) -> None:
    """Copies the logo and the CA file to /etc, since the service cannot reach a USB stick or a home."""
    for name, copy_name in FILES.items():
        if not (file := Path(text.values.get(name) or "/")).is_file():
            continue
        file = file.resolve()
        if lies_in(file, ETC):
            _share(file)
        elif not (lies_in(file, "/etc", "/usr") and _is_public(file)):
            disk.replace_file(ETC / copy_name, file.read_bytes())
            _share(ETC / copy_name)
            text.set(name, ETC / copy_name)
            say(f"{name} is copied to {ETC / copy_name}.")


def _is_public(file: Path) -> bool:
    is_reachable = all(each.stat().st_mode & stat.S_IXOTH for each in file.parents)
    return is_reachable and bool(file.stat().st_mode & stat.S_IROTH)


def _share(file: Path) -> None:
    shutil.chown(file, "root", GROUP)
    file.chmod(0o640)
