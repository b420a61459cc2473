"""A stand's key: a MinIO user of its own, made, replaced and removed."""

import re
import secrets
from dataclasses import replace

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import policies
from stand_uploader.s3.admin import Admin
from stand_uploader.settings import Store


class StandKeys:
    def __init__(self, admin: Admin, store: Store, stand_id: str) -> None:
        self._admin, self._store, self._stand_id = admin, store, stand_id
        # A STAND_ID holds no dot, so each stand of each bucket has its own name.
        self._policy_name = f"stand-{stand_id}.{store.bucket}"
        ours = re.compile(re.escape(self._policy_name) + r"\.[0-9a-f]{8}")
        self.former = list(filter(ours.fullmatch, admin.users()))

    def renew(self) -> Store:
        """Under a new name too: a session opened with a stolen secret lasts as long as its user's name exists."""
        user, secret = f"{self._policy_name}.{secrets.token_hex(4)}", secrets.token_hex(20)
        self._admin.add_user(user, secret, self._policy_name, policies.for_stand(self._store.bucket, self._stand_id))
        self._remove_former()
        return replace(self._store, access_key=user, secret_key=secret)

    def revoke(self) -> None:
        """The policy stays, with no user. It tells a second revocation from a typo."""
        if not (self.former or self._admin.has_policy(self._policy_name)):
            text = f"Stand {self._stand_id} has no key for the bucket {self._store.bucket}, so nothing was revoked."
            raise UploaderError(CommandCause.NO_STAND, text, "Check the STAND_ID and MINIO_BUCKET.")
        self._remove_former()

    def _remove_former(self) -> None:
        for user in self.former:
            self._admin.remove_user(user)
