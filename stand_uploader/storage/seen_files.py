"""Which files of a kept folder are done with: one mark a line, appended.

It stands apart from the records on purpose. If they are lost, last week's photos still sit in the
folder, and must not go to this week's client. A torn line costs only itself.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from stand_uploader.storage import disk


def read(ledger: Path) -> set[int]:
    try:
        return {int(mark, 16) for mark in re.findall(rb"\b[0-9a-f]{16}\b", ledger.read_bytes())}
    except FileNotFoundError:
        return set()


def lines(marks: Iterable[int]) -> bytes:
    return b"".join(b"\n%016x" % mark for mark in marks)


def append(ledger: Path, marks: Iterable[int], *, durably: bool = True) -> None:
    is_new = not ledger.exists()
    disk.make_folder(ledger.parent)
    with ledger.open("ab") as file:
        file.write(lines(marks))
    if durably:
        disk.flush(ledger)
    if is_new:
        disk.flush(ledger.parent)
