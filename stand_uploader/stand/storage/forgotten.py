"""The stored photos that were deleted from the bucket on purpose, and that `verify` no longer looks for."""

from collections.abc import Collection
from pathlib import Path

from stand_uploader import disk
from stand_uploader.protocol import documents
from stand_uploader.stand.storage.state_dir import StateDir

FORMAT = 1
MAX_BYTES = 2**27


def load(state: StateDir) -> set[str]:
    """Their hashes. If the file is damaged, `verify` looks for every photo again."""
    try:
        return set(
            documents.texts(documents.decode(FORMAT, _file(state).read_bytes(), MAX_BYTES), "photos", documents.SHA256)
        )
    except (FileNotFoundError, ValueError):
        return set()


def add(state: StateDir, hashes: Collection[str]) -> None:
    disk.replace_file(_file(state), documents.encode(FORMAT, {"photos": sorted({*load(state), *hashes})}))


def _file(state: StateDir) -> Path:
    return state.root / "forgotten.json"
