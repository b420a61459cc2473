"""Lists a bucket. The SDK's listing is not used: it tells neither the server's time nor a page from an empty bucket."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote_plus
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from stand_uploader.s3 import errors
from stand_uploader.s3.client import Bucket

METADATA = "x-amz-meta-"
MOST_BYTES = 2**24


class Version(NamedTuple):
    """One version of an object. On a server without versions, the object itself."""

    name: str
    size: int = 0
    etag: str = ""
    modified: float = 0
    id: str | None = None
    is_latest: bool = True
    is_delete_marker: bool = False
    metadata: Mapping[str, str] | None = None  # only MinIO lists it

    @property
    def is_current(self) -> bool:
        return self.is_latest and not self.is_delete_marker

    @property
    def older_id(self) -> str | None:
        """What to ask for when reading it. The latest needs no id, and so no right to read versions."""
        return None if self.is_latest else self.id


def uncached() -> dict[str, str]:
    """A query that no request has had before, so that a caching proxy has no old answer to it."""
    return {"x-once": os.urandom(8).hex()}


def metadata_in(headers: Mapping[str, str]) -> dict[str, str]:
    lowered = {name.lower(): value for name, value in headers.items()}
    return {name.removeprefix(METADATA): value for name, value in lowered.items() if name.startswith(METADATA)}


def objects(bucket: Bucket, query: Mapping[str, str]) -> Iterator[Version]:
    return _listed(bucket, {"list-type": "2", **query}, {"continuation-token": "NextContinuationToken"})


def versions(bucket: Bucket, query: Mapping[str, str]) -> Iterator[Version]:
    """Of each object, the newest first."""
    markers = {"key-marker": "NextKeyMarker", "version-id-marker": "NextVersionIdMarker"}
    return _listed(bucket, {"versions": "", **query}, markers)


def unfinished_uploads(bucket: Bucket, query: Mapping[str, str]) -> Iterator[Version]:
    """Each has the upload's id as its id."""
    markers = {"key-marker": "NextKeyMarker", "upload-id-marker": "NextUploadIdMarker"}
    return _listed(bucket, {"uploads": "", **query}, markers)


def _listed(bucket: Bucket, query: Mapping[str, str], markers: Mapping[str, str]) -> Iterator[Version]:
    """`markers` names, for each parameter that asks for the next page, the field of the answer that has its value."""
    # A name may hold characters that XML cannot. MinIO claims this encoding for uploads too, and does not apply it.
    query = dict(query) if "uploads" in query else {"encoding-type": "url", **query}
    while True:
        page = _page(bucket, query)
        facts = _fields(page)
        decoded = unquote_plus if facts.get("EncodingType") == "url" else str
        for entry in page:
            if (kind := _tag(entry)) == "CommonPrefixes":
                yield Version(decoded(_fields(entry)["Prefix"]))
            elif kind in ("Contents", "Version", "DeleteMarker", "Upload"):
                yield _version(entry, decoded(entry.findtext("{*}Key", "")).lstrip("/"))
        if facts.get("IsTruncated") != "true":
            return
        onward = {name: facts[field] for name, field in markers.items() if facts.get(field)}
        if "key-marker" in onward:
            onward["key-marker"] = decoded(onward["key-marker"])
        if onward.items() <= query.items():
            raise errors.from_answer(502, b"")  # the same page would come for ever
        query = {name: value for name, value in query.items() if name not in markers} | onward


def _page(bucket: Bucket, query: Mapping[str, str]) -> Element:
    answer = bucket.request("GET", bucket.store.bucket, None, query={**query, **uncached()}, most_bytes=MOST_BYTES)
    try:
        page = ElementTree.fromstring(answer.body.strip())
        if answer.status == 200 and _tag(page).startswith("List"):
            return page
    except (ElementTree.ParseError, ValueError, LookupError):
        pass
    if "metadata" in query and answer.status in (200, 400, 501):
        # A stand can give metadata a name that is not valid in XML, and a server may not know the parameter.
        return _page(bucket, {name: value for name, value in query.items() if name != "metadata"})
    raise errors.from_answer(answer.status, answer.body)


def _version(entry: Element, name: str) -> Version:
    facts, metadata = _fields(entry), entry.find("{*}UserMetadata")
    modified = facts.get("LastModified") or facts.get("Initiated")
    return Version(
        name=name,
        size=int(facts.get("Size") or 0),
        etag=facts.get("ETag", "").strip('"'),
        modified=datetime.fromisoformat(modified).timestamp() if modified else 0,
        id=facts.get("VersionId") or facts.get("UploadId"),
        is_latest=facts.get("IsLatest") != "false",
        is_delete_marker=_tag(entry) == "DeleteMarker",
        metadata=None if metadata is None else metadata_in(_fields(metadata)),
    )


def _fields(element: Element) -> dict[str, str]:
    return {_tag(child): child.text or "" for child in element}


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
