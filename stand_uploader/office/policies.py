"""What a stand's key may do, and what a guest may see. In a policy, `*` and `?` match slashes too."""

import hashlib

from stand_uploader.office import heartbeat
from stand_uploader.s3.admin import Policy
from stand_uploader.settings import Layout

VERSION = "2012-10-17"
ARN = "arn:aws:s3:::"
# Exactly as long as a UUID and an extension. With a `*` here, stand s1 would reach the photos of s1-a.
AFTER_STAND_ID = "-????????-????-7???-????-????????????.???"


def for_stand(bucket: str, stand_id: str) -> Policy:
    own = [f"*/{stand_id}{AFTER_STAND_ID}", heartbeat.object_name(stand_id)]
    return {
        "Version": VERSION,
        "Statement": [
            {
                "Effect": "Allow",
                "Action": ["s3:GetObject", "s3:PutObject"],
                "Resource": [f"{ARN}{bucket}/{name}" for name in own],
            },
            # Unless told not to, MinIO lets every user make further keys and change its own secret.
            {"Effect": "Deny", "Action": ["admin:CreateServiceAccount", "admin:CreateUser"]},
        ],
    }


def with_public_previews(policy: Policy, bucket: str, low_prefix: str) -> Policy:
    """Opens the photos that lie directly in a previews' folder, under any event."""
    folders = [f"{ARN}{bucket}/{low_prefix}", f"{ARN}{bucket}/*/{low_prefix}"]
    reading = {"Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject"]}
    ours = [
        {
            "Sid": _statement_id(low_prefix),
            "Effect": "Allow",
            **reading,
            "Resource": [f"{folder}/*{AFTER_STAND_ID}" for folder in folders],
        },
        # An event may share its name with the previews' folder, and its originals lie further down.
        {
            "Sid": _statement_id(low_prefix) + "Only",
            "Effect": "Deny",
            **reading,
            "Resource": [f"{folder}/*/*" for folder in folders],
            "Condition": {"StringEquals": {"aws:principaltype": ["Anonymous"]}},
        },
    ]
    ids = [statement["Sid"] for statement in ours]
    theirs = [statement for statement in policy.get("Statement", []) if statement.get("Sid") not in ids]
    return {"Version": VERSION} | policy | {"Statement": theirs + ours}


def has_public_previews(policy: Policy, low_prefix: str) -> bool:
    return any(statement.get("Sid") == _statement_id(low_prefix) for statement in policy.get("Statement", []))


def could_mix_originals_with_previews(layout: Layout) -> bool:
    """Whether one event's originals could lie in another's previews' folder."""
    return layout.low_prefix.endswith(f"/{layout.full_prefix}")  # the other way round is never allowed


def _statement_id(low_prefix: str) -> str:
    """One for each prefix, so that a new LOW_PREFIX breaks no link that guests already have."""
    return "StandUploaderPreviews" + hashlib.sha256(low_prefix.encode()).hexdigest()[:8]
