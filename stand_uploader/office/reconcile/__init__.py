"""Compares the bucket with the decisions, and does whatever is missing. It can be interrupted and repeated at any time.

Each command runs it once, and `office` keeps running it. With nothing to do, it makes no request.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stand_uploader.errors import RefusedError, UploaderError
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.gallery import picture_cache
from stand_uploader.office.reconcile import deleting, instructions, pages
from stand_uploader.office.reconcile.looking import look
from stand_uploader.office.reconcile.moving import Mover
from stand_uploader.office.work import in_parallel
from stand_uploader.protocol import documents, layout

MOST_ROUNDS = 4


def reconcile(office: BackOffice) -> None:
    """Call `catch_up` first. A step that fails holds up no other, and the first error is raised at the end."""
    errors: list[UploaderError] = []

    @contextmanager
    def step() -> Iterator[None]:
        try:
            yield
        except UploaderError as error:
            errors.append(error)

    with step():
        _store_withdrawals(office)
    # Each round looks afresh, which proves the last one's work and catches an upload that ended meanwhile.
    for rounds_left in reversed(range(MOST_ROUNDS)):
        with step():
            deleting.name_late_photos(office)
        picture_cache.forget_erased(office)
        found = look(office)
        mover = Mover(office, found)
        with step():
            deleting.delete_erased(office, found)
        with step():
            mover.copy()
        with step():  # after the copies, or a stand would look for a moved photo too early
            instructions.send(office)
            mover.delete_sources()
        has_erased_more = False
        with step():
            has_erased_more = pages.update(office, found.stands_with_work)
        if errors:
            raise errors[0]
        if not (found.erased or mover.has_work or has_erased_more):
            found.note_checked()
            return
        if not rounds_left:
            deleting.require_gone(found)


def reconcile_if_allowed(office: BackOffice) -> None:
    """For a command that only reads, whose access key may do no more than that."""
    with suppress(RefusedError):
        reconcile(office)


def _store_withdrawals(office: BackOffice) -> None:
    """Those that only a heartbeat names, which is overwritten or deleted sooner or later."""
    unstored = office.index.decisions.unstored_withdrawals()
    body = documents.encode(1, {})
    list(in_parallel(lambda each: office.objects.put(layout.withdrawal_of(*each), body, "application/json"), unstored))
    office.index.decisions.add_withdrawals(dict.fromkeys(unstored, 0), is_stored=True)
