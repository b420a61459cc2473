"""Makes a backup, and restores one. Both can be interrupted and repeated.

A backup has each object under `objects/`, by its name, and beside that `backup.json`. It has no access key, so
none that was revoked can come back.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from stand_uploader.errors import UploaderError
from stand_uploader.office import decisions, earlier, policies, provisioning, reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.backup import record
from stand_uploader.office.backup.fates import LEFT_OUT, Fate, Fates, is_record
from stand_uploader.office.backup.places import BackupCause, Place
from stand_uploader.office.bucket_setup import GUEST_DAYS
from stand_uploader.office.photo import photo_id
from stand_uploader.office.reconcile import reconcile
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.protocol.guest_page import page
from stand_uploader.protocol.series import manifest_beside
from stand_uploader.s3.bucket_config import BucketConfig
from stand_uploader.text import count

OBJECTS, LABEL = "objects", "backup.json"
MOST_PASSES = 3
SLACK_S = 600  # a server may date an object by when its upload began
RESTORE = "If this is the backup's own server, restore what it has lost: see docs/backup.md."


class Label(msgspec.Struct, kw_only=True):
    """Written when a backup has copied everything. It has the bucket's settings, which are not objects."""

    format: Literal[1] = 1
    began_at: float = 0  # by the server's clock
    guest_days: int = GUEST_DAYS
    public_previews: bool = False


def back_up(office: BackOffice, destination: Path) -> record.Backup:
    top = Place.named(destination, office.settings.store)
    top.require_writable()
    for _ in range(MOST_PASSES):  # an erasure that was decided during a long pass should not wait for the next backup
        decided = office.objects.listing(layout.DECISIONS)
        done = _one_pass(office, top)
        if office.objects.listing(layout.DECISIONS) == decided:
            break
    record.record(office.objects, done)
    return done


def _one_pass(office: BackOffice, top: Place) -> record.Backup:
    server, backup = Place.bucket("server", office.settings.store), top / OBJECTS
    former, label = _label_of(top) or Label(), _present_label(office)
    copies, listed = backup.listing(), _listing(server)
    if lost := [name for name in copies if is_record(name) and name not in listed]:
        text = f"The server lacks {count(len(lost), 'record')} of the office that the backup has. Nothing was changed."
        raise UploaderError(BackupCause.SERVER_LOST_OBJECTS, text, RESTORE)
    _refuse_another_history(copies, listed)

    reading.catch_up(office)
    fates = Fates(office)
    changed = {name for name, at in listed.items() if at > former.began_at - SLACK_S and not fates.never_changes(name)}
    wanted = [name for name in changed | (listed.keys() - copies.keys()) if not fates.is_barred(name)]
    try:
        _copy(server, backup, wanted)
    finally:  # an erasure reaches a backup that is full too
        copies, expired = backup.listing(), label.began_at - former.guest_days * DAY_S
        found = {name: fates.of_missing(name, listed, copies, expired) for name in copies.keys() - listed.keys()}
        deleted = {name for name in copies if found.get(name) is Fate.DELETE or fates.is_barred(name)}
        backup.delete(deleted)
    (top / LABEL).write(msgspec.json.encode(label))

    if lost := sorted(name for name, fate in found.items() if fate is Fate.LOST):
        text = f"The server has lost {count(len(lost), 'picture')} that nobody erased, such as {lost[0]}."
        raise UploaderError(BackupCause.SERVER_LOST_OBJECTS, f"{text} The backup keeps all that it had.", RESTORE)
    return record.Backup(office.now(), len(copies) - len(deleted))


def restore(office: BackOffice, source: Path) -> int:
    """Copies what the server lacks, and replaces nothing. Returns how many objects that was."""
    top = Place.named(source, office.settings.store)
    if not (label := _label_of(top)):
        hint = "Give the folder or env file that `backup` was given."
        raise UploaderError(BackupCause.WRONG_PLACE, f"{source} holds no finished backup.", hint)
    server, backup = Place.bucket("server", office.settings.store), top / OBJECTS
    copies, listed = backup.listing(), _listing(server)
    _refuse_another_history(copies, listed)
    if not listed.keys() & copies.keys():
        provisioning.update(office.settings, guest_days=label.guest_days, public_previews=label.public_previews)

    missing = copies.keys() - listed.keys()
    _copy(backup, server, records := set(filter(is_record, missing)))
    office.index.database.clear()
    reading.catch_up(office)
    fates, expired = Fates(office), office.now() - label.guest_days * DAY_S
    rest = {
        name
        for name in missing - records
        if not name.startswith(layout.GUESTS) or copies[name] >= expired
        if name.startswith(layout.STATUS) or fates.of_missing(name, listed, copies, expired) is not Fate.DELETE
    }
    _copy(backup, server, rest)
    reading.catch_up(office)
    reading.read_bucket(office)
    reconcile(office)
    return len(records | rest)


def _listing(server: Place) -> dict[str, float]:
    return {name: at for name, at in server.listing().items() if not name.startswith(LEFT_OUT)}


def _copy(source: Place, target: Place, names: Iterable[str]) -> None:
    """So that no photo is ever there without what was decided about it, and no guest's page without its pictures."""
    names = set(names)
    records, manifests = set(filter(is_record, names)), {name for name in names if name == manifest_beside(name)}
    for part in (records, names - records - manifests, manifests - records):
        source.copy_to(target, part)


def _label_of(top: Place) -> Label | None:
    if not (data := (top / LABEL).read()):
        return None
    try:
        return msgspec.json.decode(data, type=Label)
    except msgspec.DecodeError as why:
        hint = "If a later release made the backup, update this computer. Otherwise write {} into that file."
        raise UploaderError(BackupCause.WRONG_PLACE, f"The backup's {LABEL} cannot be read: {why}.", hint) from None


def _present_label(office: BackOffice) -> Label:
    config = BucketConfig(office.settings.store)
    label = Label(began_at=office.now(), guest_days=page.days_in(config.get(layout.GUEST_PAGE)) or GUEST_DAYS)
    with suppress(UploaderError):  # not every server has policies
        label.public_previews = policies.has_public_previews(config.policy(), office.settings.layout.low_prefix)
    return label


def _refuse_another_history(copies: Collection[str], listed: Collection[str]) -> None:
    """Decisions are numbered, so two series of them cannot be merged. Nor can two lists of release 0.2's bookings."""
    ours, theirs = ({each for name in names if (each := decisions.id_in(name))} for names in (listed, copies))
    taken = {each[: decisions.NUMBER_DIGITS] for each in ours - theirs}
    photos = set(filter(photo_id, copies))
    has_own_list = ours and not theirs and earlier.BOOKINGS in copies and photos and photos.isdisjoint(listed)
    if has_own_list or any(each[: decisions.NUMBER_DIGITS] in taken for each in theirs - ours):
        text = "This server has users or bookings of its own, which do not follow on the backup's. Nothing was changed."
        hint = "Restore onto a new server, with `scripts/install-server --restore`, or into an empty bucket."
        raise UploaderError(BackupCause.WRONG_PLACE, text, hint)
