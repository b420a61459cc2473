"""MinIO's own API for users and their policies. Plain S3 has nothing like it."""

import json
from dataclasses import replace
from typing import Any

from minio.error import MinioAdminException

from stand_uploader.errors import CommandCause, RefusedError
from stand_uploader.s3.errors import OUTSIDE_BUCKET, S3Cause, code_and_message
from stand_uploader.s3.sdk import admin_client, ignoring, plain_errors
from stand_uploader.s3.sdk_internals import status_and_body
from stand_uploader.settings import Store

Policy = dict[str, Any]

SET_ADMIN_ENDPOINT = (
    "On the server, set MINIO_ADMIN_ENDPOINT=http://127.0.0.1:9000. From another computer, run "
    "`ssh -L 9000:127.0.0.1:9000 SERVER` first."
)


class Admin:
    """Every method raises RetryableError or RefusedError when it cannot do its job."""

    def __init__(self, store: Store) -> None:
        self._admin = admin_client(replace(store, endpoint=store.admin_endpoint or store.endpoint))

    @plain_errors()
    def users(self) -> list[str]:
        try:
            return list(json.loads(self._admin.user_list()))
        except MinioAdminException as error:
            status, body = status_and_body(error)
            code, _ = code_and_message(body.encode())
            if code == OUTSIDE_BUCKET:
                text = "The server's proxy keeps the admin API closed, so no access key can be made or revoked there."
                raise RefusedError(S3Cause.ADMIN_CLOSED, text, SET_ADMIN_ENDPOINT) from error
            if status in (400, 401, 403, 404, 501) and code:  # S3's XML, not MinIO's JSON
                text = "The server does not offer MinIO's admin API, so no key can be made or revoked from here."
                hint = (
                    "Check MINIO_ENDPOINT. On another S3 server, `stand-uploader provision --update` says what to do."
                )
                raise RefusedError(CommandCause.NOT_MINIO, text, hint) from error
            raise

    @plain_errors()
    def has_policy(self, name: str) -> bool:
        with ignoring("XMinioAdminNoSuchPolicy"):
            return bool(json.loads(self._admin.policy_info(name)))
        return False

    @plain_errors()
    def set_policy(self, name: str, policy: Policy) -> None:
        self._admin.policy_add(name, policy=policy)

    @plain_errors()
    def add_user(self, name: str, secret: str, policy_name: str) -> None:
        """Not a service account: one of those gets its parent's rights if it is ever updated without a policy."""
        self._admin.user_add(name, secret)
        self._admin.policy_set(policy_name, user=name)

    @plain_errors()
    def remove_user(self, name: str) -> None:
        with ignoring("XMinioAdminNoSuchUser"):
            self._admin.user_remove(name)
