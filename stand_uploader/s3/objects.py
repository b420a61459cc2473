"""Lists, copies, deletes and writes objects, for the back office."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape
from itertools import islice
from urllib.parse import quote
from xml.etree import ElementTree

from stand_uploader.errors import Cause, UploaderError
from stand_uploader.s3 import errors, listing
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket, copy_source, result_field
from stand_uploader.s3.guest_objects import copy_if_there
from stand_uploader.s3.listing import Version
from stand_uploader.s3.multipart import Multipart
from stand_uploader.s3.reader import Reader, patiently
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Store

CONNECTIONS = 16
COPY_STALL_S = 300  # a server is silent while it copies a long video
MOST_BYTES = 2**28
MOST_RACES = 20
ALREADY_GONE = ("NoSuchKey", "NoSuchVersion")
OBJECTS_A_PART = 1000
CONDITION_FAILED = (404, 409, 412, 501)


class ObjectCause(Cause):
    NOT_DELETED = "not-deleted"
    CONTENDED = "contended"


class Objects:
    """Every method raises UploaderError when it cannot do its job."""

    def __init__(self, store: Store) -> None:
        self.reader = Reader(store, connections=CONNECTIONS)
        self.bucket = Bucket(store, connections=CONNECTIONS)
        self._name = store.bucket

    def now(self) -> float:
        """By the server's clock, once it has answered a listing."""
        return self.bucket.clock.now()

    def listing(
        self, prefix: str, *, recursive: bool = True, versions: bool = False, after: str = "", metadata: bool = False
    ) -> list[Version]:
        """Unless `recursive`, folders further down are given by name, with a slash at the end."""
        options = {"delimiter": "" if recursive else "/", "start-after": after, "metadata": "true" if metadata else ""}
        query = {"prefix": prefix} | {name: value for name, value in options.items() if value}
        if versions and (found := self._if_supported(listing.versions, query)) is not None:
            return found
        return patiently(lambda: list(listing.objects(self.bucket, query)))

    def list_in_parts(self, prefix: str, after: str, take: Callable[[list[Version]], None]) -> None:
        """With metadata, and without holding a large folder in memory. After a broken connection it begins again."""
        query = {"prefix": prefix, "metadata": "true"} | ({"start-after": after} if after else {})

        def attempt() -> None:
            listed = listing.objects(self.bucket, query)
            while part := list(islice(listed, OBJECTS_A_PART)):
                take(part)

        patiently(attempt)

    def unfinished_uploads(self, prefix: str) -> list[Version]:
        """MinIO answers only for an object's whole name, or with no prefix for those begun since it started."""
        return self._if_supported(listing.unfinished_uploads, {"prefix": prefix}) or []

    def abort(self, upload: Version) -> None:
        patiently(lambda: Multipart(self.bucket, self._name, upload.name).abort(upload.id or ""))

    def _if_supported(
        self, listed: Callable[[Bucket, dict[str, str]], Iterator[Version]], query: dict[str, str]
    ) -> list[Version] | None:
        def attempt() -> list[Version] | None:
            try:
                return list(listed(self.bucket, query))
            except UploaderError as error:
                if error.cause == errors.S3Cause.UNSUPPORTED:
                    return None
                raise

        return patiently(attempt)

    def copy(self, source: Version, name: str) -> str:
        """Copies on the server, metadata included. Returns the copy's ETag."""
        version = f"?versionId={quote(source.older_id)}" if source.older_id else ""
        headers = {"x-amz-copy-source": copy_source(self._name, source.name) + version}

        def attempt() -> str:
            answer = self.bucket.request("PUT", self._name, name, headers, b"", COPY_STALL_S)
            if not (etag := result_field(answer, "ETag")):
                raise errors.from_answer(answer.status, answer.body)
            return etag.strip('"')

        return patiently(attempt)

    def copy_for_guests(self, source: str, name: str, content_type: str) -> None:
        """Without the metadata, which names the file. It does nothing if there is no such source."""
        patiently(lambda: copy_if_there(self.bucket, self._name, source, name, content_type))

    def sha256(self, name: str, version: str | None = None) -> str:
        """Downloads the object."""

        def digest(chunks: Iterator[bytes]) -> str:
            hasher = hashlib.sha256()
            for chunk in chunks:
                hasher.update(chunk)
            return hasher.hexdigest()

        return self.reader.read(name, lambda download: digest(download.chunks), version=version)

    def delete(self, versions: Sequence[Version]) -> None:
        """For good: each version is named, so no delete marker is left in its place."""
        # One name that XML cannot hold, as a stand could write, would spoil the request for all the others.
        for odd in (each for each in versions if not each.name.isprintable()):
            patiently(partial(self._delete_one, odd))
        plain = [each for each in versions if each.name.isprintable()]
        for start in range(0, len(plain), OBJECTS_A_PART):
            patiently(partial(self._delete_many, plain[start : start + OBJECTS_A_PART]))

    def _delete_one(self, version: Version) -> None:
        query = {"versionId": version.id} if version.id else {}
        answer = self.bucket.request("DELETE", self._name, version.name, query=query)
        if answer.status != 204 and answer.error_code not in ALREADY_GONE:
            raise errors.from_answer(answer.status, answer.body)

    def _delete_many(self, versions: Sequence[Version]) -> None:
        """Not through the SDK, which signs with this computer's clock."""
        ids = (f"<VersionId>{escape(each.id)}</VersionId>" if each.id else "" for each in versions)
        named = (
            f"<Object><Key>{escape(each.name)}</Key>{tag}</Object>" for each, tag in zip(versions, ids, strict=True)
        )
        body = f"<Delete><Quiet>true</Quiet>{''.join(named)}</Delete>".encode()
        md5 = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
        headers = {"Content-MD5": md5, "Content-Type": "application/xml"}
        answer = self.bucket.request("POST", self._name, None, headers, body, query={"delete": ""}, most_bytes=2**22)
        if answer.status != 200 or b"<DeleteResult" not in answer.body:
            raise errors.from_answer(answer.status, answer.body)
        for error in ElementTree.fromstring(answer.body.strip()).iterfind("{*}Error"):
            name, code, message = (error.findtext(f"{{*}}{each}", "") for each in ("Key", "Code", "Message"))
            if code not in ALREADY_GONE:
                text = f"The server does not delete {name}: {code}: {message}"
                hint = "Check that this access key may delete objects and their versions, and that none is locked."
                raise UploaderError(ObjectCause.NOT_DELETED, text, hint)

    def get(self, name: str, most_bytes: int = MOST_BYTES) -> bytes | None:
        """A small object's bytes, or None if there is no such object."""
        answer = self._get(name, most_bytes)
        return answer.body if answer else None

    def metadata(self, name: str) -> dict[str, str] | None:
        """None if there is no such object."""

        def attempt() -> dict[str, str] | None:
            answer = self.bucket.head(self._name, name)
            if answer.is_from_s3 and answer.status in (200, 206):
                return listing.metadata_in(answer.headers)
            if answer.status == 404:
                return None
            raise errors.from_answer(answer.status, answer.body)

        return patiently(attempt)

    def put(self, name: str, data: bytes, content_type: str) -> None:
        """Returns only when the server has acknowledged these very bytes."""
        self._put(name, data, content_type, {})

    def rewrite(self, name: str, change: Callable[[bytes], bytes], content_type: str, most_bytes: int) -> bool:
        """Changes an object, or returns False if there is none. It starts again if another has written meanwhile."""
        turned_down = None
        for _ in range(MOST_RACES):
            if not (old := self._get(name, most_bytes)) or (new := change(old.body)) == old.body:
                return old is not None
            etag = old.headers["etag"].removeprefix("W/")
            # Some servers turn down every condition. Then looking just before writing has to do.
            if self._put(name, new, content_type, {} if etag == turned_down else {"If-Match": etag}):
                return True
            turned_down = etag
        raise UploaderError(ObjectCause.CONTENDED, f"Somebody else keeps changing {name}.", "Try again.")

    def _get(self, name: str, most_bytes: int) -> Answer | None:
        def attempt() -> Answer | None:
            answer = self.bucket.request("GET", self._name, name, query=listing.uncached(), most_bytes=most_bytes)
            # From Garage, nothing but its contents tells a stored page from a login page.
            if answer.is_object or (name.endswith(".html") and answer.status == 200 and "etag" in answer.headers):
                return answer
            if answer.error_code == "NoSuchKey":
                return None
            raise errors.from_answer(answer.status, answer.body)

        return patiently(attempt)

    def _put(self, name: str, data: bytes, content_type: str, condition: dict[str, str]) -> bool:
        """Says whether the condition held."""
        upload = Upload.of_bytes(self._name, name, data, content_type, {})
        headers = {"Content-Type": content_type, "Cache-Control": "no-cache", "x-amz-checksum-sha256": upload.checksum}

        def attempt() -> bool:
            answer = self.bucket.request("PUT", self._name, name, headers | condition, data)
            if condition and answer.status in CONDITION_FAILED:
                return False
            if answer.status != 200 or not upload.is_proven_by(answer.headers):
                raise errors.from_answer(answer.status, answer.body)
            return True

        return patiently(attempt)
