"""Hashes and checks passwords, with Argon2id."""

import threading
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from stand_uploader.errors import WrongInput

SHORTEST, LONGEST = 8, 200

# Each hash takes 19 MiB while it runs, so a flood of guesses has to queue.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_two_at_a_time = threading.Semaphore(2)


def hashed(password: str) -> str:
    """Raises WrongInput."""
    if not SHORTEST <= len(password) <= LONGEST:
        raise WrongInput({"password": f"must have {SHORTEST} to {LONGEST} characters"})
    with _two_at_a_time:
        return _hasher.hash(_as_bytes(password))


def is_right(password_hash: str | None, password: str) -> bool:
    """With no hash it takes as long, so that the time does not tell who is a user."""
    with _two_at_a_time:
        if password_hash is None:
            _hasher.hash(_as_bytes(password))
            return False
        try:
            return _hasher.verify(password_hash, _as_bytes(password))
        except (VerificationError, InvalidHashError):
            return False


def _as_bytes(password: str) -> bytes:
    """A phone and a terminal may spell the same accented letter in different ways."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
