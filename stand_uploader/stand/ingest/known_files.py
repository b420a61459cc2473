"""The files in one watched folder that need not be read again."""

from contextlib import suppress

from stand_uploader.stand.core.model import SourceFile, content_fingerprint
from stand_uploader.stand.storage.seen_files import SeenFiles


class KnownFiles:
    """The files that the engine is working on and, in a folder whose files stay in place, those that are finished.

    A file is known by its fingerprint, which is a hash of its name and stat.
    """

    def __init__(self, seen: SeenFiles | None) -> None:
        self._seen = seen
        self._done = seen.fingerprints if seen else set()
        self._hashes: dict[int, str] = {}  # each unfinished file's SHA-256, by its fingerprint

    def __contains__(self, fingerprint: int) -> bool:
        return fingerprint in self._done or fingerprint in self._hashes

    def add(self, source: SourceFile, sha256: str) -> str | None:
        """Returns the hash of any earlier file with this name and stat. Coarse timestamps make that possible."""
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
            with suppress(OSError):  # if this note is lost, the file is merely read once more
                self._seen.add([source.fingerprint], durably=False)
        return True
