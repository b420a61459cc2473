"""Every use of the minio SDK beyond its documented interface."""

from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import SplitResult, quote

from minio.credentials.credentials import Credentials
from minio.helpers import BaseURL, DictType
from minio.signer import sign_v4_s3
from minio.time import to_amz_date

from stand_uploader.settings import Store


class Signer:
    """Builds and signs requests."""

    def __init__(self, store: Store) -> None:
        self.credentials = Credentials(store.access_key, store.secret_key)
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
        return sign_v4_s3(
            method=method,
            url=url,
            region=self._region,
            headers={"Host": url.netloc, "x-amz-date": to_amz_date(now), **headers},
            credentials=self.credentials,
            content_sha256=headers["x-amz-content-sha256"],
            date=now,
        )
