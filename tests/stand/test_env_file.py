"""How the installer lays a given env file over the installed one."""

from pathlib import Path

import pytest

from stand_uploader.stand.install.env_file import EnvText, lay_over


def printed(key, *, stand_id="s1", event=None):
    """As `provision` prints it. Only release 0.1 gave an event."""
    lines = [f"STAND_ID={stand_id}", f"MINIO_ACCESS_KEY={key}", f"MINIO_SECRET_KEY={key}-secret", "MINIO_BUCKET=photos"]
    if event is not None:
        lines.append(f"EVENT={event}")
    return "\n".join([*lines, "FULL_PREFIX=full", "LOW_PREFIX=low", "HEARTBEAT_S=60", ""])


def env(text):
    return EnvText(text, Path("/etc"))


def laid_over(installed, given):
    lay_over(text := env(installed), env(given))
    return text.values


@pytest.mark.parametrize(
    "given",
    [
        printed("old", event="jones"),
        printed("new", event=""),
        printed("new", event="jones", stand_id="s2"),
        printed("new") + "EVENT=jones",
        printed("new", event="stale") + "EVENT=jones",
        printed("new") + "GUEST_BASE_URL=https://new.example/\nHEARTBEAT_S=10\nLOW_PREFIX=web",
    ],
    ids=["same key", "cleared", "another stand", "added", "corrected", "other settings"],
)
def test_what_an_operator_wrote_is_set(given):
    installed = printed("old", event="smith") + "GUEST_BASE_URL=https://old.example/\n"
    assert laid_over(installed, given) == env(installed).values | env(given).values


@pytest.mark.parametrize("event", ["smith", None])
def test_a_new_key_in_a_file_from_release_0_1_does_not_bring_its_old_event_back(event, capsys):
    values = laid_over(printed("old", event=event), printed("new", event="last-year"))
    assert (values.get("EVENT"), values["MINIO_ACCESS_KEY"]) == (event, "new")
    assert "EVENT=last-year is left out" in capsys.readouterr().err


def test_a_change_of_event_is_spelled_out(capsys):
    laid_over(printed("old", event="smith"), "EVENT=jones")
    assert "EVENT was 'smith', and is now 'jones'" in capsys.readouterr().err


def test_relative_paths_are_made_absolute():
    given = EnvText("GUEST_LANGUAGES_DIR=words\nWATCH2_DIR=in\nEVENT=smith\n", Path("/home/pi"))
    wanted = {"GUEST_LANGUAGES_DIR": "/home/pi/words", "WATCH2_DIR": "/home/pi/in", "EVENT": "smith"}
    assert given.anchor_paths().values == wanted
