"""Reads the env file and the environment, and reports every wrong setting together."""

import os
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeVar

from dotenv.parser import parse_stream

from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.settings import conflicts, values
from stand_uploader.settings.model import (
    GROUPS,
    PREFIXES,
    Folder,
    Layout,
    Office,
    PreviewSettings,
    Proxies,
    Settings,
    Store,
)
from stand_uploader.text import printable

T = TypeVar("T")

SYSTEM_ENV_FILE = Path("/etc/stand-uploader/.env")
FURTHER_FOLDER = re.compile(r"^WATCH([2-9]|[1-9][0-9]+)_")
NAMES = [
    PREFIXES.get(group, "") + field.name.upper()
    for group in GROUPS
    for field in fields(group)
    if "read" in field.metadata
]
SMALL_NAMES = {field.name: field.name.upper() for field in fields(Proxies)}


class WrongSettings(Exception):
    def __init__(self, faults: list[str]) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


class Source:
    """The env file under the environment. `stand()` and `office()` give settings or raise WrongSettings."""

    def __init__(self, env_file: Path | None = None, environment: Mapping[str, str] = os.environ) -> None:
        self.file = env_file or _usual_file()
        self.warnings: list[str] = []
        # As in curl, a proxy variable in small letters wins over the one in capitals.
        self._environment = dict(environment) | {
            name: environment[small] for small, name in SMALL_NAMES.items() if small in environment
        }
        self._faults: list[str] = []
        self._in_file: dict[str, str] = {}
        if self.file:
            self._read(self.file)
        if self._text("EVENT").strip("/") == UNSORTED:
            self.warnings.append(f"EVENT={UNSORTED} mixes these photos with those that no booking covers")

    @property
    def is_for_a_stand(self) -> bool:
        return bool(self._text("STAND_ID") or self._text("WATCH_DIR"))

    def office(self) -> Office:
        office = self._group(Office, store=self._store(), layout=self._layout())
        self._faults += conflicts.in_office(office)
        self._raise_faults()
        return office

    def stand(self) -> Settings:
        folders = tuple(self._group(Folder, prefix, prefix=prefix) for prefix in self._folder_prefixes())
        settings = self._group(
            Settings,
            store=self._store(),
            layout=self._layout(),
            preview=self._group(PreviewSettings),
            folders=folders,
            env_file=self.file and self.file.resolve(),
        )
        self._faults += conflicts.in_folders([each for each in folders if each.dir], settings.state_dir)
        self._raise_faults()
        return settings

    def _read(self, file: Path) -> None:
        try:
            # The bare parser: it leaves `$` alone, and says which lines it could not read.
            with file.open(encoding="utf-8-sig") as stream:
                bindings = list(parse_stream(stream))
        except UnicodeError:
            raise WrongSettings([f"{printable(file)}: must be saved as UTF-8"]) from None
        except OSError as error:
            hint = "; try again with sudo" if isinstance(error, PermissionError) else ""
            raise WrongSettings([f"{printable(file)}: {error.strerror}{hint}"]) from None
        lines: dict[str, int] = {}
        for written, value, (text, line), broken in bindings:
            name = written and SMALL_NAMES.get(written, written)
            line += text[: len(text) - len(text.lstrip())].count("\n")
            if broken or (name and value is None):
                self._faults.append(f"{printable(file)}, line {line}: must be NAME=value, with quotes in pairs")
            elif name and FURTHER_FOLDER.sub("WATCH_", name) in NAMES:
                # Proxy variables are often given in both spellings, with one value.
                if name in lines and (name.lower() not in SMALL_NAMES or value != self._in_file[name]):
                    self.warnings.append(f"{name} is set twice, on lines {lines[name]} and {line}; the last one counts")
                self._in_file[name], lines[name] = value or "", line
            elif name:
                self.warnings.append(_unknown(name, line))

    def _folder_prefixes(self) -> list[str]:
        given = (name for name in {*self._in_file, *self._environment} if self._text(name))
        numbers = {int(found[1]) for name in given if (found := FURTHER_FOLDER.match(name))}
        return ["WATCH_", *(f"WATCH{number}_" for number in sorted(numbers))]

    def _store(self) -> Store:
        return self._group(Store, proxies=self._group(Proxies))

    def _layout(self) -> Layout:
        layout = self._group(Layout)
        self._faults += conflicts.in_layout(layout)
        return layout

    def _text(self, name: str) -> str:
        return self._environment.get(name, self._in_file.get(name, "")).strip()

    def _group(self, group: type[T], name_prefix: str = "", /, **found: Any) -> T:
        """A wrong value is noted and left out, so that the rest still get checked."""
        for field in fields(group):  # type: ignore[arg-type]
            if not (read := field.metadata.get("read")):
                continue
            name = (name_prefix or PREFIXES.get(group, "")) + field.name.upper()
            required = field.default is MISSING and field.default_factory is MISSING
            if required:
                found[field.name] = None
            if text := self._text(name):
                try:
                    found[field.name] = read(self._anchor(name, text) if read in _PATHS else text)
                except ValueError as wanted:
                    self._faults.append(f"{name}: {wanted}")
            elif required:
                self._faults.append(f"{name}: is required")
        return group(**found)

    def _anchor(self, name: str, path: str) -> str:
        base = self.file.parent if self.file and name not in self._environment else Path()
        return str(base.absolute() / os.path.expanduser(path))

    def _raise_faults(self) -> None:
        if self._faults:
            raise WrongSettings(list(dict.fromkeys(self._faults + self.warnings)))


_PATHS = (values.path, values.file)


def _usual_file() -> Path | None:
    if os.path.isfile(".env"):
        return Path(".env")
    # A folder that we may not enter hides its file; trying it gives the honest error.
    closed = SYSTEM_ENV_FILE.parent.is_dir() and not os.access(SYSTEM_ENV_FILE.parent, os.X_OK)
    return SYSTEM_ENV_FILE if closed or os.path.isfile(SYSTEM_ENV_FILE) else None


def _unknown(name: str, line: int) -> str:
    import difflib  # seldom needed, and every command loads this module

    further = FURTHER_FOLDER.match(name.upper())
    names = [each.replace("WATCH_", further[0]) for each in NAMES] if further else NAMES
    near = difflib.get_close_matches(name.upper(), names, n=1)
    if not near and not re.fullmatch(r"[A-Z]+(_[A-Z]+)*", name):
        # It could be a secret pasted on a line of its own.
        return f"line {line} of the env file is not a setting"
    nearest = (near or difflib.get_close_matches(name, names, n=1, cutoff=0))[0]
    return f"{printable(name)} is not a setting; did you mean {nearest}?"
