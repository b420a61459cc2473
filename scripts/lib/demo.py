"""The demo: a real MinIO, the real office and the real service with its defaults, in a temporary folder."""

import argparse
import secrets
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support import photos
from tests.support.gallery import share, unzipped
from tests.support.minio_server import MinioServer
from tests.support.office import Office
from tests.support.screens import Screens, fetch, logo
from tests.support.stand import BRISK, Stand
from tests.support.waiting import free_port
from tests.support.web_office import WebOffice

SAMPLES = 4
EVENT, TITLE = "garden-wedding", "Wedding in the Garden"
USER = "demo"


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--once", action="store_true", help="check the bucket and exit")
    once = parser.parse_args().once
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stand-demo-")))
        ports = {"port": claim_port(stack), "console_port": claim_port(stack, 9001)}
        server = stack.enter_context(MinioServer(root / "minio", **ports))
        office = Office(root / "office", server, "photos")
        office.configure(**dict.fromkeys(BRISK))
        key = office.provision("demo")
        book_events(office)
        web, password = stack.enter_context(WebOffice(office, claim_port(stack, 8760))), secrets.token_urlsafe(9)
        web.add_user(USER, password)

        stand = stack.enter_context(Stand(root, server, "photos", **dict.fromkeys(BRISK) | key, LOG_FORMAT="console"))
        screens = Screens(stand, port=claim_port(stack, 8750))
        service = stand.start(capture=False)
        stand.until_status(running=True, event=EVENT, safe_to_pack_up=True)  # so the samples arrive as a guest's do
        samples = [photos.jpeg(seed, size=(3000, 2000)) for seed in range(SAMPLES)]
        for number, data in enumerate(samples, 1):
            stand.drop(f"IMG_{number:04}.JPG", data)
        stand.assert_delivered(samples, EVENT)
        phone_page = stand.run("link").stdout.strip()
        assert "text/html" in fetch(phone_page).headers["Content-Type"]
        owner = web.visitor().log_in(USER, password)
        web.until(lambda: f"{SAMPLES} photos" in owner.get("/").text)
        link, client = share(office, EVENT), web.visitor()
        share(office, EVENT, "--guests")  # for the slideshow's QR code
        web.until(lambda: (answer := client.get(f"{link}/all.zip")).ok and len(unzipped(answer.content)) == SAMPLES)
        print(f"\n{SAMPLES} photos are in the bucket, byte for byte, each with its preview.")
        print("The guest's page opens, the office shows them, and the client's ZIP has them.")
        if once:
            return 0
        print(f"\n  Copy photos into  {stand.inbox}")
        print(f"  Guest's screen    {screens.url}/guest")
        print(f"  Guest's phone     {phone_page}")
        print(f"  Attendant's page  {screens.url}/")
        print(f"  Client's link     {link}")
        print(f"  Slideshow         {link}/slideshow")
        print(f"  The office        {web.url}/")
        print(f"  Log in as         {USER}  with the password  {password}")
        print(f"  MinIO's console   {server.console_url}/browser/photos")
        print(f"  Log in as         {server.access_key}  with the password  {server.secret_key}")
        print(f"  Ask the stand     .venv/bin/stand-uploader --env-file {stand.env_file} status")
        print(f"  Ask the office    .venv/bin/stand-uploader --env-file {office.env_file} event list")
        print("\nAll of it is on loopback, so open the phone's page in this computer's browser.")
        print("Ctrl-C stops everything and deletes the demo's folder and bucket, so copy photos; do not move them.\n")
        sys.stdout.flush()
        return service.wait()


def claim_port(stack, preferred=None):
    """A free port is bound only seconds later, so demos also hold a name for it, which only one of them can get."""
    claim = stack.enter_context(socket.socket(socket.AF_UNIX))
    while True:
        with suppress(OSError):
            claim.bind(f"\0stand-uploader-demo-{(port := free_port(preferred))}")
            return port
        preferred = None


def book_events(office):
    """Today's event, and tomorrow's for the attendant to choose."""
    (png := office.root / "logo.png").write_bytes(logo())
    office.book(EVENT, "demo", -1, 8, "--title", TITLE, "--logo", png, "--guests-get", "originals")
    office.book("sommerfest", "demo", 23, 32, "--title", "Sommerfest", "--language", "de")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nStopped.")
