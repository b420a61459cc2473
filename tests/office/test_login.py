"""Users, logins, and what a stranger on the internet gets from the office."""

import shutil

import pytest

from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.pages.app import create_app
from stand_uploader.office.pages.site import Site
from stand_uploader.settings import Source
from tests.support.office import Office
from tests.support.web_office import PASSWORD, USER, WebOffice

PUBLIC = ("login", "static", "gallery")


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path, minio, minio.new_bucket())


def is_in(visitor):
    return visitor.get("/", allow_redirects=False).status_code == 200


def test_logins_last_until_they_are_ended(office):
    with WebOffice(office) as web:
        assert office.succeed("user", "list") == ""
        assert "stand-uploader user add" in (page := web.visitor().get("/").text) and "<form" not in page
        for name, password, fault in (("a b", PASSWORD, "NAME: must"), (USER, "short", "password: must have 8")):
            result = office.call("user", "add", name, answer=password)
            assert result.returncode == 2 and fault in result.stderr
        office.call("user", "add", "ben", answer=PASSWORD)
        web.add_user()
        assert office.succeed("user", "list") == f"ben\n{USER}\n"
        assert web.visitor().submit("/login", name="", password="").status_code == 401
        olga, ben, leaver = web.visitor().log_in("Olga "), web.visitor().log_in("ben"), web.visitor().log_in()
        copy = web.visitor()
        copy.cookies.update(leaver.cookies)
        assert is_in(copy)
        leaver.submit("/logout")

        assert web.stop() == 0
        shutil.rmtree(web.cache)
        web.start()
        assert [is_in(each) for each in (olga, ben, leaver, copy)] == [True, True, False, False]

        office.succeed("user", "remove", "ben")
        web.add_user(USER, "another password")
        web.until(lambda: not is_in(ben) and not is_in(olga))
        assert olga.submit("/login", name=USER, password=PASSWORD).status_code == 401
        assert is_in(olga.log_in(USER, "another password"))
        assert office.call("user", "remove", "ben").returncode == 1
        assert PASSWORD not in web.log() and not [data for _, data in office.versions() if PASSWORD.encode() in data]


def test_a_stranger_gets_nothing_and_cannot_lock_the_owner_out(office):
    with WebOffice(office) as web:
        web.add_user()
        stranger, owner = web.visitor(), web.visitor().log_in()
        app = create_app(Site(BackOffice(Source(office.env_file, {}).office(), "nobody")))
        rules = [each for each in app.url_map.iter_rules() if each.endpoint.partition(".")[0] not in PUBLIC]
        assert rules
        for rule in rules:
            path = rule.build(dict.fromkeys(rule.arguments, "accept"))[1]
            for method in rule.methods - {"HEAD"}:
                answer = stranger.request(method, path, data={"csrf_token": stranger.token()}, allow_redirects=False)
                assert answer.status_code == 303 and answer.headers["Location"].startswith("/login"), rule
            if "POST" in rule.methods:
                assert owner.post(path, data={"csrf_token": stranger.token()}).status_code == 400, rule
                sibling = {"Sec-Fetch-Site": "same-site"}
                assert owner.post(path, data={"csrf_token": owner.token()}, headers=sibling).status_code == 400, rule
        assert stranger.post("/login", data={"name": "x" * 20_000}).status_code == 413
        for elsewhere in ("//127.0.0.1:1/", "/%5C127.0.0.1:1/", "http://127.0.0.1:1/"):
            assert web.visitor().submit(f"/login?next={elsewhere}", name=USER, password=PASSWORD).url == f"{web.url}/"

        owner.submit("/logout")
        assert 429 in (stranger.submit("/login", name=USER, password="a guess").status_code for _ in range(20))
        assert is_in(owner.log_in()), "the owner's own browser, at the guesser's address"
        elsewhere = web.visitor()
        elsewhere.headers["X-Forwarded-For"] = "192.0.2.7"
        assert is_in(elsewhere.log_in())


def test_the_office_may_not_share_the_buckets_origin(office):
    office.configure(MINIO_ENDPOINT="https://Photos.example.com", OFFICE_URL="https://photos.example.com:443/")
    result = office.call("office")
    assert result.returncode == 2 and "OFFICE_URL: may not be the bucket's" in result.stderr
