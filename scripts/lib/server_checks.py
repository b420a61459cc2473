"""What scripts/install-server checks, before and after its work. It runs before any package is installed.

Each check gives a sentence for each fault that it finds.
"""

import argparse
import http.client
import secrets
import shutil
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

PROGRAM_GB, DATA_GB = 1, 5
PATIENCE_S = 90  # a public authority may take a minute over a certificate


def before(given: argparse.Namespace) -> Iterator[str]:
    busy = [port for port in given.ports if not is_free(port)]
    for port in busy:
        yield f"Port {port} is in use. `sudo ss -ltnp sport = {port}` shows by what. Stop that first."
    can_listen = 80 in given.ports and 80 not in busy
    known = {address for name in given.former_names for address in addresses_of(name)}
    for name in given.names:
        if not (addresses := addresses_of(name)):
            yield f"The name {name} is not known. Give it this machine's address in your domain's DNS settings."
        for address in sorted(addresses - known):
            if not (is_own(address) or (can_listen and leads_here(address))):
                yield (
                    f"The name {name} points at {address}, which does not lead to this machine. Correct it in your "
                    "domain's DNS settings. Behind a router, ports 80 and 443 must be forwarded, also from inside."
                )
    # An upgrade adds nothing to the data, and must be possible on a disk that photos have filled.
    is_new = not (given.data / "bucket").exists()
    for folder, least_gb in ((given.program, PROGRAM_GB), (given.data, DATA_GB * is_new)):
        free_gb = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free / 10**9
        if free_gb < least_gb:
            yield f"The disk of {folder} has {free_gb:.1f} GB free, and needs {least_gb} GB at least."


def addresses_of(name: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {str(address[0]) for *_, address in socket.getaddrinfo(name, None)}
    return set()


def listening(address: str, port: int) -> socket.socket:
    return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)


def is_free(port: int) -> bool:
    with suppress(OSError), listening("0.0.0.0", port):
        return True
    return False


def is_own(address: str) -> bool:
    with suppress(OSError), listening(address, 0):
        return True
    return False


def leads_here(address: str) -> bool:
    """Many rented machines do not hold their public address themselves: a router passes it on."""
    token = secrets.token_hex(8).encode()
    with suppress(OSError), listening("::" if ":" in address else "0.0.0.0", 80) as listener:
        listener.settimeout(3)
        with socket.create_connection((address, 80), timeout=3) as caller:
            caller.sendall(token)
            with listener.accept()[0] as called:
                called.settimeout(3)
                return called.recv(len(token)) == token
    return False


def answers(given: argparse.Namespace) -> Iterator[str]:
    yield from expect(given.url, 200)


def certificates(given: argparse.Namespace) -> Iterator[str]:
    for name in (given.office, given.bucket):
        yield from expect(f"https://{name}/", None, given.ca)


def after(given: argparse.Namespace) -> Iterator[str]:
    bucket = f"https://{given.bucket}"
    page, streaming = (
        f"{bucket}/photos/guests/index.html",
        {"X-Amz-Content-Sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER"},
    )
    yield from expect(f"https://{given.office}/login", 200, given.ca)
    yield from expect(page, 200, given.ca)
    yield from expect(f"{bucket}/photos/pieces/pad.v1", 403, given.ca, "AccessDenied")
    yield from expect(f"{bucket}/minio/admin/v3/info", 403, given.ca, "ProxyRefusesPath")
    yield from expect(page, 400, given.ca, "ProxyRefusesStreaming", streaming)


def expect(
    url: str, status: int | None, ca: str | None = None, words: str = "", headers: dict[str, str] | None = None
) -> Iterator[str]:
    """Waits while nothing answers, or only the proxy. With no `status`, any answer will do."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            found, body = get(url, ca, headers or {})
        except (OSError, http.client.HTTPException) as error:
            fault, may_pass = f"{url} does not answer: {error}", True
        else:
            if status in (None, found) and words in body:
                return
            fault, may_pass = f"{url} answers {found}, and not {status} {words}", found >= 500
        if not may_pass or time.monotonic() > deadline:
            yield fault
            return
        time.sleep(0.5)


def get(url: str, ca: str | None, headers: dict[str, str]) -> tuple[int, str]:
    parts = urlsplit(url)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(
            parts.netloc, timeout=20, context=ssl.create_default_context(cafile=ca)
        )
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    with closing(connection):
        connection.request("GET", parts.path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(2**12).decode(errors="replace")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser()
    commands = top.add_subparsers(required=True)

    def command(check: Callable[[argparse.Namespace], Iterator[str]], *arguments: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(check.__name__)
        sub.set_defaults(check=check)
        for argument in arguments:
            sub.add_argument(argument)
        return sub

    first = command(before)
    for option, kind in (("--names", str), ("--former-names", str), ("--ports", int)):
        first.add_argument(option, nargs="*", type=kind)
    for option in ("--program", "--data"):
        first.add_argument(option, type=Path)
    command(answers, "url")
    command(certificates, "--ca", "office", "bucket")
    command(after, "--ca", "office", "bucket")
    return top


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit("\n".join(arguments.check(arguments)) or 0)
