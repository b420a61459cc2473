"""Readers for single values. Each raises ValueError with what it wants, and never repeats the value."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from stand_uploader.threads import within

EXTENSIONS = ("jpg", "jpeg", "png", "gif", "mp4", "mov", "mkv", "avi")


def matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(wanted)
        return text

    return read


stand_id = matching(r"[A-Za-z0-9_-]{1,64}", "must be up to 64 letters, digits, - and _")
word = matching(r"[!-~]+", "must be plain ASCII with no spaces")
secret = matching(r"[A-Za-z0-9_-]{16,}", "must be at least 16 letters, digits, - and _")
region = matching(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?", "must be a region's name, such as us-east-1")
bucket = matching(r"[ -.0-\[\]-~]+", "must be a bucket's name alone, in ASCII; a folder in it is set with EVENT")


def whole(low: int, high: int = 10**9) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,12}", text) and low <= int(text) <= high):
            raise ValueError(f"must be a whole number from {low} to {high}")
        return int(text)

    return read


def number(low: float, high: float = 10**6) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and low <= float(text) <= high):
            raise ValueError(f"must be a number from {low} to {high}, with a point for decimals")
        return float(text)

    return read


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return text.lower()

    return read


def or_off(read: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: None if text.lower() in ("off", "none") else read(text)


def flag(text: str) -> bool:
    return one_of("true", "false", "yes", "no", "on", "off", "1", "0")(text) in ("true", "yes", "on", "1")


def items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def extensions(text: str) -> frozenset[str]:
    found = frozenset(item.lower().lstrip("*.") for item in items(text))
    if not found or not found <= set(EXTENSIONS):
        raise ValueError(f"must be a comma-separated choice of {', '.join(EXTENSIONS)}")
    return found


def prefix(text: str) -> str:
    text = text.strip("/")
    if not text.isprintable():
        raise ValueError("holds an invisible character, such as a no-break space; type it again")
    if (
        re.search(r"[\\*?$]", text)
        or len(text.encode()) > 200
        or any(part.strip() in ("", ".", "..") for part in text.split("/"))
    ):
        raise ValueError("must be a folder name of up to 200 bytes, such as smith-wedding, with no \\ * ? or $")
    return text


def endpoint(text: str) -> str:
    wanted = ValueError("must be a server's address with no path or password, such as https://host:9000")
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        usual_port = url.port == {"http": 80, "https": 443}[url.scheme]
    except (ValueError, KeyError):
        raise wanted from None
    if not re.fullmatch(r"([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\])(:\d+)?", url.netloc, re.ASCII):
        raise wanted
    if url.path.strip("/") or url.query or url.fragment:
        raise wanted
    return f"{url.scheme}://{url.netloc.rpartition(':')[0] if usual_port else url.netloc}"


def base_url(text: str) -> str:
    return matching(r"https?://[^\s/]+\S*", "must be an http or https address")(text).rstrip("/") + "/"


def address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError("must be an address and a port, such as 127.0.0.1:8750")
    return host.strip("[]"), int(port)


def path(text: str) -> Path:
    """Links are followed, so that overlapping folders are seen for what they are."""
    try:
        return Path(within(1, lambda: os.path.realpath(text), about=text))
    except TimeoutError:
        return Path(os.path.normpath(text))


def file(text: str) -> Path:
    if not os.path.isfile(text) or not os.access(text, os.R_OK):
        raise ValueError("must name a file that can be read")
    return Path(text)
