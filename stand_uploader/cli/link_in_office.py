"""`link PHOTO` with the office's settings: a page for a guest who has lost theirs."""

from argparse import Namespace

from stand_uploader.cli.options import finish_earlier_work, open_office
from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import reading
from stand_uploader.office.finding import find
from stand_uploader.office.guest_pages import link_for
from stand_uploader.office.rule import State
from stand_uploader.settings import Source, WrongSettings


def main(arguments: Namespace, source: Source) -> int:
    if not arguments.name:
        raise WrongSettings(["NAME: in the office, give a photo's number, key or file name"])
    office = open_office(source)
    reading.read_bucket(office)
    finish_earlier_work(office)
    if not (photos := find(office, arguments.name).photos):
        raise UploaderError(CommandCause.NO_PHOTOS, "The bucket does not have that photo.", "It may have been erased.")
    print(link_for(office, min(photos, key=lambda each: each.verdict.state is State.MOVED)))
    return 0
