"""Pictures in a watched folder that the service will never send, and the list of those that a person gave up."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from stand_uploader.errors import Problem, StatusCause
from stand_uploader.media import kinds
from stand_uploader.settings import Folder
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.storage.database.ledger import DISMISSED, Ledger
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import count, listed, printable

# A subfolder's JPEGs come first, since watching it also settles the RAW files beside them.
ORDER = (StatusCause.UNWATCHED_FOLDER, StatusCause.LINKED_FOLDER, StatusCause.NOT_UPLOADED_KIND)
ARRIVING_S = 5  # a camera writes RAW and JPEG in either order


class Unsent(NamedTuple):
    cause: StatusCause
    folder: Folder
    name: str  # inside the folder
    stat: FileStat

    @classmethod
    def at(cls, cause: StatusCause, folder: Folder, name: str) -> Self:
        """A link gets its target's stat, so that new photos behind it count again after the link was given up."""
        path = f"{folder.dir}/{name}"
        with suppress(OSError):
            return cls(cause, folder, name, FileStat.of(os.stat(path)))
        return cls(cause, folder, name, FileStat.of(os.lstat(path)))

    @property
    def path(self) -> str:
        return f"{self.folder.dir}/{self.name}"

    @property
    def fingerprint(self) -> int:
        """Without the inode and the change time, which a FAT disk makes up anew at each mount."""
        return self.stat._replace(inode=0, changed_ns=0).fingerprint(self.name)


def give_up(state: StateDir, files: Sequence[Unsent]) -> None:
    for folder in {file.folder for file in files}:
        new = frozenset(file.fingerprint for file in files if file.folder == folder)
        Ledger(state).change(DISMISSED.of(folder), new.union)


def not_given_up(state: StateDir, files: Sequence[Unsent]) -> list[Unsent]:
    given_up = {folder: Ledger(state).get(DISMISSED.of(folder)) for folder in {file.folder for file in files}}
    return [file for file in files if file.fingerprint not in given_up[file.folder]]


def problems(files: Sequence[Unsent], *, running: bool) -> Iterator[Problem]:
    """One problem for each folder and cause."""
    groups: dict[tuple[StatusCause, Folder], list[Unsent]] = {}
    for file in sorted(files, key=lambda file: (ORDER.index(file.cause), file.name)):
        groups.setdefault((file.cause, file.folder), []).append(file)
    for (cause, folder), group in groups.items():
        names = tuple(file.name for file in group)
        problem = Problem(cause, *_words(cause, folder, names), names)
        is_new = all(0 <= time.time() - file.stat.changed_ns / 1e9 < ARRIVING_S for file in group)
        if cause is StatusCause.NOT_UPLOADED_KIND and running and is_new:
            fix = f"Wait a few seconds, since a JPEG may follow. If none does: {problem.fix}"
            problem = problem._replace(cause=StatusCause.PICTURE_ARRIVING, fix=fix)
        yield problem


def _words(cause: StatusCause, folder: Folder, names: Sequence[str]) -> tuple[str, str]:
    exclude = f"{folder.prefix}EXCLUDE"
    if cause is StatusCause.UNWATCHED_FOLDER:
        where = printable(folder.dir / os.path.dirname(names[0]))
        text = f"Subfolders that are not watched, such as {where}, hold {count(len(names), 'photo')}: {listed(names)}."
        return text, f"Set {folder.prefix}RECURSIVE=true to upload them, or name the subfolder in {exclude}."
    if cause is StatusCause.LINKED_FOLDER:
        links = listed([f"{folder.dir}/{name}" for name in names])
        text = f"Symbolic links are not followed, and photos may lie behind {links}."
        return text, f"Watch the real folder too, as WATCH2_DIR or the like, or name the link in {exclude}."
    text = f"No JPEG is stored for {count(len(names), 'picture')} of a kind that is not uploaded: {listed(names)}."
    return text, _how_to_upload(folder, names)


def _how_to_upload(folder: Folder, names: Sequence[str]) -> str:
    extensions = set(map(kinds.extension, names))
    if extensions <= {"png", "jpg", "jpeg"}:
        wanted = ",".join(sorted(folder.extensions | extensions))
        return f"To upload them, set {folder.prefix}EXTENSIONS={wanted} and restart the service."
    if extensions <= kinds.JPEGS:
        return "They are JPEGs, so rename them to end in .jpg."
    return (
        "Set the camera to JPEG or RAW+JPEG, and keep its card. Once these files are saved elsewhere, "
        "`stand-uploader retry --dismiss NAME...` stops counting them."
    )
