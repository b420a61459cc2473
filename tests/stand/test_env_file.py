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
        printed("new", event="jones"),
        printed("new", event=""),
        printed("new", event="jones", stand_id="s2"),
        printed("new") + "EVENT=jones",
        printed("new", event="stale") + "EVENT=jones",
        printed("new") + "GUEST_BASE_URL=https://new.example/\nHEARTBEAT_S=10\nLOW_PREFIX=web",
    ],
    ids=["same key", "new key", "cleared", "another stand", "added", "corrected", "other settings"],
)
def test_what_an_operator_wrote_is_set(given):
    installed = printed("old", event="smith") + "GUEST_BASE_URL=https://old.example/\n"
    assert laid_over(installed, given) == env(installed).values | env(given).values


def test_relative_paths_are_made_absolute():
    given = EnvText("GUEST_LANGUAGES_DIR=words\nWATCH2_DIR=in\nEVENT=smith\n", Path("/home/pi"))
    wanted = {"GUEST_LANGUAGES_DIR": "/home/pi/words", "WATCH2_DIR": "/home/pi/in", "EVENT": "smith"}
    assert given.anchor_paths().values == wanted
