"""The product's own folders in the bucket.

An event may have been called `guests`, `pieces` or `office`. So these objects lie one level down,
and no rule that opens or expires them reaches that event's photos.
"""

import re

STAND_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
UNSORTED = "unsorted"  # the event of photos that no booking covers
STATUS = "status/"
GUEST_PAGE = "guests/index.html"
GUEST_SCRIPT = "guests/page.js"
GUESTS = "guests/v1/"
PIECES = "pieces/v1/"
# Zeros that a resumed upload appends its pieces to: see s3/resuming.py. They lie outside PIECES, and so never expire.
PAD, PAD_BYTES = "pieces/pad.v1", 5 * 2**20
OFFICE = "office/v1/"
STANDS = f"{OFFICE}stands/"
DECISIONS = f"{OFFICE}decisions/"
WITHDRAWALS = f"{OFFICE}withdrawals/"
LOCKS = f"{OFFICE}locks/"


def heartbeat_of(stand_id: str) -> str:
    return f"{STATUS}{stand_id}.json"


def guests_of(stand_id: str) -> str:
    return f"{GUESTS}{stand_id}/"


def pieces_of(stand_id: str) -> str:
    return f"{PIECES}{stand_id}/"


def instructions_for(stand_id: str) -> str:
    return f"{STANDS}{stand_id}/"


def withdrawals_of(stand_id: str) -> str:
    return f"{WITHDRAWALS}{stand_id}/"


def withdrawal_of(stand_id: str, short_hash: str) -> str:
    """The name alone withdraws the photo, so a stand cannot take a withdrawal back by overwriting it."""
    return f"{withdrawals_of(stand_id)}{short_hash}.json"
