"""The files in one watched folder that need not be read again."""

from contextlib import suppress

from stand_uploader.stand.core.model import SourceFile, content_fingerprint
from stand_uploader.stand.storage.seen_files import SeenFiles


class KnownFiles:
    """Those that the engine has, and in a kept folder those that are done with."""

    def __init__(self, seen: SeenFiles | None) -> None:
        self._seen = seen
        self._done = seen.fingerprints if seen else set()
        self._hashes: dict[int, str] = {}  # by fingerprint

    def __contains__(self, fingerprint: int) -> bool:
        return fingerprint in self._done or fingerprint in self._hashes

    def add(self, source: SourceFile, sha256: str) -> str | None:
        """Returns the hash of other bytes that had the same name and stat, which a coarse clock allows."""
        earlier = self._hashes.get(fingerprint := source.fingerprint)
        self._hashes[fingerprint] = sha256
        return earlier

    def release(self, source: SourceFile, sha256: str) -> None:
        if self._hashes.get(fingerprint := source.fingerprint) == sha256:
            del self._hashes[fingerprint]

    def is_unchanged(self, source: SourceFile, sha256: str) -> bool:
        """Whether a file that was read again brings nothing new."""
        if not (self._seen and content_fingerprint(sha256, source.name) in self._done):
            return self._hashes.get(source.fingerprint) == sha256
        if source.fingerprint not in self._done:
            with suppress(OSError):  # losing this costs one more read
                self._seen.add([source.fingerprint], durably=False)
        return True
