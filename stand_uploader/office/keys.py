"""The stands' keys: a MinIO user for each, made, replaced, updated and removed."""

import re
import secrets
from collections import defaultdict
from dataclasses import replace

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import policies
from stand_uploader.s3.admin import Admin
from stand_uploader.settings import Store


class StandKeys:
    """The constructor raises UploaderError unless the server is MinIO and the office's key has admin rights."""

    def __init__(self, store: Store) -> None:
        self._admin, self._store = Admin(store), store
        self._users = defaultdict[str, list[str]](list)
        # A STAND_ID holds no dot, so each stand of each bucket has its own names.
        ours = re.compile(rf"stand-([\w-]+)\.{re.escape(store.bucket)}\.[0-9a-f]{{8}}")
        for user in self._admin.users():
            if found := ours.fullmatch(user):
                self._users[found[1]].append(user)
        self.stand_ids = sorted(self._users)

    def renew(self, stand_id: str) -> Store:
        """The user gets a new name too, because a session opened with the old secret lasts while its user exists."""
        user, secret = f"{self._policy_name(stand_id)}.{secrets.token_hex(4)}", secrets.token_hex(20)
        self.update_rights(stand_id)
        self._admin.add_user(user, secret, self._policy_name(stand_id))
        self._remove_users(stand_id)
        return replace(self._store, access_key=user, secret_key=secret)

    def update_rights(self, stand_id: str) -> None:
        policy = policies.for_stand(self._store.bucket, stand_id, on_minio=True)
        self._admin.set_policy(self._policy_name(stand_id), policy)

    def revoke(self, stand_id: str) -> None:
        """The policy stays without a user, so that revoking twice can be told from a mistyped STAND_ID."""
        if not (stand_id in self.stand_ids or self._admin.has_policy(self._policy_name(stand_id))):
            text = f"Stand {stand_id} has no key for the bucket {self._store.bucket}, so nothing was revoked."
            raise UploaderError(CommandCause.NO_STAND, text, "Check the STAND_ID and MINIO_BUCKET.")
        self._remove_users(stand_id)

    def _policy_name(self, stand_id: str) -> str:
        return f"stand-{stand_id}.{self._store.bucket}"

    def _remove_users(self, stand_id: str) -> None:
        for user in self._users[stand_id]:
            self._admin.remove_user(user)
