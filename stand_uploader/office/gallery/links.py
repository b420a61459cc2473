"""An event's two links: makes, changes and revokes them. Each is a decision, and so lies in the bucket."""

import io
import secrets
from typing import NamedTuple

from stand_uploader.errors import UploaderError
from stand_uploader.office import booking
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause, checked
from stand_uploader.office.decisions import Audience, Booked, Revoked, Shared
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.protocol.guest_page import page as phone_page
from stand_uploader.protocol.qr import qr_code
from stand_uploader.settings import values

PATH = "/g"
CLIENT_DAYS = 90
GUEST_DAYS = 30  # for a bucket with no guests' page, which would tell
MOST_DAYS = 36500


class Link(NamedTuple):
    """A link that has not been revoked, with its booking as it stands now."""

    shared: Shared
    booked: Booked

    @property
    def event(self) -> str:
        return self.shared.event

    @property
    def title(self) -> str:
        return self.booked.booking.title or self.event

    @property
    def path(self) -> str:
        return f"{PATH}/{self.shared.token}"

    @property
    def expires_at(self) -> float:
        return self.booked.booking.ends_at + self.shared.days * DAY_S

    @property
    def has_zip(self) -> bool:
        return self.shared.audience == "client"

    @property
    def has_originals(self) -> bool:
        return self.has_zip or self.booked.booking.guests_get == "originals"


def address(office: BackOffice, link: Link) -> str:
    return office.settings.office_address + link.path


def code_of(office: BackOffice, link: Link) -> bytes:
    """Its QR code, as SVG."""
    qr_code(address(office, link)).save(svg := io.BytesIO(), kind="svg", omitsize=True, light="white")
    return svg.getvalue()


def link_of(office: BackOffice, event: str, audience: Audience) -> Link | None:
    """It may have expired."""
    schedule = office.schedule
    shared = schedule.links.get((event, audience))
    return Link(shared, schedule.events[event]) if shared else None


def with_token(office: BackOffice, token: str) -> Link | None:
    """It may have expired."""
    known = office.schedule.ever_shared.get(token)
    link = known and link_of(office, known.event, known.audience)
    return link if link and link.shared.token == token else None


def share(
    office: BackOffice,
    event: str,
    audience: Audience,
    *,
    days: str | None = None,
    password: str | None = None,
    without_password: bool = False,
) -> Link:
    """The link that there is, changed as given, or else a new one. Raises WrongInput or UploaderError.

    `days` count from the event's end.
    """
    given_days = None if days is None else checked("days", values.whole(0, MOST_DAYS), days.strip())
    password_hash = "" if without_password else None if password is None else _hashed(password)

    def change() -> Shared | None:
        booking.booked(office, event)
        old = office.schedule.links.get((event, audience))
        base = old or Shared(event, audience, secrets.token_urlsafe(16), _usual_days(office, audience))
        new = Shared(
            event,
            audience,
            base.token,
            base.days if given_days is None else given_days,
            base.password_hash if password_hash is None else password_hash,
        )
        return None if new == old else new

    if change():  # printing a link again takes no lock
        office.decide(change)
    if not (link := link_of(office, event, audience)):
        raise UploaderError(OfficeCause.CHANGED, "Somebody else has just revoked this link.", "Try again.")
    return link


def revoke(office: BackOffice, event: str, audience: Audience) -> bool:
    """False if there was no link to revoke."""
    booking.booked(office, event)
    return bool(office.decide(lambda: Revoked(event, audience) if link_of(office, event, audience) else None))


def _usual_days(office: BackOffice, audience: Audience) -> int:
    if audience == "client":
        return CLIENT_DAYS
    return phone_page.days_in(office.objects.get(layout.GUEST_PAGE) or b"") or GUEST_DAYS


def _hashed(password: str) -> str:
    from stand_uploader.office import passwords

    return passwords.hashed(password)
