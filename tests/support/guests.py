"""A provisioned stand, and what a guest's link leads to."""

import sqlite3
from contextlib import closing
from urllib.parse import urljoin

import zxingcpp

from stand_uploader.protocol.series import parse_link
from tests.support import photos
from tests.support.office import Office
from tests.support.screens import fetch


def provision(stand):
    """Gives the stand a key of its own, and its bucket the guests' page. Returns the office."""
    office = Office(stand.root / "office", stand.server, stand.bucket)
    given = office.provision("s1")
    stand.configure(MINIO_ACCESS_KEY=given["MINIO_ACCESS_KEY"], MINIO_SECRET_KEY=given["MINIO_SECRET_KEY"])
    return office


def beside(link, name):
    """An object of the link's series, asked for with no key."""
    return fetch(urljoin(link, f"../{parse_link(link).folder}{name}"))


def manifest(link):
    answer = beside(link, "series.json")
    return answer.json() if answer.status == 200 else {"photos": [], "removed": 0}


def until_listed(stand, link, count):
    return stand.until(lambda: len((found := manifest(link))["photos"]) == count and found)


def age(stand, days):
    """Makes the records say that each page was completed so long ago."""
    with closing(sqlite3.connect(stand.state / "guests.db")) as records, records:
        records.execute("UPDATE pages SET open = 0, published_at = published_at - ?", (days * 86400,))


def code_in(screenshot):
    """The text of the QR code in a picture's bytes, or None."""
    codes = zxingcpp.read_barcodes(photos.decode(screenshot).convert("RGB"), formats=zxingcpp.BarcodeFormat.QRCode)
    return codes[0].text if codes else None
