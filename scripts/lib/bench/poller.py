"""The obvious script: poll sizes twice a second, decode in full, upload both. Arguments as for rival.sh."""

import base64
import hashlib
import io
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from minio import Minio
from PIL import Image, ImageOps

mode, inbox, bucket = sys.argv[1], Path(sys.argv[2]), sys.argv[4]
endpoint, key, secret = (
    os.environ[f"RCLONE_CONFIG_STORE_{n}"] for n in ("ENDPOINT", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
)
client = Minio(endpoint.removeprefix("http://"), key, secret, secure=False, region="us-east-1")


def put(name, data):
    checksum = {"x-amz-checksum-sha256": base64.b64encode(hashlib.sha256(data).digest()).decode()}
    client.put_object(bucket, name, io.BytesIO(data), len(data), metadata=checksum, part_size=2**30)


def send(path):
    preview, image = io.BytesIO(), ImageOps.exif_transpose(Image.open(path))
    image.thumbnail((800, 800), Image.Resampling.LANCZOS)
    image.save(preview, "JPEG", quality=82)
    put(f"low/{path.name}", preview.getvalue())
    put(f"full/{path.name}", path.read_bytes())
    path.rename(inbox / "processed" / path.name)


(inbox / "processed").mkdir(exist_ok=True)
with ThreadPoolExecutor(4) as pool:
    sizes, sent = {}, set()
    if mode == "once":
        list(pool.map(send, list(inbox.glob("*.jpg"))))
    print("Watches established", file=sys.stderr, flush=True)
    while mode == "watch":
        for path in set(inbox.glob("*.jpg")) - sent:
            if sizes.get(path) == (size := path.stat().st_size):
                sent.add(path)
                pool.submit(send, path)
            sizes[path] = size
        time.sleep(0.5)
