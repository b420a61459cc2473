"""The attendant's colour and instruction."""

import re
from pathlib import Path

import pytest

from stand_uploader.errors import Cause, FileCause, Fixer, Problem, ServerCause, StandCause, StatusCause
from stand_uploader.stand.ingest.mounts import FolderCause
from stand_uploader.stand.screens.advice import advise
from stand_uploader.stand.status import Status
from stand_uploader.stand.storage.failure_files import Failure, Reason


def problem(cause):
    """Its words are misleading, so that advice which read them would be wrong."""
    return Problem(cause, "All is well.", "Set MINIO_ENDPOINT with `sudo`.")


def failure(kind, file=Path("failed/a.jpg"), **reason):
    return Failure(None, Path("failed/a.jpg"), file, Reason(name="a.jpg", kind=kind, **reason))


def advice(**facts):
    usual = {"stand_id": "s1", "event": "", "running": True, "link": "up", "clock_skew_s": 0, "bytes_per_s": None}
    return advise(Status(**usual | facts))


def held_up(cause, link="down"):
    return {"waiting": 2, "link": link, "holdup": problem(cause)}


@pytest.mark.parametrize(
    ("facts", "colour", "instruction"),
    [
        ({}, "green", "You can switch off"),
        ({"link": "down", "holdup": problem(ServerCause.PORTAL)}, "green", "You can switch off"),
        ({"waiting": 1}, "calm", "until this turns green"),
        ({"doubts": [problem(StandCause.COUNTING)]}, "calm", "until this turns green"),
        ({"doubts": [problem(StatusCause.PICTURE_ARRIVING)]}, "calm", "until this turns green"),
        ({"doubts": [problem(StatusCause.WITHDRAWALS)]}, "calm", "until this turns green"),
        ({"doubts": [problem(StandCause.WITHDRAWAL_REFUSED)]}, "red", "Call the office"),
        ({"doubts": [problem(StatusCause.GUEST_PAGES)], "link": "down"}, "calm", "plug it in at home"),
        (held_up(ServerCause.NO_ROUTE), "calm", "switch the stand off, and plug it in at home"),
        (held_up(ServerCause.NO_SERVER), "calm", "switch the stand off, and plug it in at home"),
        (held_up(ServerCause.DNS) | {"in_memory": True}, "red", "Leave the stand on"),
        (held_up(ServerCause.PORTAL), "red", "log in to the Wi-Fi"),
        (held_up(ServerCause.KEY, "refused"), "red", "Call the office"),
        (held_up(FileCause.STILL_OPEN, "up"), "red", "Restart the camera's program"),
        (held_up(ServerCause.DNS) | {"doubts": [problem(FolderCause.DISK_OUT)]}, "red", "Plug the photo disk"),
        ({"doubts": [problem(StatusCause.NOT_UPLOADED_KIND)]}, "red", "Set the camera to JPEG"),
        ({"failures": [failure("refused"), failure("bad-file")], "waiting": 1}, "red", "or give it up"),
        ({"failures": [failure("lost", None)]}, "red", "or give it up"),
        ({"failures": [failure("bad-file", original_stored=True)]}, "red", "Take the photo again"),
        ({"failures": [failure("refused")]}, "red", "Call the office"),
        ({"running": False}, "red", "switch the stand off and on"),
        ({"running": False, "in_memory": True}, "red", "Call the office"),
    ],
)
def test_colour_and_instruction(facts, colour, instruction):
    given = advice(**facts)
    assert (given.colour, instruction in given.instruction) == (colour, True), given


def test_no_cause_makes_it_green_or_needs_a_terminal():
    for cause in (cause for area in Cause.__subclasses__() for cause in area):
        for given in (advice(**held_up(cause)), advice(doubts=[problem(cause)])):
            assert given.colour != "green"
            assert given.colour == "calm" or cause.fixer is not Fixer.NOBODY
            assert not re.search(r"_|`|sudo", given.instruction), cause


@pytest.mark.parametrize("waiting", [0, 3])
def test_an_offline_attendant_is_told_that_a_withdrawal_has_not_taken_effect(waiting):
    offline = advice(link="down", waiting=waiting, doubts=[problem(StatusCause.WITHDRAWALS)])
    assert "stays online until the stand connects" in offline.reason
