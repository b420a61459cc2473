"""`erase` and `event erase`: show what was found, ask, erase, and say which stands have yet to follow."""

import sys
from argparse import Namespace

from stand_uploader.cli.options import answers_yes, carry_out, open_office, show_photos
from stand_uploader.cli.table import remark
from stand_uploader.office import erasing, fleet
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.erasing import Copies, Plan
from stand_uploader.office.rule import State
from stand_uploader.settings import Source, WrongSettings
from stand_uploader.text import MOST_NAMED, count, printable

LATER = "No client gets them, and the office erases them when they come."


def main(arguments: Namespace, source: Source) -> int:
    if bool(arguments.photos) == arguments.requested:
        raise WrongSettings(["erase: give either photos or --requested"])
    office = open_office(source)
    plan = erasing.plan_withdrawn(office) if arguments.requested else erasing.plan_texts(office, arguments.photos)
    unseen = [each.id for each in plan.erasure.photos if each.event is None] if plan.erasure else []
    if plan.photos:
        show_photos(office, plan.photos, 10 * MOST_NAMED)
    listed = {each.photo.id for each in plan.photos}
    for name in plan.erasure.photos if plan.erasure else ():
        if name.event is not None and name.id not in listed:
            print(printable(f"{name.key} was deleted from {name.event or 'the bucket'}, but has old versions."))
    for photo in unseen:
        print(f"{photo.number} of stand {photo.stand_id} is not in the bucket.")
    if not plan.erasure:
        print("That was erased before." if arguments.photos else "No stand asks for a photo to be erased.")
    elif not _is_confirmed(f"Erase {count(plan.total, 'photo')}", arguments):
        return 1
    unknown = [each for each in unseen if not office.index.decisions.is_withdrawn(each)]
    if arguments.requested and not plan.erasure:
        plan = plan._replace(ids=office.index.decisions.ever_withdrawn())
    _erase(office, plan)
    shortfalls = []
    if arguments.requested and any(stand.has_unnamed_withdrawals for stand in fleet.survey(office)):
        shortfalls.append("More photos were withdrawn than a heartbeat names. Run this again after the next one.")
    if plan.coming:
        shortfalls.append(f"The page's stand has yet to send {count(plan.coming, 'photo')}. {LATER}")
    remark("Incomplete", *shortfalls)
    for photo in unknown:
        remark("Not found", f"The bucket had nothing of {photo.number}. If the key is right, its stand erases it too.")
    return 1 if unknown or shortfalls else 0


def erase_event(event: str, arguments: Namespace, office: BackOffice) -> int:
    plan = erasing.plan_event(office, event)
    print(printable(f"{event} holds {count(plan.total, 'photo')}."))
    if plan.erasure and (shared := sum(each.is_shared for each in plan.erasure.photos)):
        print(f"Another event holds {shared:,} of them too, and keeps them.")
    if held := sum(each.verdict.state is State.HELD for each in plan.photos):
        print(f"{held:,} of them are held, and may be another client's. `event move` takes them out first.")
    if plan.erasure and not _is_confirmed(printable(f"Erase all of {event}"), arguments):
        return 1
    _erase(office, plan)
    holding = [
        f"{stand.stand_id} has yet to send {count(number, 'photo')} of it. {LATER}"
        for stand in fleet.survey(office)
        if stand.beat and (number := stand.beat.holds(event))
    ]
    remark("Incomplete", *holding)
    return 1 if holding else 0


def _erase(office: BackOffice, plan: Plan) -> None:
    plan = erasing.confirm(office, plan)
    carry_out(office)
    if plan.total:
        print(f"{count(plan.total, 'photo')} erased, with previews, old versions, guests' copies and pieces.")
        print("Export again to take them out of an export folder.")
    copies = erasing.copies_on_stands(office, plan.ids)
    for stand_id, state in copies.items():
        print(f"Stand {stand_id} {state}")
    if set(copies.values()) - {Copies.DELETED}:
        print("This is not final until each stand has deleted its copies. The same command says when they have.")


def _is_confirmed(question: str, arguments: Namespace) -> bool:
    if arguments.yes or answers_yes(f"{question} for good? This cannot be undone."):
        return True
    print("\nNothing was erased. To erase with no question, add --yes.", file=sys.stderr)
    return False
