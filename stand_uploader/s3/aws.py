"""Amazon writes one server's address in several ways. The SDK understands only one of them."""

import re
from dataclasses import replace

from stand_uploader.settings import Store, WrongSettings

ADDRESS = re.compile(
    r"(?P<scheme>https?)://((?P<bucket>.+)\.)?s3"
    r"([.-](?P<dualstack>dualstack\.)?(?P<region>[a-z]{2}(-[a-z]+)+-\d+))?"
    r"\.(?P<domain>amazonaws\.com(\.cn)?)\.?"
)


def normalized(store: Store) -> Store:
    """With s3.REGION.amazonaws.com as its endpoint. A region in the address wins, as MINIO_REGION has a default."""
    if not (found := ADDRESS.fullmatch(store.endpoint.lower())):
        return store
    if found["bucket"] not in (None, store.bucket):
        raise WrongSettings([f"MINIO_ENDPOINT: names the bucket {found['bucket']}, so set MINIO_BUCKET to that too"])
    region = found["region"] or store.region
    endpoint = f"{found['scheme']}://s3.{found['dualstack'] or ''}{region}.{found['domain']}"
    return replace(store, endpoint=endpoint, region=region)
