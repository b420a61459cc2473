"""A bucket's versioning, lifecycle rules and policy, through plain S3."""

import hashlib
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from minio.error import InvalidResponseError, S3Error

from stand_uploader.s3 import errors
from stand_uploader.s3.admin import Policy
from stand_uploader.s3.lifecycle import Lifecycle
from stand_uploader.s3.sdk import ignoring, plain_errors, s3_client
from stand_uploader.s3.sdk_internals import get_lifecycle_xml, put_lifecycle_xml, status_and_body
from stand_uploader.settings import Store

MOST_EXCLUDED_PREFIXES = 10  # MinIO's limit


@contextmanager
def _turned_down_as_unsupported() -> Iterator[None]:
    """Each server has its own limits on a bucket's settings, and calls what exceeds them malformed or invalid."""
    try:
        yield
    except S3Error as error:
        if not (error.code or "").startswith(("Malformed", "InvalidRequest", "InvalidArgument")):
            raise
        raise errors.UNSUPPORTED.retryable(f"The server answers {error.code}: {error.message}") from error


class BucketConfig:
    """Every method raises RetryableError or RefusedError when it cannot do its job."""

    def __init__(self, store: Store) -> None:
        self._bucket = store.bucket
        self._s3 = s3_client(store)

    @plain_errors()
    def make_bucket(self) -> None:
        """Looks first: a key that owns its bucket may have no right to make one."""
        with ignoring("NoSuchBucket"):
            next(self._s3.list_objects(self._bucket), None)
            return
        with ignoring("BucketAlreadyOwnedByYou"):
            self._s3.make_bucket(self._bucket)

    def names(self, prefix: str) -> Iterator[str]:
        with plain_errors():
            yield from (str(each.object_name) for each in self._s3.list_objects(self._bucket, prefix, recursive=True))

    @plain_errors()
    def holds_older(self, prefix: str, than: float) -> bool:
        listed = self._s3.list_objects(self._bucket, prefix, recursive=True)
        return any(each.last_modified and each.last_modified.timestamp() < than for each in listed)

    @plain_errors()
    def get(self, name: str) -> bytes:
        """Empty if there is no such object."""
        with ignoring("NoSuchKey"):
            return self._s3.get_object(self._bucket, name).data
        return b""

    @plain_errors()
    def put_unless_there(self, name: str, data: bytes, content_type: str, cache_control: str = "no-cache") -> None:
        md5 = hashlib.md5(data, usedforsecurity=False).hexdigest()
        if not any((each.object_name, each.etag) == (name, md5) for each in self._s3.list_objects(self._bucket, name)):
            self._s3.put_object(
                self._bucket, name, io.BytesIO(data), len(data), content_type, {"Cache-Control": cache_control}
            )

    @plain_errors()
    @_turned_down_as_unsupported()
    def keep_versions(self, *, excluding: Sequence[str]) -> list[str]:
        """Returns the prefixes that could not be excluded: the last ones past the limit, or all with object locking."""
        found = self._s3.get_bucket_versioning(self._bucket)
        excluded = list(dict.fromkeys([*(found.excluded_prefixes or []), *excluding]))[:MOST_EXCLUDED_PREFIXES]
        wanted = replace(found, status="Enabled", excluded_prefixes=excluded)
        with ignoring("InvalidBucketState"):
            if wanted != found:
                self._s3.set_bucket_versioning(self._bucket, wanted)
            return [prefix for prefix in excluding if prefix not in excluded]
        return list(excluding)

    @plain_errors()
    def lifecycle(self) -> Lifecycle:
        try:
            with ignoring("NoSuchLifecycleConfiguration"):
                return Lifecycle(get_lifecycle_xml(self._s3, self._bucket))
        except InvalidResponseError as error:
            if status_and_body(error) != (404, ""):  # how Garage says that there are no rules
                raise
        return Lifecycle()

    @plain_errors()
    @_turned_down_as_unsupported()
    def set_lifecycle(self, lifecycle: Lifecycle) -> None:
        put_lifecycle_xml(self._s3, self._bucket, lifecycle.to_bytes())

    @plain_errors()
    def policy(self) -> Policy:
        with ignoring("NoSuchBucketPolicy"):
            return dict(json.loads(self._s3.get_bucket_policy(self._bucket)))
        return {}

    @plain_errors()
    @_turned_down_as_unsupported()
    def set_policy(self, policy: Policy) -> None:
        self._s3.set_bucket_policy(self._bucket, json.dumps(policy))
