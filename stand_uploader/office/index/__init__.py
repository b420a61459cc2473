"""A cache of the bucket in SQLite: its decisions, its photos and its stands. It can be deleted at any time."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from platformdirs import user_cache_path

from stand_uploader.office.decisions import EARLIER, Recorded
from stand_uploader.office.index.database import VERSION, Database
from stand_uploader.office.index.decided import DecisionIndex
from stand_uploader.office.index.photos import PhotoIndex
from stand_uploader.office.index.proofs import ProofIndex
from stand_uploader.office.index.stands import StandIndex
from stand_uploader.office.photo import Folders
from stand_uploader.settings import Office


def cache_folder(settings: Office) -> Path:
    """Each bucket has its own."""
    given = os.environ.get("CACHE_DIRECTORY", "").split(os.pathsep)[0]
    store, layout = settings.store, settings.layout
    bucket = repr((store.endpoint, store.bucket, layout.full_prefix, layout.low_prefix))
    top = Path(given) if given else user_cache_path("stand-uploader", appauthor=False)
    return top / hashlib.sha256(bucket.encode()).hexdigest()[:16]


class Index:
    """Threads and processes may share it."""

    def __init__(self, folder: Path, folders: Folders) -> None:
        self.database = Database(folder / f"index.v{VERSION}.db")
        self.decisions = DecisionIndex(self.database)
        self.photos = PhotoIndex(self.database, self.decisions, folders)
        self.proofs = ProofIndex(self.database)
        self.stands = StandIndex(self.database)

    def learn(self, new: Collection[Recorded], *, after: str = EARLIER) -> bool:
        """`after` is the id of the decision that these follow. Returns False if the index no longer has that one.

        The index has then been deleted, and adding later decisions would make it skip the earlier ones for good.
        """
        if not new and self.database.note("schedule") is not None:
            return True
        with self.database.transaction():
            if self.decisions.last_id() < after:
                return False
            hashes, events = self.decisions.add(new)
            self.photos.judge_again(hashes, events)
            # Another office may have rewritten these stands' instructions since they were read.
            stands_ever = self.decisions.schedule().stands_ever
            self.stands.forget_instructions({each for event in events for each in stands_ever.get(event, ())})
        return True
