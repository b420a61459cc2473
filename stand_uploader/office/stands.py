"""Adds stands, gives them new access keys, and takes them out of service."""

from collections import Counter
from dataclasses import replace

from stand_uploader.errors import CommandCause, UploaderError, WrongInput
from stand_uploader.office import fleet, provisioning
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause, checked
from stand_uploader.office.decisions import KeyMade, Retired
from stand_uploader.office.fleet import Stand
from stand_uploader.office.provisioning import NewKey
from stand_uploader.settings import values
from stand_uploader.text import printable


def everyone(office: BackOffice) -> list[Stand]:
    """Also those that have an access key from this office and have not been heard from yet."""
    known = {each.stand_id: each for each in fleet.survey(office)}
    latest = fleet.key_decisions(office)
    for name in latest.keys() - known.keys():
        known[name] = Stand(name, now=office.now(), retired=fleet.retirement(latest[name], None))
    return [known[name] for name in sorted(known, key=str.casefold)]


def called(office: BackOffice, stand_id: str) -> Stand:
    """Raises WrongInput. A stand that a command has provisioned is unknown until it reports, and still has a key."""
    checked("stand", values.stand_id, stand_id)
    return next((each for each in everyone(office) if each.stand_id == stand_id), Stand(stand_id, now=office.now()))


def last_change(office: BackOffice, stand_id: str) -> str:
    """The id of the decision that last made or revoked its access key."""
    recorded = fleet.key_decisions(office).get(stand_id)
    return recorded.id if recorded else ""


def add(office: BackOffice, stand_id: str) -> NewKey:
    """Raises WrongInput for a name that is in use, because its access key would stop working."""
    checked("name", values.stand_id, stand_id)
    if stand_id in provisioning.stands_with_keys(office.settings):
        raise WrongInput({"name": "is a stand's name already. Choose another, or give that stand a new access key"})
    return renew(office, stand_id, last_change(office, stand_id))


def renew(office: BackOffice, stand_id: str, after: str) -> NewKey:
    """`after` is the `last_change` that the person saw, so that a form which is sent twice makes one access key."""
    if after != last_change(office, checked("stand", values.stand_id, stand_id)):
        text = f"The access key of {stand_id} has changed since that page was shown."
        raise UploaderError(OfficeCause.CHANGED, text, "Nothing was changed now. Open the stand again.")
    key = provisioning.make_key(office.settings, stand_id)
    try:
        office.decide(KeyMade(stand_id))
    except UploaderError as error:  # the access key works, and this is the only chance to hand it out
        return replace(key, notes=[*key.notes, f"The access key works, but the activity will not show it: {error}"])
    return key


def plan_retirement(office: BackOffice, stand: Stand, *, is_stolen: bool) -> Retired:
    """A stand keeps what it has uploaded until somebody deletes it, so every photo that it ever sent counts."""
    stored = Counter[str]()
    for each in office.index.photos.counts():
        if each.stand_id == stand.stand_id:
            stored[each.event] += each.photos
    beat = stand.beat
    unsent = (
        {printable(each): number for each in (beat.event, *beat.unstored) if (number := beat.holds(each))}
        if beat
        else {}
    )
    return Retired(stand.stand_id, is_stolen, dict(stored), unsent)


def retire(office: BackOffice, plan: Retired) -> bool:
    """Returns whether its access key was revoked. If not, it was made by hand, and must be revoked so.

    Revoking comes first and can be repeated, so a stand is never listed as retired while it can still write.
    """
    try:
        provisioning.revoke(office.settings, plan.stand_id)
    except UploaderError as error:
        if error.cause not in (CommandCause.NOT_MINIO, CommandCause.NO_STAND):
            raise
        office.decide(plan)
        return False
    office.decide(plan)
    return True
