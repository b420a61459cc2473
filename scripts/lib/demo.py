"""The demo: a real MinIO and the real service, in a temporary folder."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from tests.support import photos
from tests.support.minio_server import MinioServer
from tests.support.stand import Stand
from tests.support.waiting import free_port

SAMPLES = 4


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--once", action="store_true", help="check the bucket and exit")
    once = parser.parse_args().once
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="stand-demo-") as folder,
        MinioServer(Path(folder, "minio"), console_port=9001) as server,
        Stand(Path(folder), server, server.new_bucket("photos"), STAND_ID="demo", LOG_FORMAT="console") as stand,
    ):
        pages = f"127.0.0.1:{free_port(8750)}"
        stand.configure(HTTP_LISTEN=pages)
        service = stand.start(capture=False)
        stand.until_status(running=True, safe_to_pack_up=True)  # so the samples arrive as a guest's photos do
        shots = [photos.jpeg(seed, size=(3000, 2000)) for seed in range(SAMPLES)]
        for number, data in enumerate(shots, 1):
            stand.drop(f"IMG_{number:04}.JPG", data)
        stand.assert_delivered(shots)
        print(f"\n{SAMPLES} photos are in the bucket, byte for byte, each with its preview.")
        if once:
            return 0
        print(f"\n  Copy photos into  {stand.inbox}")
        print(f"  Guest's screen    http://{pages}/guest")
        print(f"  Attendant's page  http://{pages}/")
        print(f"  MinIO's console   {server.console_url}/browser/photos")
        print(f"  Log in as         {server.access_key}  with the password  {server.secret_key}")
        print(f"  Ask how it goes   .venv/bin/stand-uploader --env-file {stand.env_file} status")
        print("\nCtrl-C stops everything and deletes the demo's folder and bucket, so copy photos; do not move them.\n")
        sys.stdout.flush()
        return service.wait()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nStopped.")
