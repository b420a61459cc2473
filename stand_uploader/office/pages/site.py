"""What the pages share, for as long as the office runs."""

from flask import current_app, g

from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.background import Background
from stand_uploader.office.pages.guesses import Guesses


class Site:
    def __init__(self, office: BackOffice) -> None:
        self.office = office
        self.background = Background(office)
        self.fresh = self.background.fresh
        self.guesses = Guesses()


def site() -> Site:
    found: Site = current_app.extensions["site"]
    return found


def acting() -> BackOffice:
    """Its decisions bear the name of the user who is logged in."""
    return site().office.acting_for(g.login.name)


def decided() -> None:
    """Call it after a decision. The work is done in the background, where it outlives the browser's tab."""
    site().background.decided()
