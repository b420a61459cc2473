"""The uploader of originals, against a real MinIO behind a proxy."""

import dataclasses
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from stand_uploader.errors import RetryableError, ServerCause
from stand_uploader.protocol.layout import PAD, PAD_BYTES
from stand_uploader.protocol.photo import Transfer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import Inspector
from stand_uploader.s3.originals import OriginalUploader
from stand_uploader.s3.pieces import piece_name
from stand_uploader.s3.progress import Progress
from stand_uploader.s3.upload import Upload
from stand_uploader.s3.ways import Way, try_way
from stand_uploader.settings import Store
from tests.support import proxy as faults
from tests.support import servers
from tests.support.office import Office, photo_of
from tests.support.proxy import Proxy
from tests.support.waiting import until

MIB = 2**20


class Stop(Exception):
    pass


class Original:
    """A photo, and what a stand would have saved of its transfer. Each `store` is like a new start of the service."""

    def __init__(self, office, proxy, key, size=300_000):
        self.office, self.proxy, self.key = office, proxy, key
        self.data = os.urandom(size)  # so that no two workers' photos share a name
        self.photo = dataclasses.replace(photo_of(self.data), bucket=office.bucket)
        self.piece = piece_name("s1", self.photo.stem)
        self.transfer = Transfer()

    def bucket(self, key=None):
        key = key or self.key
        access = {"access_key": key["MINIO_ACCESS_KEY"], "secret_key": key["MINIO_SECRET_KEY"]}
        return Bucket(Store(endpoint=self.proxy.url, bucket=self.office.bucket, **access))

    def store(self, *, until=lambda progress: False, data=None, uploader=None):
        def pace(_size):
            if (progress := Progress.of(self.transfer)) and until(progress):
                raise Stop

        (uploader or OriginalUploader(self.bucket())).store(
            self.photo,
            io.BytesIO((data or self.data) + b"written later"),
            self.transfer,
            pace=pace,
            on_kept=lambda transfer: setattr(self, "transfer", transfer),
        )

    def interrupt(self, when=lambda progress: progress.joined):
        with pytest.raises(Stop):
            self.store(until=when)
        until(lambda: not self.proxy.in_flight)  # the server still gets the requests that were given up
        assert self.photo.full_object not in self.office.objects()

    def unfinished(self):
        client = self.office.server.client
        names = self.piece, self.photo.full_object
        return [
            each for name in names for each in client._list_multipart_uploads(self.office.bucket, prefix=name).uploads
        ]

    def assert_stored(self):
        stored = self.office.get(self.photo.full_object)
        assert stored.data == self.data
        assert stored.headers["Content-Type"] == "image/jpeg"
        assert {name: stored.headers[f"x-amz-meta-{name}"] for name in self.photo.metadata} == self.photo.metadata
        assert self.piece not in self.office.objects("pieces/")


def sent(proxy):
    return sum(each.size for each in proxy.puts() if each.status == 200)


@pytest.fixture(scope="module")
def provisioned(minio, tmp_path_factory):
    office = Office(tmp_path_factory.mktemp("office"), minio, minio.made_once("resuming-bucket", minio.new_bucket))
    return office, minio.made_once("resuming-key", lambda: office.provision("s1"))


@pytest.fixture
def office(provisioned):
    return provisioned[0]


@pytest.fixture
def proxy(minio):
    with Proxy(minio.port) as proxy:
        proxy.set(faults.refuses_over(120_000))
        yield proxy


@pytest.fixture
def original(provisioned, proxy):
    return Original(provisioned[0], proxy, provisioned[1])


def test_a_good_connection_gets_one_request(original, proxy):
    proxy.set(None)
    original.store()
    original.assert_stored()
    assert [each.method for each in proxy.seen] == ["PUT"]


def test_what_the_server_has_is_not_sent_again_and_the_joined_object_is_proven(original, proxy):
    original.interrupt()
    kept = original.transfer.kept_bytes
    assert 0 < kept <= sent(proxy)
    proxy.seen.clear()
    original.store()
    original.assert_stored()
    assert sent(proxy) == len(original.data) - kept

    bucket, other = original.bucket(), bytes(len(original.data))
    assert bucket.holds_original(original.photo, io.BytesIO(original.data))
    assert Inspector(bucket).original(original.photo, lambda: nullcontext(io.BytesIO(original.data))) == "fine"
    assert Inspector(bucket).original(original.photo, lambda: nullcontext(io.BytesIO(other))) == "different"


def test_lost_answers_to_joins_cost_no_bytes_and_make_no_second_version(original, proxy, office):
    limited, asked = proxy.fault, set()

    def lose_each_first_answer(exchange):
        is_new_join = exchange.method == "POST" and "uploadId" in exchange.path and exchange.path not in asked
        asked.add(exchange.path)
        (faults.answer_lost if is_new_join else limited)(exchange)

    proxy.set(lose_each_first_answer)
    original.store()
    original.assert_stored()
    assert (sent(proxy), original.unfinished()) == (len(original.data), [])
    assert (
        len(list(office.server.client.list_objects(office.bucket, original.photo.full_object, include_version=True)))
        == 1
    )


def test_pieces_that_were_joined_after_the_last_save_are_not_sent_again(provisioned, office, proxy):
    original = Original(office, proxy, provisioned[1], size=600_000)
    original.interrupt(lambda progress: progress.piece_ids)
    saved = original.transfer
    original.interrupt(lambda progress: progress.joined > 130_000)  # two pieces or more
    joined, original.transfer = Progress.of(original.transfer).joined, saved
    proxy.seen.clear()
    original.store()
    original.assert_stored()
    assert sent(proxy) <= len(original.data) - joined


def damage(original):
    original.office.put(original.piece, original.office.get(original.piece).data[:-1] + b"?")


def delete(original):
    original.office.server.client.remove_object(original.office.bucket, original.piece)


def expire(original):
    client, bucket = original.office.server.client, original.office.bucket
    for upload in original.unfinished():
        client._abort_multipart_upload(bucket, upload.object_name, upload.upload_id)
    client.remove_object(bucket, original.piece)
    assert original.unfinished() == []
    assert original.piece not in original.office.objects("pieces/")


@pytest.mark.parametrize("harm", [damage, delete, expire])
def test_what_is_damaged_or_gone_is_sent_again(original, harm):
    original.interrupt()
    harm(original)
    original.store()
    original.assert_stored()


def test_an_answer_that_comes_late_is_not_taken_for_a_cut(original, monkeypatch):
    original.interrupt(lambda progress: progress.piece_ids and not progress.kept_bytes)
    expire(original)
    monkeypatch.setattr("stand_uploader.s3.sharing.LONG_REQUEST_S", 0)
    original.store()
    original.assert_stored()


def test_a_damaged_local_copy_is_never_joined_into_a_photo(original, office):
    with pytest.raises(RetryableError) as raised:
        original.store(data=b"?" + original.data[1:])
    assert raised.value.cause == ServerCause.CHECKSUM
    assert original.photo.full_object not in office.objects()
    original.store()
    original.assert_stored()


def test_a_discarded_photo_leaves_nothing(original, office):
    original.interrupt()
    assert original.piece in office.objects("pieces/")
    OriginalUploader(original.bucket()).discard(original.transfer)
    assert original.piece not in office.objects("pieces/")
    # An upload whose beginning was cancelled may be left. It holds nothing, and the server expires it.
    for upload in original.unfinished():
        assert upload.object_name == original.piece
        assert not office.server.client._list_parts(office.bucket, upload.object_name, upload.upload_id).parts


def test_a_server_that_cannot_copy_parts_gets_single_puts(original, proxy):
    def cannot_copy(exchange):
        is_copy = "x-amz-copy-source" in exchange.headers
        (faults.s3_error(501, "NotImplemented") if is_copy else faults.slow(200_000))(exchange)

    assert try_way(original.bucket(), "s1", original.photo.full_object) == Way.PIECES
    uploader = OriginalUploader(original.bucket())
    original.interrupt(lambda progress: progress.spans)
    proxy.set(cannot_copy)
    assert try_way(original.bucket(), "s1", original.photo.full_object) == Way.PARTS
    original.store(uploader=uploader)
    original.assert_stored()
    assert "-" not in original.office.get(original.photo.full_object).headers["ETag"]


def test_a_login_page_is_not_taken_for_a_server_that_cannot_resume(original, proxy):
    limited, uploader = proxy.fault, OriginalUploader(original.bucket())
    with pytest.raises(Stop):
        original.store(until=lambda progress: progress.joined, uploader=uploader)
    kept = original.transfer.kept_bytes
    proxy.set(faults.page(405))
    with pytest.raises(RetryableError) as raised:
        original.store(uploader=uploader)
    assert (raised.value.cause, original.transfer.kept_bytes) == (ServerCause.PORTAL, kept)
    proxy.set(limited)
    original.store(uploader=uploader)
    original.assert_stored()


def test_a_hand_made_key_resumes_in_parts(office, proxy, minio):
    bare = Office(office.root / "bare", minio, minio.new_bucket())
    original = Original(bare, proxy, minio.new_user(bare.bucket, "s3:GetObject", "s3:PutObject"), 5 * MIB + 1000)
    proxy.set(faults.refuses_over(5 * MIB))
    assert try_way(original.bucket(), "s1", original.photo.full_object) == Way.PARTS
    original.store()
    original.assert_stored()
    assert sorted(each.size for each in proxy.puts() if each.status == 200) == [1000, 5 * MIB]
    assert original.bucket().holds_original(original.photo, io.BytesIO(original.data))


def test_a_key_that_may_only_put_rests_when_nothing_gets_through(office, proxy, minio):
    key = minio.put_only_user()
    large, small = Original(office, proxy, key, 6 * MIB), Original(office, proxy, key, 1000)
    assert try_way(large.bucket(), "s1", large.photo.full_object) == Way.WHOLE
    proxy.set(lambda exchange: faults.reset_mid_body(exchange) if exchange.size > MIB else exchange.forward())
    uploader, causes = OriginalUploader(large.bucket()), []
    for _ in range(10):
        with pytest.raises(RetryableError) as raised:
            large.store(uploader=uploader)
        causes.append(raised.value.cause)
    assert causes[0] == ServerCause.BROKEN
    assert ServerCause.NO_PROGRESS in causes
    assert len(proxy.puts()) < 10
    assert not any("upload" in each.path for each in proxy.seen)
    small.store(uploader=uploader)
    small.assert_stored()


def test_refusals_for_size_are_not_taken_for_drops(office, proxy, minio):
    large = Original(office, proxy, minio.put_only_user(), 2 * MIB)
    uploader = OriginalUploader(large.bucket())

    def cause():
        with pytest.raises(RetryableError) as raised:
            large.store(uploader=uploader)
        return raised.value.cause

    proxy.set(faults.refuses_over(MIB))
    until(lambda: cause() and len(proxy.puts()) >= 4)
    one_drop = iter([faults.reset_mid_body])
    proxy.set(lambda exchange: next(one_drop, faults.page(413))(exchange), only="/full/")
    causes, before = set(), len(proxy.puts())
    until(lambda: causes.add(cause()) or len(proxy.puts()) >= before + 2)
    assert causes == {ServerCause.TOO_LARGE}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(b"", ServerCause.BROKEN), (b"HTTP/1.1 413 X\r\nContent-Length: 0\r\n\r\n", ServerCause.TOO_LARGE)],
)
def test_a_peer_that_hangs_up_in_mid_body_is_not_waited_for(office, proxy, original, answer, cause):
    large, done = Original(office, proxy, original.key, 2 * MIB), threading.Event()
    proxy.set(lambda exchange: exchange.hang_up_unread(answer, until=done))
    with pytest.raises(RetryableError) as raised:
        large.bucket().put(Upload.original(large.photo, io.BytesIO(large.data)), stall_s=5)
    done.set()
    assert raised.value.cause == cause


def test_a_slow_request_outlasts_its_timeout_while_it_moves_or_a_proxy_passes_it_on(original, proxy):
    upload = Upload.original(original.photo, io.BytesIO(original.data))
    for fault in faults.slow(75_000), faults.buffers(75_000):
        proxy.set(fault)
        original.bucket().put(upload, stall_s=2.5)
    assert [each.status for each in proxy.puts()] == [200, 200]


def test_a_peer_that_takes_no_more_is_given_up_on_and_a_wait_can_be_cancelled(office, proxy, provisioned):
    original = Original(office, proxy, provisioned[1], 2 * MIB)
    upload = Upload.original(original.photo, io.BytesIO(original.data))
    proxy.set(faults.held_until(threading.Event()))
    with pytest.raises(RetryableError) as raised:
        original.bucket().put(upload, stall_s=0.5)
    assert raised.value.cause == ServerCause.STALLED

    def cancel_while_waiting(_sent, size):
        if not size:
            raise Stop

    with pytest.raises(Stop):
        original.bucket().put(upload, pace=cancel_while_waiting, stall_s=3600)


@pytest.mark.slow
def test_a_video_goes_in_parts_and_pieces_and_holds_up_no_photo(office, proxy, provisioned):
    proxy.set(faults.slow(1_000_000))
    video, photo = (Original(office, proxy, provisioned[1], size) for size in (12 * MIB, MIB))
    uploader = OriginalUploader(video.bucket())
    video.interrupt(lambda progress: progress.in_parts)
    with ThreadPoolExecutor() as pool:
        going = pool.submit(video.store, uploader=uploader)
        photo.store(uploader=uploader)
        assert not going.done()
        going.result()
    video.assert_stored()
    photo.assert_stored()
    assert video.bucket().holds_original(video.photo, io.BytesIO(video.data))


def stores(original):
    """SeaweedFS fails other requests for a moment when one is broken off."""
    try:
        original.store()
    except RetryableError as error:
        assert error.cause == ServerCause.SERVER
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize(("start", "way"), [(servers.garage, Way.PIECES), (servers.seaweedfs, Way.PARTS)])
def test_other_servers_resume_as_far_as_they_can_prove_it(tmp_path, start, way):
    with start(tmp_path) as server, Proxy(server.port) as proxy:
        office = Office(tmp_path / "office", server, server.new_bucket())
        office.put(PAD, bytes(PAD_BYTES))
        proxy.set(faults.refuses_over(2 * MIB) if way == Way.PIECES else faults.slow(1_000_000))
        original = Original(office, proxy, office.settings, 6 * MIB)
        assert try_way(original.bucket(), "s1", original.photo.full_object) == way
        until(lambda: stores(original))
        original.assert_stored()
        assert office.get(original.photo.full_object).headers["ETag"].endswith('-2"')
        assert original.bucket().holds_original(original.photo, io.BytesIO(original.data))

        proxy.set(faults.refuses_over(120_000))
        erased = Original(office, proxy, office.settings)
        erased.interrupt()
        expire(erased)
