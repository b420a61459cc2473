"""Lists, copies, deletes and rewrites objects, for the back office."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from minio.datatypes import Object
from minio.deleteobjects import DeleteObject

from stand_uploader.errors import Cause, UploaderError
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import NO_STORE
from stand_uploader.s3.client import Bucket, copy_source, result_field
from stand_uploader.s3.reader import Reader, patiently
from stand_uploader.s3.sdk import ignoring, s3_client
from stand_uploader.settings import Store

CONNECTIONS = 16
COPY_STALL_S = 300  # a server is silent while it copies a long video
MOST_RACES = 20
CONFLICT, PRECONDITION_FAILED, NOT_IMPLEMENTED = 409, 412, 501


class ObjectCause(Cause):
    NOT_DELETED = "not-deleted"
    CONTENDED = "contended"


class Version(NamedTuple):
    """One version of an object. On a server without versions, the object itself."""

    name: str
    size: int = 0
    etag: str = ""
    modified: float = 0
    id: str | None = None
    is_latest: bool = True
    is_delete_marker: bool = False

    @property
    def is_current(self) -> bool:
        return self.is_latest and not self.is_delete_marker

    @property
    def older_id(self) -> str | None:
        """What to ask for when reading it. The latest needs no id, and so no right to read versions."""
        return None if self.is_latest else self.id


class Objects:
    """Every method raises UploaderError when it cannot do its job."""

    def __init__(self, store: Store) -> None:
        self.reader = Reader(store, connections=CONNECTIONS)
        self.bucket = Bucket(store, connections=CONNECTIONS)
        self._name = store.bucket
        self._s3 = s3_client(store, CONNECTIONS)

    def listing(
        self, prefix: str, *, recursive: bool = True, versions: bool = False, tick: Callable[[], None] = lambda: None
    ) -> list[Version]:
        """Unless `recursive`, folders further down are given by name, with a slash at the end."""

        def collect(with_versions: bool) -> list[Version]:
            found = []
            for each in self._s3.list_objects(self._name, prefix, recursive, include_version=with_versions):
                found.append(_version(each))
                tick()
            return found

        def attempt() -> list[Version]:
            if versions:
                with ignoring("NotImplemented"):
                    return collect(with_versions=True)
            return collect(with_versions=False)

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
        named = [DeleteObject(each.name, each.id) for each in versions]
        for error in patiently(lambda: list(self._s3.remove_objects(self._name, named))):
            if error.code != "NoSuchKey":
                text = f"The server does not delete {error.name}: {error.code}: {error.message}"
                hint = "Check that this key may delete objects and their versions, and that none is locked."
                raise UploaderError(ObjectCause.NOT_DELETED, text, hint)

    def get(self, name: str) -> tuple[bytes, str] | None:
        """A small object's bytes and ETag, or None if there is no such object."""

        def attempt() -> tuple[bytes, str] | None:
            with (
                ignoring("NoSuchKey"),
                self._s3.get_object(self._name, name, extra_query_params={**NO_STORE}) as response,
            ):
                if "etag" not in response.headers:
                    raise errors.from_answer(response.status, b"")
                return response.read(), response.headers["etag"].removeprefix("W/")
            return None

        return patiently(attempt)

    def put(self, name: str, data: bytes, content_type: str) -> None:
        def attempt() -> None:
            self._s3.put_object(
                self._name, name, io.BytesIO(data), len(data), content_type, metadata={"Cache-Control": "no-cache"}
            )

        patiently(attempt)

    def put_if_unchanged(self, name: str, data: bytes, etag: str | None) -> bool:
        """Writes JSON unless someone else has written since `etag` was read. None stands for no object."""
        headers = {
            "Content-Length": str(len(data)),
            "Content-Type": "application/json",
            "Cache-Control": "no-cache",
        } | ({"If-Match": etag} if etag else {"If-None-Match": "*"})
        answer = self.bucket.request("PUT", self._name, name, headers, data)
        if answer.status == CONFLICT:
            return False
        if answer.status in (PRECONDITION_FAILED, NOT_IMPLEMENTED):
            # Some servers turn down every such condition. Then looking just before writing has to do.
            _, latest = self.get(name) or (None, None)
            if latest == etag:
                self.put(name, data, "application/json")
            return latest == etag
        if answer.status != 200 or "etag" not in answer.headers:
            raise errors.from_answer(answer.status, answer.body)
        return True

    def update(self, name: str, change: Callable[[bytes | None], bytes | None]) -> None:
        """Rewrites a JSON object, and starts again if another office wrote meanwhile. None from `change` leaves it."""
        for _ in range(MOST_RACES):
            old, etag = self.get(name) or (None, None)
            new = change(old)
            if new is None or new == old or self.put_if_unchanged(name, new, etag):
                return
        raise UploaderError(ObjectCause.CONTENDED, f"Someone else keeps changing {name}.", "Run the command again.")


def _version(listed: Object) -> Version:
    return Version(
        name=str(listed.object_name),
        size=listed.size or 0,
        etag=listed.etag or "",
        modified=listed.last_modified.timestamp() if listed.last_modified else 0,
        id=listed.version_id,
        is_latest=listed.is_latest != "false",
        is_delete_marker=listed.is_delete_marker,
    )
