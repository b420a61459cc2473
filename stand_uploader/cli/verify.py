"""`verify`: is every photo that the records call stored still in the bucket, unchanged?"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, NamedTuple
from urllib.parse import unquote

from stand_uploader.cli.progress import Progress
from stand_uploader.core.model import Photo
from stand_uploader.errors import FileCause, Problem, UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import Inspector
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Settings, Source
from stand_uploader.status import assess
from stand_uploader.status.survey import LISTING_S
from stand_uploader.storage import retention
from stand_uploader.storage.database.records import Records
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.text import count, printable
from stand_uploader.threads import within

SIDE_BY_SIDE = 8
MOST_LISTED = 20
REPAIRABLE = "Run `stand-uploader verify --repair` to upload them again from the stand's files."
GONE = Problem(
    FileCause.LOST, "The stand has no intact file of it.", "Copy it from the camera's card into the watched folder."
)


class Result(NamedTuple):
    photo: Photo
    outcome: Literal["fine", "repaired", "wrong", "unchecked"]
    faults: str = ""
    obstacle: Problem | None = None


def main(arguments: Namespace, source: Source) -> int:
    settings = source.stand()
    outcomes = Counter[str]()
    listed: dict[str, list[Result]] = {"wrong": [], "repaired": [], "unchecked": []}
    with retention.reading(StateDir(settings.state_dir)) as records:
        for result in Verifier(settings, records, repair=arguments.repair).results():
            outcomes[result.outcome] += 1
            if result.outcome in listed and outcomes[result.outcome] <= MOST_LISTED:
                listed[result.outcome].append(result)
        try:
            unrecorded = within(
                LISTING_S, partial(retention.count_unrecorded, records, settings.folders), about=records
            )
        except TimeoutError:
            unrecorded = 0  # a dead share, which the status below names
    is_whole = not (outcomes["wrong"] or outcomes["unchecked"])
    lines = [_verdict(outcomes), *_advice(listed["wrong"], listed["unchecked"])]
    if unrecorded:
        lines += [f"Not checked: {count(unrecorded, 'file')} in processed/ with no record. Keep a copy of that folder."]
    if not (status := assess(settings)).safe_to_pack_up:
        lines += [f"{status.verdict} See `stand-uploader status`."]
    for outcome in ("wrong", "repaired"):
        more = outcomes[outcome] - MOST_LISTED
        lines += [""] * bool(listed[outcome]) + [_line(result) for result in listed[outcome]]
        lines += [f"And {more:,} more."] * (more > 0)
    print("\n".join(map(printable, lines)))
    return 0 if is_whole and status.safe_to_pack_up else 1


class Verifier:
    def __init__(self, settings: Settings, records: Records, *, repair: bool) -> None:
        self._records = records
        self._bucket = Bucket(settings.store, connections=SIDE_BY_SIDE)
        self._inspector = Inspector(self._bucket)
        self._renderer = None
        if repair:
            from stand_uploader.media.preview import PreviewRenderer

            self._renderer = PreviewRenderer(settings.preview)

    def results(self) -> Iterator[Result]:
        total, pool = retention.count_stored(self._records), ThreadPoolExecutor(SIDE_BY_SIDE)
        results = (result for page in retention.stored(self._records) for result in pool.map(self._check, page))
        try:
            with Progress("Verifying", total) as progress:
                for done, result in enumerate(results, 1):
                    progress.show(done, max(done, total))
                    yield result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # or Ctrl-C would wait for the whole page

    def _check(self, photo: Photo) -> Result:
        try:
            findings = {"original": self._inspector.original(photo, partial(retention.file_of, self._records, photo))}
            findings |= {"preview": self._inspector.preview(photo)} if photo.has_preview else {}
        except UploaderError as error:
            return Result(photo, "unchecked", obstacle=error.problem)
        if not (faults := {part: finding for part, finding in findings.items() if finding != "fine"}):
            return Result(photo, "fine")
        text = ", ".join(f"{part} {finding}" for part, finding in faults.items())
        if not self._renderer:
            return Result(photo, "wrong", text)
        try:
            with retention.file_of(self._records, photo) as content:
                if content is None:
                    return Result(photo, "wrong", text, GONE)
                if "original" in faults:
                    self._bucket.put(Upload.original(photo, content))
                if "preview" in faults:
                    self._bucket.put(Upload.preview(photo, self._renderer.preview(content, photo.size)))
        except UploaderError as error:
            return Result(photo, "wrong", text, error.problem)
        return Result(photo, "repaired", text)


def _verdict(outcomes: Counter[str]) -> str:
    total = count(outcomes.total(), "stored photo")
    faults = {"missing or different": outcomes["wrong"], "could not be checked": outcomes["unchecked"]}
    repaired = f", {outcomes['repaired']:,} repaired" if outcomes["repaired"] else ""
    if why := ", ".join(f"{number:,} {fault}" for fault, number in faults.items() if number):
        return f"Not verified: of {total}, {why}{repaired}."
    return f"Verified: the bucket matches the records of {total}{repaired}."


def _advice(wrong: list[Result], unchecked: list[Result]) -> list[str]:
    lines = [f"{each.obstacle.text} {each.obstacle.fix}" for each in unchecked if each.obstacle]
    lines += [each.obstacle.fix if each.obstacle else REPAIRABLE for each in wrong]
    return list(dict.fromkeys(lines))


def _line(result: Result) -> str:
    about = f"{unquote(result.photo.original_name)} ({result.photo.full_object}): {result.faults}."
    if result.outcome == "repaired":
        return f"Repaired {about}"
    return f"{about} {result.obstacle.text}" if result.obstacle else about
