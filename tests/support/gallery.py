"""An event with links, as its client and guests meet it."""

import io
import time
import zipfile

from tests.support import photos
from tests.support.office import photo_of


def share(office, event, *options, password=None):
    """The link."""
    given = ("--password",) if password is not None else ()
    result = office.call("event", "share", event, *options, *given, answer=f"{password}\n")
    assert result.returncode == 0, result.stderr
    return result.stdout.removesuffix("\n")


def shoot(office, data, name="a.jpg", *, event="smith", minutes_ago=0, preview=True, original=True, **where):
    """Stores what a stand would. A picture's preview is a plain one, unless it is given."""
    photo = photo_of(data, name, event=event, taken_ms=int((time.time() - 60 * minutes_ago) * 1000), **where)
    if preview and photo.has_preview:
        office.put(photo.low_object, photos.jpeg(0, (300, 200)) if preview is True else preview, photo.metadata)
    if original:
        office.put(photo.full_object, data, photo.metadata)
    return photo


def id_of(photo):
    """What a gallery calls the photo."""
    return photo.stem.replace("-", "")[-20:]


def shown_by(visitor, link):
    """The ids in the gallery, in their order."""
    parts = visitor.get(f"{link}/now.json").json()["parts"]
    answers = [visitor.get(f"{link}/parts/{part_id}.json") for part_id, _, _ in parts]
    return [row[0] for each in answers for row in each.json()] if all(answers) else shown_by(visitor, link)


def unzipped(data):
    """The files by name. Python checks each one's CRC-32."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
