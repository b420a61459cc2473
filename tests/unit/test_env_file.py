"""How the installer lays a given env file over the installed one."""

from pathlib import Path

import pytest

from stand_uploader.install.env_file import EnvText, lay_over

PRINTED = {
    "STAND_ID": "s1",
    "MINIO_BUCKET": "photos",
    "MINIO_ACCESS_KEY": "old",
    "MINIO_SECRET_KEY": "old-secret",
    "LOW_PREFIX": "low",
    "HEARTBEAT_S": "60",
}
NEW_KEY = {"MINIO_ACCESS_KEY": "new", "MINIO_SECRET_KEY": "new-secret"}


def laid_over(installed, given):
    text = EnvText("".join(f"{name}={value}\n" for name, value in installed.items()), Path("/etc"))
    lay_over(text, given)
    return text.values


@pytest.mark.parametrize("own", [{}, {"EVENT": "smith", "HEARTBEAT_S": "off", "LOW_PREFIX": "web", "WATCH_DIR": "/x"}])
def test_a_new_key_changes_only_the_key(own, capsys):
    assert laid_over(PRINTED | own, PRINTED | NEW_KEY | {"EVENT": "jones"}) == PRINTED | own | NEW_KEY
    said = capsys.readouterr().err
    assert "Not taken: EVENT=jones" in said
    assert "new-secret" not in said


@pytest.mark.parametrize(
    "change",
    [
        {"EVENT": "jones"},
        {"EVENT": ""},
        NEW_KEY | {"STAND_ID": "s2", "EVENT": "jones"},
        NEW_KEY | {"GUEST_BASE_URL": "https://photos.example/"},
    ],
)
def test_other_changes_are_taken(change):
    installed = PRINTED | {"EVENT": "smith"}
    assert laid_over(installed, PRINTED | change) == installed | change


def test_the_first_key_brings_its_event():
    given = PRINTED | {"EVENT": "jones"}
    assert laid_over(dict.fromkeys(("STAND_ID", *NEW_KEY), ""), given) == given
