"""Deletes whatever the bucket still has of erased photos."""

from collections.abc import Sequence

from stand_uploader.errors import UploaderError
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import Erased, named
from stand_uploader.office.reconcile.looking import Found
from stand_uploader.office.rule import State
from stand_uploader.office.work import HEAVY_AT_ONCE, batches, in_parallel, shown
from stand_uploader.s3.listing import Version

DELETES_A_REQUEST = 100  # few enough for a slow server to answer before the connection counts as stalled
BY = "an earlier erasure"


def name_late_photos(office: BackOffice) -> None:
    """An erasure can cover a photo that it does not name. Naming it makes its stand delete it too."""

    def erasure() -> Erased | None:
        photos, is_erased = office.index.photos, office.index.decisions.is_erased
        late = [
            named(photo, is_shared=not decided.erased and bool(photos.kept_outside(photo.event, {photo.id})))
            for photo, _, decided in photos.in_state(State.ERASED)
            if not is_erased(photo.id, photo.event, by_name=True)
        ]
        return Erased(tuple(late)) if late else None

    if erasure():
        office.acting_for(BY).decide(erasure)


def delete_erased(office: BackOffice, found: Found) -> None:
    list(in_parallel(office.objects.abort, found.erased_uploads))
    delete(office, "Erasing", found.erased)


def delete(office: BackOffice, doing: str, versions: Sequence[Version]) -> None:
    parts = batches(versions, DELETES_A_REQUEST)
    list(shown(office.show, doing, len(parts), in_parallel(office.objects.delete, parts, HEAVY_AT_ONCE)))


def require_gone(found: Found) -> None:
    if not all(each.is_delete_marker for each in found.erased):
        text, hint = "Objects of an erased photo keep coming back.", "Find the stand that sends them, in `fleet`."
        raise UploaderError(OfficeCause.NOT_ERASED, text, hint)
