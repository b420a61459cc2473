import re
from pathlib import Path

import pytest

from stand_uploader.settings import Proxies, Source, WrongSettings
from stand_uploader.settings.loading import NAMES

ROOT = Path(__file__).parents[2]
SECRET = "pa$$${HOME}word#1"
CLEAN = f"""STAND_ID=s1
MINIO_ENDPOINT=photos.example:9000
MINIO_ACCESS_KEY=key
MINIO_SECRET_KEY={SECRET}
WATCH_DIR=inbox
"""


@pytest.fixture
def source(tmp_path):
    def source(text=CLEAN, encoding="utf-8", **environment):
        (tmp_path / "stand.env").write_bytes(text.encode(encoding))
        return Source(tmp_path / "stand.env", environment)

    return source


def faults(source):
    with pytest.raises(WrongSettings) as wrong:
        source.stand()
    return wrong.value.faults


def test_five_settings_are_enough(source, tmp_path):
    settings = source().stand()
    assert (settings.store.endpoint, settings.store.bucket) == ("https://photos.example:9000", "photos")
    assert settings.store.secret_key == SECRET
    assert settings.folders[0].processed == tmp_path / "inbox/processed"
    assert SECRET not in repr(settings)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        re.sub(r"(?m)^(?=.)", "export ", CLEAN),
        re.sub(r"=(.*)", r'="\1"', CLEAN),
        re.sub(r"=(.*)", r"='\1'", CLEAN),
        re.sub(r"(.*)=(.*)", r"  \1 = \2  # a remark", CLEAN),
        CLEAN + "EVENT=\nLOW_QUALITY=''\nHTTP_LISTEN=off\nWATCH2_DIR=\n",
        CLEAN.rstrip(),
    ],
    ids=["bom", "crlf", "export", "double quotes", "single quotes", "spaces", "empty values", "no last newline"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(source, text):
    assert source(text).stand() == source().stand()


def test_the_environment_wins_and_its_paths_are_relative_to_the_working_folder(source):
    settings = source(CLEAN + "EVENT=smith\n", STAND_ID="s2", WATCH_DIR="there", EVENT="").stand()
    assert (settings.stand_id, settings.folders[0].dir, settings.layout.event) == ("s2", Path.cwd() / "there", "")


def test_the_file_in_the_working_folder_is_the_default(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text(CLEAN)
    monkeypatch.chdir(tmp_path)
    assert Source(None, {}).stand().folders[0].dir == tmp_path / "inbox"


@pytest.mark.parametrize(
    ("text", "endpoint"),
    [
        ("host", "https://host"),
        ("http://host:9000/", "http://host:9000"),
        ("HTTPS://host:443", "https://host"),
        ("[::1]:9000", "https://[::1]:9000"),
    ],
)
def test_endpoints(source, text, endpoint):
    assert source(MINIO_ENDPOINT=text).stand().store.endpoint == endpoint


@pytest.mark.parametrize(
    "wrong",
    [
        "STAND_ID=stand 1",
        "MINIO_ENDPOINT=https://key:hunter2@host",
        "MINIO_ENDPOINT=https://host/photos",
        "MINIO_ENDPOINT=ftp://host",
        "MINIO_ENDPOINT=host:port",
        "MINIO_CA_FILE=absent.pem",
        "EVENT=../other",
        "EVENT=low",
        "EVENT=guests/v1/s1",
        "FULL_PREFIX=pieces/v1",
        "GUEST_SERIES_S=-1",
        "MINIO_ENDPOINT=https://minio.smith-photo-booths-and-more.example.com:",
        "MINIO_REGION=us.east.1",
        "EVENT=smith\xa0wedding",
        "FULL_PREFIX=low/full",
        "LOW_QUALITY=101",
        "SWEEP_INTERVAL_S=nan",
        "KEEP_PROCESSED_DAYS=1,5",
        "WATCH_KEEP=maybe",
        "WATCH_EXTENSIONS=jpg,cr2",
        "WATCH_PROCESSED_DIR=inbox",
        "WATCH2_DIR=inbox/second",
        "STATE_DIR=inbox/state",
        "HTTP_LISTEN=8750",
    ],
)
def test_a_wrong_value_is_named_and_not_repeated(source, wrong):
    reported = "\n".join(faults(source(f"{CLEAN}{wrong}\n")))
    assert wrong.split("=")[0] in reported
    assert "hunter2" not in reported


def test_a_folder_is_not_hidden_behind_a_link(source, tmp_path):
    (tmp_path / "alias").symlink_to("inbox")
    assert faults(source(STATE_DIR=str(tmp_path / "alias/state"))) == ["STATE_DIR: may not lie inside WATCH_DIR"]


def test_a_line_that_cannot_be_read_is_an_error_not_a_default(source):
    assert "line 7" in faults(source(CLEAN + '\nEVENT="smith\n'))[0]
    with pytest.raises(WrongSettings, match="UTF-8"):
        source(CLEAN, "utf-16")


def test_an_unknown_name_gets_the_nearest_real_one_and_a_stray_secret_is_not_shown(source):
    assert source(CLEAN + "WATCH2_KEPP=true\nevent=x\nc2VjcmV0IGtleQ==\n").warnings == [
        "WATCH2_KEPP is not a setting; did you mean WATCH2_KEEP?",
        "event is not a setting; did you mean EVENT?",
        "line 8 of the env file is not a setting",
    ]


def test_a_name_that_is_set_twice_gets_a_warning_and_the_last_value(source):
    twice = source(CLEAN + "EVENT=friday\n\nEVENT=saturday\n")
    assert twice.warnings == ["EVENT is set twice, on lines 6 and 8; the last one counts"]
    assert twice.stand().layout.event == "saturday"


@pytest.mark.parametrize("event", ["unsorted", "guests", "office", "pieces"])
def test_an_event_named_like_one_of_the_product_s_folders_still_works(source, event):
    named = source(EVENT=event)
    assert (named.stand().layout.event, len(named.warnings)) == (event, event == "unsorted")


def test_proxy_variables_come_from_either_place_in_either_spelling_and_are_secret(source):
    text = CLEAN + "https_proxy=http://me:hunter2@gate:3128\nHTTPS_PROXY=http://me:hunter2@gate:3128\nNO_PROXY=a, b\n"
    given = source(text, http_proxy="small:1", HTTP_PROXY="capital:1")
    assert given.office().store.proxies == Proxies(
        http_proxy="small:1", https_proxy="http://me:hunter2@gate:3128", no_proxy="a, b"
    )
    assert given.warnings == []
    assert "hunter2" not in repr(given.stand())
    assert source(text, https_proxy="").stand().store.proxies.https_proxy is None


def test_the_back_office_needs_only_the_server(source):
    assert source("MINIO_ENDPOINT=h\nMINIO_ACCESS_KEY=a\nMINIO_SECRET_KEY=s").office().store.access_key == "a"


def test_the_command_reports_all_wrong_settings_together(stand):
    stand.configure(STAND_ID=None, LOW_QUALITY="best", WATCH3_KEEP="true")
    result = stand.run("run")
    assert result.returncode == 2
    assert sorted(re.findall(r"(?m)^  (\w+):", result.stderr)) == ["LOW_QUALITY", "STAND_ID", "WATCH3_DIR"]
    assert "Traceback" not in result.stderr


def test_the_docs_name_every_setting_and_the_example_a_few():
    example = set(re.findall(r"(?m)^#? ?([A-Z][A-Z_]+)=", (ROOT / ".env.example").read_text()))
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/settings.md").read_text())
    assert example < set(re.findall(r"[A-Z_]+", " ".join(rows))) == set(NAMES)


def test_the_defaults_that_the_example_shows_are_the_real_ones(source):
    shown = re.findall(r"(?m)^# ([A-Z_]+=.*)$", (ROOT / ".env.example").read_text())
    assert len(shown) > 5
    assert source(CLEAN + "\n".join(shown)).stand() == source().stand()
