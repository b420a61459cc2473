"""Gets an object's headers, also where HEAD does not work."""

from typing import TYPE_CHECKING

from urllib3 import HTTPHeaderDict

from stand_uploader.s3.answers import Answer

if TYPE_CHECKING:
    from stand_uploader.s3.client import Bucket

CHECKSUM = {"x-amz-checksum-mode": "ENABLED"}
ERROR_BYTES = 2**12


def head(bucket: "Bucket", bucket_name: str, name: str, stall_s: float) -> Answer:
    """Status 200 and the whole object's headers, or else an answer whose body says why not.

    A failed HEAD has no body, so a portal, a wrong key and a missing object look alike. And a cache passes a HEAD on
    as a GET, which breaks its signature. So a failed HEAD is followed by a GET of one byte.
    """
    answer = bucket.request("HEAD", bucket_name, name, CHECKSUM, stall_s=stall_s)
    if answer.is_object:
        return answer
    first_byte = CHECKSUM | {"Range": "bytes=0-0"}
    answer = bucket.request("GET", bucket_name, name, first_byte, stall_s=stall_s, most_bytes=ERROR_BYTES)
    if answer.error_code == "InvalidRange":  # the object is empty
        return bucket.request("GET", bucket_name, name, CHECKSUM, stall_s=stall_s, most_bytes=ERROR_BYTES)
    if answer.status != 206:
        return answer
    headers = HTTPHeaderDict(answer.headers)
    headers["content-length"] = headers.get("content-range", "").rpartition("/")[2]
    return Answer(200, headers, b"")
