import itertools
import ssl
import statistics
import threading

import pytest
import trustme

from tests.support import photos
from tests.support import proxy as faults
from tests.support.clocks import changing_clock
from tests.support.office import Office
from tests.support.proxy import Proxy
from tests.support.stand import Stand, files
from tests.support.venue import Venue

OUTAGES = {
    "reset in mid-body": (faults.reset_mid_body, "broke"),
    "answer lost": (faults.answer_lost, "broke"),
    "500": (faults.s3_error(500, "InternalError"), "InternalError"),
    "SlowDown": (faults.s3_error(503, "SlowDown"), "SlowDown"),
    "a proxy's 502": (faults.page(502), "502"),
    "portal 200": (faults.page(200), "login page"),
    "portal 200 with an ETag": (faults.page(200, ETag='"5f3a"'), "login page"),
    "portal 302": (faults.page(302, Location="/login"), "login page"),
    "portal 403": (faults.page(403), "login page"),
    "portal 511": (faults.page(511), "login page"),
    "broken XML": (faults.page(403, b"<Error><Code>AccessDenied", **{"Content-Type": "application/xml"}), "login page"),
}


@pytest.fixture(scope="module")
def running(minio, tmp_path_factory):
    """One service for several tests, each of which must leave it with nothing to do."""
    with Proxy(minio.port) as proxy:
        root = tmp_path_factory.mktemp("running")
        with Stand(root, minio, minio.new_bucket(), MINIO_ENDPOINT=proxy.url) as stand:
            stand.start()
            yield stand, proxy
            assert "Traceback" not in stand.log()


@pytest.mark.parametrize("name", OUTAGES)
def test_an_outage_is_waited_out_with_one_warning(running, name):
    (stand, proxy), (fault, words) = running, OUTAGES[name]
    earlier, outages = list(files(stand.processed).values()), len(stand.logged("MinIO connection lost")) + 1
    proxy.seen.clear()
    proxy.set(fault)
    try:
        stand.drop(f"{name}.jpg", data := photos.jpeg(list(OUTAGES).index(name)))
        stand.until(lambda: len(proxy.puts()) >= 5)
        assert words in stand.until_logged("MinIO connection lost", outages)[-1]["reason"]
        assert (len(files(stand.processed)), files(stand.failed)) == (len(earlier), {})
        assert not any("login" in each.path for each in proxy.seen)
    finally:
        proxy.up()
        stand.until_logged("moved to processed", len(earlier) + 1)
    assert len(stand.logged("MinIO connection lost")) == len(stand.logged("MinIO connection restored")) == outages
    assert stand.get(stand.objects("full/")[-1]).data == data


def test_the_server_is_down_across_a_restart(stand, proxy):
    proxy.down()
    stand.start()
    wanted = [stand.drop(f"{seed}.jpg", photos.jpeg(seed)).read_bytes() for seed in range(40)]
    stand.until_status(link="down", waiting=40, running=True)
    assert stand.stop() == 0
    stand.start()
    stand.until_logged("MinIO connection lost", 2)
    proxy.up()
    stand.assert_delivered(wanted)
    assert len(stand.logged("MinIO connection restored")) == 1


@pytest.mark.long
def test_backoff_doubles_to_the_cap_for_everyone_together(stand, proxy):
    stand.configure(RETRY_INITIAL_DELAY_MS=200, RETRY_MAX_DELAY_MS=1600, MAX_CONCURRENT_UPLOADS=1)
    for seed in range(10):
        stand.drop(f"{seed}.jpg", photos.jpeg(seed))
    proxy.set(faults.page(503), only="/s1-")
    stand.start()
    stand.until(lambda: len(proxy.puts()) >= 9)
    gaps = [later.at - earlier.at for earlier, later in itertools.pairwise(proxy.puts()[:9])]
    # Jitter takes up to a quarter off. A busy machine can move one try, but not change the shape.
    assert sum(gaps) >= 0.7 * (0.2 + 0.4 + 0.8 + 1.6 * 5)
    assert min(gaps[:3]) < statistics.median(gaps[3:]) / 2, "it starts short"
    assert statistics.median(gaps[3:]) < 0.75 * 6.4 / 2, "it stops doubling"


def test_a_new_photo_does_not_wait_for_the_backoff(stand, proxy):
    stand.configure(RETRY_INITIAL_DELAY_MS=600_000, RETRY_MAX_DELAY_MS=600_000)
    proxy.set(faults.page(503), only="/s1-")
    stand.start()
    stand.drop("1.jpg", first := photos.jpeg(1))
    stand.until(lambda: [each.status for each in proxy.puts()] == [503, 503])
    stand.until_status(link="down")
    proxy.up()
    stand.drop("2.jpg", second := photos.jpeg(2))
    stand.assert_delivered([first, second])


@pytest.mark.slow  # a server that other tests keep busy makes it give pieces up; test_resuming.py counts bytes exactly
@pytest.mark.needs("root", "ip", "nsenter")
def test_an_original_gets_through_drops_and_a_crash_without_being_sent_twice(stand):
    key = Office(stand.root / "office", stand.server, stand.bucket).provision("s1")
    with Venue(stand.server.port, mbit=3, rtt_s=0.02) as venue:
        stand.configure(**key | {"MINIO_ENDPOINT": venue.url})
        stand.start(under=venue.under)
        stand.drop("a.jpg", data := photos.heavy(megabytes=3))
        for kind, share in ("silent", 0.3), ("reset", 0.6):
            stand.until(lambda share=share: venue.carried > share * len(data))
            venue.drop(kind, seconds=0.5)
        stand.until(lambda: venue.carried > 0.95 * len(data))
        stand.kill()
        carried, waiting = venue.carried, stand.status()["waiting_bytes"]
        assert 0 < waiting < 0.85 * len(data)
        stand.start(under=venue.under)
        stand.assert_delivered([data])
        assert venue.carried - carried < len(data)  # on a busy machine a piece or two may be given up and resent
    assert stand.objects("pieces/v1/") == []
    stand.configure(MINIO_ENDPOINT=stand.server.url)
    assert stand.run("verify").returncode == 0


@pytest.mark.slow
def test_a_proxy_that_takes_no_more_is_given_up_on_and_tried_again(stand, proxy):
    proxy.set(faults.held_until(threading.Event()), only="/full/")
    stand.start()
    stand.drop("a.jpg", data := photos.heavy())
    stand.until(lambda: proxy.puts("/full/"))
    proxy.up()
    stand.assert_delivered([data])
    assert len(proxy.puts("/full/")) == 2


def test_a_silent_connection_leaves_slots_free_for_a_new_photo(stand, proxy):
    proxy.down()
    for seed in range(6):
        stand.drop(f"{seed}.jpg", photos.jpeg(seed))
    stand.start()
    stand.until_status(link="down", waiting=6)
    proxy.up(faults.held_until(threading.Event()))
    stand.until(lambda: len(proxy.in_flight) == 2)
    stand.until_status(link="down")
    assert proxy.most_in_flight == 2
    proxy.up()
    stand.drop("new.jpg", photos.jpeg(9))
    stand.until_logged("MinIO connection restored")
    assert len(proxy.in_flight) >= 2


def test_an_outage_ends_even_if_only_a_rejected_photo_is_left(stand, proxy):
    proxy.set(too_large)
    stand.start()
    stand.drop("a.jpg", photos.heavy())
    stand.until_logged("upload completed")
    proxy.down()
    stand.until_status(link="down")
    proxy.up(too_large)
    assert "413" in stand.until_status(link="up")["problems"][0]["text"]


@pytest.mark.slow
def test_a_slow_upload_that_outlasts_the_stall_timeout_is_not_cut_off(stand, proxy):
    proxy.set(faults.slow(30_000))
    stand.start()
    stand.drop("a.jpg", data := photos.heavy(megabytes=0.8))
    stand.assert_delivered([data])
    assert len(proxy.puts()) == 2


too_large = faults.refuses_over(10**6)


def reset_if_large(exchange):
    exchange.reset() if exchange.size > 10**6 else exchange.forward()


@pytest.mark.parametrize("fault", [too_large, reset_if_large], ids=["413", "reset"])
def test_photos_that_keep_failing_hold_up_no_other(stand, proxy, fault):
    proxy.set(fault)
    large = [stand.drop(f"large {seed}.jpg", photos.heavy(seed, 1.1)).read_bytes() for seed in range(4)]
    small = stand.drop("small.jpg", photos.jpeg(9)).read_bytes()
    stand.start()
    stand.until(lambda: list(files(stand.processed)) == ["small.jpg"])
    if fault is too_large:
        assert stand.until_problem("413")["link"] == "up"
        assert not stand.logged("MinIO connection lost")
    proxy.up()
    stand.assert_delivered([*large, small])
    stand.until_status(problems=[])


def test_an_idle_connection_that_the_server_closed_is_no_outage(stand, proxy):
    stand.configure(RETRY_INITIAL_DELAY_MS=600_000, RETRY_MAX_DELAY_MS=600_000)
    stand.start()
    wanted = []
    for seed in range(3):
        wanted.append(stand.drop(f"{seed}.jpg", photos.jpeg(seed)).read_bytes())
        stand.assert_delivered(wanted)
        proxy.hang_up()
    assert not stand.logged("MinIO connection lost")


def test_a_bad_certificate_is_never_trusted_and_is_waited_out(stand):
    ours, strangers = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(stand.root / "ca.pem")

    def serving(authority, name="127.0.0.1"):
        authority.issue_cert(name).configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        return context

    with Proxy(stand.server.port, serving(strangers)) as proxy:
        stand.configure(MINIO_ENDPOINT=proxy.url, MINIO_CA_FILE="ca.pem")
        stand.start()
        stand.drop("a.jpg", data := photos.jpeg())
        stand.until_problem("certificate is not trusted")
        proxy.tls = serving(ours, "portal.example")
        stand.until_problem("mismatch")
        assert proxy.seen == []
        proxy.tls = serving(ours)
        stand.assert_delivered([data])


def test_a_missing_bucket_and_a_full_quota_are_waited_out(stand):
    stand.server.client.remove_bucket(stand.bucket)
    stand.start()
    stand.drop("a.jpg", first := photos.jpeg())
    stand.until_problem("NoSuchBucket")
    assert "Server   cannot store photos" in stand.run("status").stdout
    stand.server.new_bucket(stand.bucket)
    stand.assert_delivered([first])

    stand.server.admin.bucket_quota_set(stand.bucket, 1000)
    stand.drop("b.jpg", second := photos.jpeg(2))
    stand.until_problem("Quota")
    stand.server.admin.bucket_quota_clear(stand.bucket)
    stand.assert_delivered([first, second])


@pytest.mark.parametrize(
    ("setting", "value", "code"),
    [
        ("MINIO_ACCESS_KEY", "nobody", "InvalidAccessKeyId"),
        ("MINIO_SECRET_KEY", "not-the-secret", "SignatureDoesNotMatch"),
        ("MINIO_BUCKET", "My_Photos!", "InvalidBucketName"),
    ],
)
def test_a_refusal_fails_the_photo_without_retries_and_corrected_settings_send_it(stand, proxy, setting, value, code):
    right = stand.settings[setting]
    stand.configure(**{setting: value}, EVENT="smith")
    stand.drop("a.jpg", data := photos.jpeg())
    assert stand.run("run", "--once").returncode == 1
    assert files(stand.failed)["a.jpg"] == data
    assert code in stand.reasons()["a.jpg.reason.json"]["reason"]
    assert len(proxy.puts()) <= 2

    stand.configure(**{setting: right}, EVENT="jones")
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered([data], event="smith")


def test_a_revoked_key_is_tried_with_one_photo_a_sweep_until_it_is_restored(stand, proxy):
    key = stand.server.new_user(stand.bucket, "s3:PutObject")
    stand.server.admin.user_disable(key["MINIO_ACCESS_KEY"])
    stand.configure(**key, SWEEP_INTERVAL_S=3600)
    stand.start()
    wanted = [stand.drop(f"{seed}.jpg", photos.jpeg(seed)).read_bytes() for seed in range(5)]
    stand.until_status(link="refused", failed=5, waiting=0)
    stand.stop()
    proxy.seen.clear()
    stand.run("run", "--once")
    assert len({each.headers["x-amz-meta-sha256"] for each in proxy.puts()}) == 1

    stand.configure(SWEEP_INTERVAL_S=0.3)
    stand.start()
    stand.until_status(link="refused")
    stand.server.admin.user_enable(key["MINIO_ACCESS_KEY"])
    stand.assert_delivered(wanted)


def test_access_denied_is_a_refusal(stand):
    stand.configure(**stand.server.new_user(stand.bucket, "s3:GetObject"))
    stand.drop("a.jpg", photos.heavy(megabytes=8))
    assert stand.run("run", "--once").returncode == 1
    assert stand.reasons()["a.jpg.reason.json"]["cause"] == "denied"


def test_a_key_that_may_only_put_is_enough_also_for_repeats(stand):
    stand.configure(**stand.server.put_only_user())
    stand.start()
    data = photos.jpeg()
    for times in (1, 2):
        stand.drop(f"{times}.jpg", data)
        stand.assert_delivered([data] * times)


@pytest.mark.needs("faketime")
def test_a_clock_that_is_a_day_off_and_then_jumps(stand):
    clock = stand.root / "clock"
    clock.write_text("-1d")
    stand.start(under=changing_clock(clock))
    stand.drop("1.jpg", first := photos.heavy(1, 6))
    stand.assert_delivered([first])
    stand.until_problem("clock is 24 hours slow")
    assert stand.logged("the stand's clock is wrong, signing with the server's")

    clock.write_text("+365d")
    stand.drop("2.jpg", second := photos.jpeg(2))
    stand.assert_delivered([first, second])
    stand.until_problem("clock is 365 days fast")
    assert not stand.logged("MinIO connection lost")


def test_bytes_changed_on_the_way_are_sent_again(stand, proxy):
    proxy.set(faults.garbled)
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.until_problem("Mismatch")
    assert stand.objects() == []
    proxy.up()
    stand.assert_delivered([data])


def test_bytes_that_the_server_has_not_kept_still_count_as_waiting(stand, proxy):
    halfway = threading.Event()
    proxy.set(
        lambda exchange: exchange.forward(halfway=lambda: halfway.set() or threading.Event().wait()), only="/full/"
    )
    stand.start()
    stand.drop("a.jpg", data := photos.heavy(megabytes=8))
    stand.until(halfway.is_set)
    stand.until_logged("upload completed")
    assert stand.until_status(waiting=1)["waiting_bytes"] == len(data)
