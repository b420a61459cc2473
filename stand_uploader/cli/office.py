"""`office`: serves the office's pages and the clients' links, and does the office's work in the background."""

from argparse import Namespace

from stand_uploader import logs
from stand_uploader.office.alerts.sender import Sender
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.pages.server import serve
from stand_uploader.settings import Source, WrongSettings


def main(arguments: Namespace, source: Source) -> int:
    settings = source.office()
    if settings.office_notify:
        with Sender(settings) as sender:
            if sender.unknown:
                raise WrongSettings([f"OFFICE_NOTIFY: {each} is none that Apprise knows" for each in sender.unknown])
    logs.configure(settings.log_level, settings.log_format)
    serve(BackOffice(settings, by="the office"))
    return 0
