"""What a stand's key may do, and what a guest may see.

In a policy, `*` and `?` match slashes too. But in Ceph 16 a `*` ends at the first character that fits what follows it,
so a pattern is written out once for each depth of folders.
"""

import hashlib
from fnmatch import fnmatchcase

from stand_uploader.protocol import layout
from stand_uploader.protocol.layout import PAD
from stand_uploader.s3.admin import Policy
from stand_uploader.settings import Layout

VERSION = "2012-10-17"
# Exactly as long as a UUID and an extension. With a `*` here, stand s1 would reach the photos of s1-a.
AFTER_STAND_ID = "-????????-????-7???-????-????????????.???"
ANY_PHOTO = f"*{AFTER_STAND_ID}"
MOST_FOLDERS = 4  # above a photo, where Ceph needs each depth spelled out
AWS_INLINE_CHARS = 2048  # the most that AWS takes as a user's inline policy, white space aside
GET, PUT, DELETE = "s3:GetObject", "s3:PutObject", "s3:DeleteObject"
# SeaweedFS has an action for each step of a multipart upload. Other servers reject those names, but not these patterns.
MULTIPART = ("s3:*MultipartUpload", "s3:*Part*")
# SeaweedFS checks the rights before it follows `..`, so guests/v1/../../ would open the whole bucket.
PARENT_FOLDERS = [f"*{before}..{after}*" for before in "/\\" for after in "/\\"]


def for_stand(bucket: str, stand_id: str, *, on_minio: bool) -> Policy:
    photo = stand_id + AFTER_STAND_ID
    uploading = [GET, PUT, "s3:AbortMultipartUpload"] if on_minio else [GET, PUT, *MULTIPART]
    # A photo's pattern also matches inside the product's folders, where other stands keep their things.
    # Nothing in the office's folder even begins like a photo, and the shorter pattern saves room: see AWS_INLINE_CHARS.
    patterns = {layout.GUESTS: photo, layout.PIECES: photo, layout.OFFICE: f"{stand_id}-????????-????-7*"}
    misplaced = [
        name for folder, pattern in patterns.items() for name in _in_folders(folder, range(MOST_FOLDERS - 1), pattern)
    ]
    photos = _in_folders("", range(1, MOST_FOLDERS + 1), photo)
    reports = [layout.heartbeat_of(stand_id), layout.withdrawal_of(stand_id, "?" * 20)]
    own_folders = [f"{layout.guests_of(stand_id)}*", f"{layout.pieces_of(stand_id)}*"]
    statements = [
        _statement("Allow", uploading, bucket, [*photos, *reports]),
        _statement("Allow", [*uploading, DELETE], bucket, own_folders),
        _statement("Allow", [GET], bucket, [f"{layout.instructions_for(stand_id)}*", PAD]),
        _statement("Deny", ["s3:*"], bucket, misplaced),
    ]
    if on_minio:  # which otherwise lets every user make further keys and change its own secret
        statements.append({"Effect": "Deny", "Action": ["admin:CreateServiceAccount", "admin:CreateUser"]})
    return {"Version": VERSION, "Statement": statements}


def with_guest_pages(policy: Policy, bucket: str, *, on_minio: bool) -> Policy:
    public = [layout.GUEST_PAGE, layout.GUEST_SCRIPT, f"{layout.GUESTS}*"]
    opening = _for_anyone("StandUploaderGuests", "Allow", bucket, public)
    if on_minio:
        # There s3:GetObject opens old versions too. A request can add values to s3:versionid, so all must be empty.
        opening["Condition"] = {"ForAllValues:StringEquals": {"s3:versionid": [""]}}
    else:
        policy = _merged(policy, _for_anyone("StandUploaderNoParentFolders", "Deny", bucket, PARENT_FOLDERS))
    return _merged(policy, opening)


def with_public_previews(policy: Policy, bucket: str, low_prefix: str, *, on_minio: bool) -> Policy:
    """Opens the photos that lie directly in a previews' folder, under any event."""
    preview = ANY_PHOTO if on_minio else "*.jpg"  # in Ceph, `*-` would end at a dash in a STAND_ID
    names = _in_previews_folders(low_prefix, preview, on_minio=on_minio)
    policy = _merged(policy, _for_anyone(_statement_id(low_prefix), "Allow", bucket, names))
    return with_originals_closed(policy, bucket, low_prefix, on_minio=on_minio)


def with_originals_closed(policy: Policy, bucket: str, low_prefix: str, *, on_minio: bool) -> Policy:
    """An event may share its name with the previews' folder, and its originals lie further down.

    So may a stand. Its guests' copies are not named like photos, so on MinIO they stay open.
    """
    names = _in_previews_folders(low_prefix, f"*/{ANY_PHOTO}" if on_minio else "*/*", on_minio=on_minio)
    closing = _for_anyone(f"{_statement_id(low_prefix)}Only", "Deny", bucket, names)
    if on_minio:  # SeaweedFS would skip the whole statement over this condition
        closing["Condition"] = {"StringEquals": {"aws:principaltype": ["Anonymous"]}}
    return _merged(policy, closing)


def has_public_previews(policy: Policy, low_prefix: str) -> bool:
    return any(statement.get("Sid") == _statement_id(low_prefix) for statement in _statements(policy))


def could_mix_originals_with_previews(prefixes: Layout) -> bool:
    """Whether one event's originals could lie in another's previews' folder."""
    return prefixes.low_prefix.endswith(f"/{prefixes.full_prefix}")  # the other way round is never allowed


def could_close_guest_pages(stand_id: str, low_prefix: str) -> bool:
    """Whether public previews would close this stand's pages, on a server other than MinIO."""
    return f"/{low_prefix}/" in f"/{layout.guests_of(stand_id)}"


def is_named_like_a_photo(name: str) -> bool:
    return fnmatchcase(name, ANY_PHOTO)


def _in_folders(top: str, depths: range, name: str) -> list[str]:
    return [top + "*/" * depth + name for depth in depths]


def _in_previews_folders(low_prefix: str, name: str, *, on_minio: bool) -> list[str]:
    return _in_folders("", range(2 if on_minio else MOST_FOLDERS), f"{low_prefix}/{name}")


def _statement(effect: str, actions: list[str], bucket: str, names: list[str]) -> Policy:
    return {"Effect": effect, "Action": actions, "Resource": [f"arn:aws:s3:::{bucket}/{name}" for name in names]}


def _for_anyone(statement_id: str, effect: str, bucket: str, names: list[str]) -> Policy:
    """SeaweedFS rejects the longer form of the principal, {"AWS": ["*"]}."""
    return {"Sid": statement_id, "Principal": "*"} | _statement(effect, [GET], bucket, names)


def _merged(policy: Policy, statement: Policy) -> Policy:
    """The statement replaces the one with the same Sid."""
    others = [each for each in _statements(policy) if each.get("Sid") != statement["Sid"]]
    return {"Version": VERSION} | policy | {"Statement": [*others, statement]}


def _statements(policy: Policy) -> list[Policy]:
    """A policy's only statement need not be in a list."""
    found = policy.get("Statement", [])
    return found if isinstance(found, list) else [found]


def _statement_id(low_prefix: str) -> str:
    """One for each prefix, so that a new LOW_PREFIX breaks no link that guests already have."""
    return "StandUploaderPreviews" + hashlib.sha256(low_prefix.encode()).hexdigest()[:8]
