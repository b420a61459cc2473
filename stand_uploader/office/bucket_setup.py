"""Brings a bucket up to this release, as far as its server allows. Whatever else is configured there stays."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from stand_uploader.errors import Cause, ServerCause, UploaderError
from stand_uploader.office import policies
from stand_uploader.protocol import layout
from stand_uploader.protocol.guest_page import page
from stand_uploader.protocol.layout import PAD, PAD_BYTES
from stand_uploader.s3.bucket_config import BucketConfig
from stand_uploader.s3.errors import S3Cause
from stand_uploader.s3.lifecycle import Lifecycle, Rule
from stand_uploader.settings import Office
from stand_uploader.text import count

GUEST_DAYS, PIECE_DAYS = 30, 3
GUESTS_RULE = Rule("stand-uploader-guests", layout.GUESTS, object_days=GUEST_DAYS, old_version_days=1)
PIECES_RULE = Rule("stand-uploader-pieces", layout.PIECES, object_days=PIECE_DAYS, old_version_days=1)
OLD_VERSIONS_RULE = Rule("stand-uploader-old-versions", "", old_version_days=30)
# MinIO needs none of these: it keeps no versions of heartbeats and locks, and drops unfinished uploads by itself.
HEARTBEATS_RULE = Rule("stand-uploader-heartbeats", layout.STATUS, old_version_days=1)
LOCKS_RULE = Rule("stand-uploader-locks", layout.LOCKS, object_days=1, old_version_days=1)
UNFINISHED_RULE = Rule("stand-uploader-unfinished-uploads", "", unfinished_upload_days=PIECE_DAYS)
# The most important first, since MinIO may not have room for all.
UNVERSIONED = (layout.GUESTS, layout.heartbeat_of("*"), layout.PIECES, layout.GUEST_PAGE, layout.LOCKS)
GRACE_DAYS = 3  # servers round an expiry up to midnight, and then take their time


class BucketCause(Cause):
    PHOTOS_IN_THE_WAY = "photos-in-the-way"


@dataclass
class Outcome:
    guest_days: int = GUEST_DAYS
    has_public_previews: bool = False
    has_stale_rights: bool = False  # on MinIO, if its admin API was out of reach
    done: list[str] = field(default_factory=list)
    by_hand: list[str] = field(default_factory=list)


class BucketSetup:
    def __init__(self, office: Office, *, on_minio: bool) -> None:
        self._office, self._on_minio = office, on_minio
        self._config = BucketConfig(office.store)
        self._outcome = Outcome()

    def run(self, *, guest_days: int | None, open_previews: bool) -> Outcome:
        """Without `guest_days`, the bucket keeps its own."""
        self._config.make_bucket()
        self._refuse_photos_in_the_way()
        is_versioned = self._keep_versions()
        self._set_rules(guest_days, is_versioned=is_versioned)
        self._set_policy(open_previews=open_previews)
        # These go last: a stand starts to publish and to send pieces as soon as it sees them.
        for file in page.build(self._outcome.guest_days, self._office.guest_languages_dir):
            self._config.put_unless_there(*file, page.CACHE_CONTROL)
        self._config.put_unless_there(PAD, bytes(PAD_BYTES), "application/octet-stream")
        self._outcome.done.append(f"The guests' page is at {layout.GUEST_PAGE}, and resumed uploads have {PAD}.")
        return self._outcome

    def _refuse_photos_in_the_way(self) -> None:
        """An event's name may hold a slash, so the first release allowed one called guests/v1."""
        if any(self._config.names(PAD)):  # set up before
            return
        for folder in (layout.GUESTS, layout.PIECES):
            if any(map(policies.is_named_like_a_photo, self._config.names(folder))):
                text = f"Photos lie under {folder}, where they would expire or become public. Nothing was changed."
                hint = "Move them to another folder with the server's own tools, such as `mc mv`, and try again."
                raise UploaderError(BucketCause.PHOTOS_IN_THE_WAY, text, hint)

    def _keep_versions(self) -> bool:
        by_hand = "Switch on versioning if the server has it. Without it, back the bucket up: an overwrite is final."
        with self._else_by_hand(by_hand):
            if versioned := self._config.keep_versions(excluding=UNVERSIONED if self._on_minio else ()):
                self._outcome.by_hand.append(
                    f"Old versions are also kept of {', '.join(versioned)}. MinIO excludes ten prefixes from "
                    "versioning at most, and none with object locking. If you can, make room and run this again."
                )
            self._outcome.done.append("An overwritten photo is kept as an old version.")
            return True
        return False

    def _set_rules(self, guest_days: int | None, *, is_versioned: bool) -> None:
        """Where the server takes no rules, only the page remembers the days."""
        days_on_page = page.days_in(self._config.get(layout.GUEST_PAGE))
        self._outcome.guest_days = days = guest_days or days_on_page or GUEST_DAYS
        by_hand = (
            f"Have the server delete what is under {layout.GUESTS} after {count(days, 'day')}, and what is under "
            f"{layout.PIECES} and unfinished multipart uploads after {PIECE_DAYS} days."
        )
        with self._else_by_hand(by_hand):
            lifecycle = self._config.lifecycle()
            self._outcome.guest_days = days = guest_days or lifecycle.object_days(GUESTS_RULE.id) or days
            for rule in self._rules(lifecycle, days, is_versioned=is_versioned):
                lifecycle.put(rule if is_versioned else rule._replace(old_version_days=None))
            self._config.set_lifecycle(lifecycle)
            self._report_expiry(days, by_hand)

    def _report_expiry(self, days: int, by_hand: str) -> None:
        """SeaweedFS, for one, takes the rules and applies none unless a separate worker runs."""
        expiry = f"expire after {count(days, 'day')}, and unfinished uploads within {PIECE_DAYS} days."
        if self._on_minio:
            self._outcome.done.append(f"Guests' pages {expiry}")
        elif self._config.holds_older(layout.GUESTS, time.time() - (days + GRACE_DAYS) * 86400):
            self._outcome.by_hand.append(f"{by_hand} (It has taken such rules, but older pages are still there.)")
        else:
            self._outcome.done.append(
                f"The server has taken rules by which guests' pages {expiry} Not every server applies its rules: "
                f"run this again in {count(days + GRACE_DAYS, 'day')} to see."
            )

    def _rules(self, lifecycle: Lifecycle, guest_days: int, *, is_versioned: bool) -> Iterator[Rule]:
        # Our rule about old versions is added once, so that the owner can change it. And it is left out where the
        # owner has one, which may keep them for longer.
        ours = {rule.id for rule in (GUESTS_RULE, PIECES_RULE, HEARTBEATS_RULE, LOCKS_RULE)}
        owners_rules = lifecycle.expiring_old_versions() - ours
        if is_versioned and not owners_rules and not lifecycle.has(OLD_VERSIONS_RULE.id):
            yield OLD_VERSIONS_RULE
        yield GUESTS_RULE._replace(object_days=guest_days)
        yield PIECES_RULE
        if not self._on_minio:
            yield UNFINISHED_RULE
            if is_versioned:
                yield from (HEARTBEATS_RULE, LOCKS_RULE)
                # Backblaze B2 refuses a rule that expires objects unless one of these has the same prefix.
                for rule in (GUESTS_RULE, PIECES_RULE, LOCKS_RULE):
                    yield Rule(f"{rule.id}-markers", rule.prefix, lone_delete_markers=True)

    def _set_policy(self, *, open_previews: bool) -> None:
        bucket, low_prefix = self._office.store.bucket, self._office.layout.low_prefix
        by_hand = (
            f"Let anyone read {layout.GUEST_PAGE}, {layout.GUEST_SCRIPT} and what is under {layout.GUESTS}, and "
            "nothing else. docs/other-servers.md shows how. Until then, a guest's link opens one picture and no page."
        )
        if open_previews:
            by_hand += " Previews are not public either."
        with self._else_by_hand(by_hand):
            policy = policies.with_guest_pages(self._config.policy(), bucket, on_minio=self._on_minio)
            if open_previews:
                policy = policies.with_public_previews(policy, bucket, low_prefix, on_minio=self._on_minio)
            elif policies.has_public_previews(policy, low_prefix):  # the first release's rule closed guests' copies too
                policy = policies.with_originals_closed(policy, bucket, low_prefix, on_minio=self._on_minio)
            self._config.set_policy(policy)
            self._outcome.has_public_previews = policies.has_public_previews(policy, low_prefix)
            self._outcome.done.append("Anyone with a guest's link can open that page. Nobody can list the pages.")

    @contextmanager
    def _else_by_hand(self, by_hand: str) -> Iterator[None]:
        """A step that the server lacks, or denies to this key, is left to a person."""
        try:
            yield
        except UploaderError as error:
            if error.cause not in (S3Cause.UNSUPPORTED, ServerCause.DENIED):
                raise
            self._outcome.by_hand.append(f"{by_hand} ({error})")
            # Garage closes the connection after a request that it turns down unread, and does not announce it.
            self._config = BucketConfig(self._office.store)
