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


@pytest.mark.parametrize("own", ["", "EVENT=smith\nWATCH_DIR=/x\n"])
def test_the_office_s_event_does_not_come_with_a_new_key(own, capsys):
    result = laid_over(printed("old") + own, printed("new", event="jones") + "LOW_QUALITY=50")
    assert result == env(printed("new") + own + "LOW_QUALITY=50").values
    said = capsys.readouterr().err
    assert "EVENT=jones is left out" in said
    assert "new-secret" not in said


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


def test_the_first_key_brings_its_event():
    given = printed("first", event="jones")
    assert laid_over("STAND_ID=\nMINIO_ACCESS_KEY=\nMINIO_SECRET_KEY=\n", given) == env(given).values
