"""Slows the guessing of passwords, in such a way that guessers cannot lock anybody else out."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from flask import request
from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from werkzeug.exceptions import TooManyRequests

WAIT_S = 30
FROM_ONE_ADDRESS = RateLimitItemPerSecond(5, WAIT_S)
# Beyond this, each address has a single try, which is all that somebody who knows the password needs.
FROM_ALL_ADDRESSES = RateLimitItemPerSecond(20, WAIT_S)


@dataclass
class Attempt:
    is_right: bool = False


class Guesses:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    @contextmanager
    def attempt(self, target: str) -> Iterator[Attempt]:
        """Raises TooManyRequests. An attempt counts before it is checked, so that many at once gain nothing."""
        limiter, address = self._limiter, _network_of(request.remote_addr or "")
        is_first = limiter.test(FROM_ONE_ADDRESS, target, address, cost=FROM_ONE_ADDRESS.amount)
        may_try = is_first or limiter.test(FROM_ALL_ADDRESSES, target)
        if not (may_try and limiter.hit(FROM_ONE_ADDRESS, target, address)):
            text = f"Too many wrong passwords. Wait {WAIT_S} seconds, then try again."
            raise TooManyRequests(text, retry_after=WAIT_S)
        yield (attempt := Attempt())
        if attempt.is_right:
            limiter.clear(FROM_ONE_ADDRESS, target, address)
        else:
            limiter.hit(FROM_ALL_ADDRESSES, target)


def _network_of(address: str) -> str:
    """With IPv6, one connection has a whole /64 to choose from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))
