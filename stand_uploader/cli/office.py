"""`office`: serves the office's pages and the clients' links, and does the office's work in the background."""

from argparse import Namespace

from stand_uploader import logs
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.pages.server import serve
from stand_uploader.settings import Source


def main(arguments: Namespace, source: Source) -> int:
    settings = source.office()
    logs.configure(settings.log_level, settings.log_format)
    serve(BackOffice(settings, by="the office"))
    return 0
