"""The back office: the installed command, with the MINIO_ settings and nothing else."""

import io
import json

from dotenv import dotenv_values

from stand_uploader.core.model import Photo
from tests.support.stand import Stand, sha256

NOON_MS = 1_750_507_200_000  # 2025-06-21 12:00 UTC
STAND_ONLY = ("STAND_ID", "WATCH_DIR", "STATE_DIR")


def photo_of(data, name="a.jpg", *, stand_id="s1", event="", taken_ms=NOON_MS, extension="jpg"):
    """Where a stand would put these bytes. `name` is percent-encoded."""
    return Photo(sha256(data), len(data), extension, taken_ms, name, "", stand_id, "", event, "full", "low")


class Office(Stand):
    def __init__(self, root, server, bucket):
        root.mkdir(exist_ok=True)
        super().__init__(root, server, bucket)
        self.configure(**dict.fromkeys(STAND_ONLY))

    def provision(self, stand_id, *options, **how):
        """The stand's settings."""
        result = self.run("provision", stand_id, *options, **how)
        assert result.returncode == 0, result.stderr
        return dotenv_values(stream=io.StringIO(result.stdout), interpolate=False)

    def fleet(self, **how):
        return {line["stand_id"]: line for line in json.loads(self.run("fleet", "--json", **how).stdout)}

    def put(self, name, data, metadata=None):
        self.server.client.put_object(self.bucket, name, io.BytesIO(data), len(data), metadata=metadata)

    def put_photo(self, data, name="a.jpg", *, metadata=None, **where):
        photo = photo_of(data, name, **where)
        self.put(photo.full_object, data, photo.metadata | (metadata or {}))
        return photo
