"""Finds photos in the bucket by their objects' names alone."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, TypeVar

from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import LAST_SECOND
from stand_uploader.protocol.photo import NUMBER_LENGTH, short_hash
from stand_uploader.s3.objects import CONNECTIONS, Objects, Version
from stand_uploader.settings import Layout

T = TypeVar("T")
R = TypeVar("R")

STEM = re.compile(
    r"(?P<stand_id>[\w-]{1,64})-(?P<ms>[0-9a-f]{8}-[0-9a-f]{4})-(?P<hash>7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12})",
    re.ASCII,
)
DELETES_A_REQUEST = 100  # few enough for a slow server to answer before the connection counts as stalled
HEAVY_AT_ONCE = 3  # listings and deletions; with more, a small server answers none of them in time
OWN_FOLDERS = (layout.GUESTS, layout.PIECES, layout.OFFICE)

Tick = Callable[[], None]


class PhotoId(NamedTuple):
    """One stand's photo, under whatever event. `hash` is the part of its SHA-256 that its key holds."""

    stand_id: str
    hash: str

    @property
    def number(self) -> str:
        return self.hash[-NUMBER_LENGTH:]

    def fits(self, sha256: str) -> bool:
        """Whoever overwrites a photo can forge its metadata, but not bytes that fit its key."""
        return short_hash(sha256) == self.hash


def photo_id(name: str) -> PhotoId | None:
    """Of a key or a stem, or of an object named after one."""
    found = _stem(name)
    return PhotoId(found["stand_id"], found["hash"].replace("-", "")) if found else None


def stem_of(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def _stem(name: str) -> re.Match[str] | None:
    return STEM.fullmatch(stem_of(name))


@dataclass(frozen=True, slots=True)
class Item:
    """One version of an object in an event's folder of originals or of previews."""

    version: Version
    event: str
    is_original: bool
    photo: PhotoId | None  # None for a picture that was put there by hand

    @property
    def name(self) -> str:
        return self.version.name

    @property
    def key(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def stand_id(self) -> str:
        return self.photo.stand_id if self.photo else ""

    @property
    def time(self) -> float:
        """When it was photographed, by its stand's clock. Without a usable key, when it was uploaded."""
        found = _stem(self.name)
        seconds = int(found["ms"].replace("-", ""), 16) / 1000 if found else math.inf
        return seconds if seconds < LAST_SECOND else self.version.modified


class Filter(NamedTuple):
    stand_id: str = ""
    since: float = -math.inf
    until: float = math.inf

    @property
    def has_times(self) -> bool:
        return (self.since, self.until) != (-math.inf, math.inf)

    def admits(self, item: Item) -> bool:
        return self.stand_id in ("", item.stand_id) and self.since <= item.time < self.until


class Catalog:
    def __init__(self, objects: Objects, prefixes: Layout) -> None:
        self.objects = objects
        self._full, self._low = prefixes.full_prefix, prefixes.low_prefix

    def folder(self, event: str, *, of_originals: bool = True) -> str:
        return f"{event}/{self._full if of_originals else self._low}/".lstrip("/")

    def originals(self, event: str, tick: Tick = lambda: None) -> list[Item]:
        return self.items(self.objects.listing(self.folder(event), recursive=False, tick=tick))

    def versions(self, event: str, tick: Tick) -> list[Item]:
        """Of its originals and previews."""
        folders = [self.folder(event), self.folder(event, of_originals=False)]
        listings = in_parallel(
            partial(self.objects.listing, recursive=False, versions=True, tick=tick), folders, HEAVY_AT_ONCE
        )
        return [item for listing in listings for item in self.items(listing)]

    def all_originals(self, tick: Tick = lambda: None) -> dict[str, list[Item]]:
        """By event."""
        files, folders = self._top_levels(versions=False, tick=tick)
        # Previews are half of the bucket. Only an event that is named like their folder has originals below it.
        folders = [
            f"{folder}{self._full}/" if f"/{folder}".endswith(f"/{self._low}/") else folder
            for folder in folders
            if folder not in OWN_FOLDERS
        ]
        listings = in_parallel(partial(self.objects.listing, tick=tick), folders, HEAVY_AT_ONCE)
        originals = (item for listing in (files, *listings) for item in self.items(listing) if item.is_original)
        return grouped(originals, lambda item: item.event)

    def everything(self, tick: Tick) -> list[Version]:
        """Every version that could hold a photo: guests' copies and pieces too."""
        files, folders = self._top_levels(versions=True, tick=tick)
        return files + self.everything_in(set(folders) - {layout.OFFICE}, tick)

    def everything_in(self, prefixes: Iterable[str], tick: Tick) -> list[Version]:
        listings = in_parallel(partial(self.objects.listing, versions=True, tick=tick), prefixes, HEAVY_AT_ONCE)
        return [version for listing in listings for version in listing]

    def starting_with(self, start: str, tick: Tick) -> list[Version]:
        """The originals and previews whose keys start so, in any event. It lists no other photo."""
        one_level = partial(self.objects.listing, recursive=False, versions=True)
        prefixes, folders = [], {""}
        while folders:
            names = {entry.name for listing in in_parallel(one_level, folders, HEAVY_AT_ONCE) for entry in listing}
            below = {name for name in names if name.endswith("/")} - folders - set(OWN_FOLDERS)
            of_photos = {name for name in below if f"/{name}".endswith((f"/{self._full}/", f"/{self._low}/"))}
            prefixes += [folder + start for folder in of_photos]
            folders = below - of_photos
        return self.everything_in(prefixes, tick)

    def items(self, versions: Iterable[Version]) -> list[Item]:
        """Leaves out what is neither an original nor a preview."""
        prefixes = sorted((self._full, self._low), key=len, reverse=True)  # one may end in the other
        items = []
        for version in versions:
            folder, _, key = version.name.rpartition("/")
            prefix = next((each for each in prefixes if f"/{folder}".endswith(f"/{each}")), None)
            if prefix and key and not version.name.startswith(OWN_FOLDERS):
                event = folder.removesuffix(prefix).removesuffix("/")
                items.append(Item(version, event, prefix == self._full, photo_id(key)))
        return items

    def _top_levels(self, *, versions: bool, tick: Tick) -> tuple[list[Version], list[str]]:
        """The objects of the top two levels, and the folders below them, which can be listed side by side."""
        files: list[Version] = []
        folders = [""]
        for _ in range(2):
            one_level = partial(self.objects.listing, recursive=False, versions=versions, tick=tick)
            entries = [entry for listing in in_parallel(one_level, folders, HEAVY_AT_ONCE) for entry in listing]
            files += [entry for entry in entries if not entry.name.endswith("/")]
            folders = sorted({entry.name for entry in entries if entry.name.endswith("/")} - set(folders))
        return files, folders


def in_parallel(work: Callable[[T], R], things: Iterable[T], at_once: int = CONNECTIONS) -> Iterator[R]:
    """The results in order. Unlike an executor, this pool does not wait for a stalled request after Ctrl-C."""
    with ThreadPool(at_once) as pool:
        yield from pool.imap(work, things)


def delete(objects: Objects, versions: list[Version], tick: Tick = lambda: None) -> None:
    parts = batches(versions, DELETES_A_REQUEST)
    for part, _ in zip(parts, in_parallel(objects.delete, parts, HEAVY_AT_ONCE), strict=True):
        for _ in part:
            tick()


def grouped(things: Iterable[T], key: Callable[[T], R]) -> dict[R, list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return dict(groups)


def batches(things: list[T], size: int) -> list[list[T]]:
    return [things[start : start + size] for start in range(0, len(things), size)]
