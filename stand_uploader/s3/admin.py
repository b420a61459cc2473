"""Sets up the bucket and the stands' keys. Whatever else is configured there stays as it is."""

import json
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from minio.error import MinioAdminException
from minio.helpers import md5sum_hash

from stand_uploader.errors import CommandCause, RefusedError
from stand_uploader.s3.sdk import admin_client, ignoring, plain_errors, s3_client
from stand_uploader.settings import Store

Policy = dict[str, Any]

OLD_VERSION_ID = "stand-uploader-old-versions"
OLD_VERSION_RULE = """<Rule>
<ID>{id}</ID><Status>Enabled</Status><Filter><Prefix></Prefix></Filter>
<NoncurrentVersionExpiration><NoncurrentDays>{days}</NoncurrentDays></NoncurrentVersionExpiration>
</Rule>"""


class Admin:
    """Every method raises RetryableError or RefusedError when it cannot do its job."""

    def __init__(self, store: Store) -> None:
        self._bucket = store.bucket
        self._s3 = s3_client(store)
        self._admin = admin_client(store)

    @plain_errors()
    def users(self) -> list[str]:
        try:
            return list(json.loads(self._admin.user_list()))
        except MinioAdminException as error:
            if error._code in ("400", "403", "404", "501") and "<Error" in error._body:  # S3's XML, not MinIO's JSON
                hint = "Check MINIO_ENDPOINT. For another S3 server, docs/office.md gives the policy."
                raise RefusedError(
                    CommandCause.NOT_MINIO, "The server does not offer MinIO's admin API.", hint
                ) from error
            raise

    @plain_errors()
    def has_policy(self, name: str) -> bool:
        with ignoring("XMinioAdminNoSuchPolicy"):
            return bool(json.loads(self._admin.policy_info(name)))
        return False

    @plain_errors()
    def add_user(self, name: str, secret: str, policy_name: str, policy: Policy) -> None:
        """A user, not a service account, which gets its parent's rights if it is ever updated without a policy."""
        self._admin.policy_add(policy_name, policy=policy)
        self._admin.user_add(name, secret)
        self._admin.policy_set(policy_name, user=name)

    @plain_errors()
    def remove_user(self, name: str) -> None:
        with ignoring("XMinioAdminNoSuchUser"):
            self._admin.user_remove(name)

    @plain_errors()
    def make_bucket(self) -> None:
        with ignoring("BucketAlreadyOwnedByYou"):
            self._s3.make_bucket(self._bucket)

    @plain_errors()
    def keep_versions(self, *, except_of: str) -> bool:
        """False if the bucket allows no exception, as with object locking, which keeps versions anyway."""
        found = self._s3.get_bucket_versioning(self._bucket)
        excluded = list(dict.fromkeys([*(found.excluded_prefixes or []), except_of]))
        wanted = replace(found, status="Enabled", excluded_prefixes=excluded)
        with ignoring("InvalidBucketState"):
            if wanted != found:
                self._s3.set_bucket_versioning(self._bucket, wanted)
            return True
        return False

    @plain_errors()
    def expire_old_versions(self, *, after_days: int) -> None:
        """Unless a rule about old versions is in force, whose time ours could cut short, or ours was switched off.

        In raw XML, since the SDK's model drops filters that it does not know, and a rule without them deletes more.
        """
        rules, query = ElementTree.Element("LifecycleConfiguration"), {"lifecycle": ""}
        with ignoring("NoSuchLifecycleConfiguration"):
            rules = ElementTree.fromstring(self._s3._execute("GET", self._bucket, query_params={**query}).data)
        for element in rules.iter():
            element.tag = element.tag.rpartition("}")[2]
        in_force = rules.findall("Rule[Status='Enabled']/NoncurrentVersionExpiration")
        if not in_force and not rules.findall(f"Rule[ID='{OLD_VERSION_ID}']"):
            rules.append(ElementTree.fromstring(OLD_VERSION_RULE.format(id=OLD_VERSION_ID, days=after_days)))
            body = ElementTree.tostring(rules)
            checksum = str(md5sum_hash(body))
            self._s3._execute("PUT", self._bucket, body=body, headers={"Content-MD5": checksum}, query_params={**query})

    @plain_errors()
    def bucket_policy(self) -> Policy:
        with ignoring("NoSuchBucketPolicy"):
            return dict(json.loads(self._s3.get_bucket_policy(self._bucket)))
        return {}

    @plain_errors()
    def set_bucket_policy(self, policy: Policy) -> None:
        self._s3.set_bucket_policy(self._bucket, json.dumps(policy))
