"""Every use of the minio SDK beyond its documented interface."""

from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import SplitResult, quote

from minio import Minio
from minio.credentials.credentials import Credentials
from minio.error import InvalidResponseError, MinioAdminException
from minio.helpers import BaseURL, DictType, check_bucket_name, md5sum_hash
from minio.signer import presign_v4, sign_v4_s3
from minio.time import to_amz_date

from stand_uploader.s3 import aws
from stand_uploader.settings import Store, WrongSettings

# A cache answers these itself and does not pass them on, so a signature that covered them would fail.
UNSIGNED_HEADERS = ("range", "if-none-match", "if-modified-since")


class Signer:
    """Builds and signs requests."""

    def __init__(self, store: Store) -> None:
        store = with_usable_address(store)
        self._credentials = Credentials(store.access_key, store.secret_key)
        self._region = store.region
        self._base_url = BaseURL(store.endpoint, store.region)

    def url(self, bucket: str, name: str | None, query: Mapping[str, str] | None = None) -> SplitResult:
        return self._base_url.build(
            method="GET",
            region=self._region,
            bucket_name=quote(bucket),
            object_name=name,
            query_params={**(query or {})},
        )

    def signed(self, method: str, url: SplitResult, headers: Mapping[str, str], server_time: float) -> DictType:
        """`headers` must include x-amz-content-sha256."""
        now = datetime.fromtimestamp(server_time, UTC)
        covered = {name: value for name, value in headers.items() if name.lower() not in UNSIGNED_HEADERS}
        signed = sign_v4_s3(
            method=method,
            url=url,
            region=self._region,
            headers={"Host": url.netloc, "x-amz-date": to_amz_date(now), **covered},
            credentials=self._credentials,
            content_sha256=headers["x-amz-content-sha256"],
            date=now,
        )
        return {**headers, **signed}

    def presigned(self, bucket: str, name: str, server_time: float, life_s: int) -> str:
        return presign_v4(
            method="GET",
            url=self.url(bucket, name),
            region=self._region,
            credentials=self._credentials,
            date=datetime.fromtimestamp(server_time, UTC),
            expires=life_s,
        ).geturl()


def with_usable_address(store: Store) -> Store:
    """Raises WrongSettings for an address that the SDK turns down, which it does only under amazonaws.com."""
    store = aws.normalized(store)
    try:
        BaseURL(store.endpoint, store.region)
    except ValueError:
        raise WrongSettings(["MINIO_ENDPOINT: for AWS, must be https://s3.REGION.amazonaws.com"]) from None
    return store


def is_bucket_name(name: str) -> bool:
    try:
        check_bucket_name(name, strict=True)
    except ValueError:
        return False
    return True


def get_lifecycle_xml(client: Minio, bucket: str) -> bytes:
    return client._execute("GET", bucket, query_params={"lifecycle": ""}).data


def put_lifecycle_xml(client: Minio, bucket: str, xml: bytes) -> None:
    headers: DictType = {"Content-MD5": str(md5sum_hash(xml))}
    client._execute("PUT", bucket, body=xml, headers=headers, query_params={"lifecycle": ""})


def status_and_body(error: InvalidResponseError | MinioAdminException) -> tuple[int, str]:
    return int(error._code), error._body or ""
