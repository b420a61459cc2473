"""Whether the server and its proxy keep other people's photos closed, as seen with the stand's access key."""

from dataclasses import replace

from stand_uploader.errors import Cause
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import observing
from stand_uploader.s3.client import Bucket
from stand_uploader.stand.doctor import Check


class ExposureCause(Cause):
    NOT_CONFINED = "not-confined"


def confinement(bucket: Bucket, trial: Photo) -> Check:
    foreign = replace(trial, stand_id=f"not-{trial.stand_id}")
    if not (verbs := observing.reach(bucket, trial.low_object, foreign.full_object)):
        return Check.ok("confined", "The access key was refused reading, overwriting and copying another's photo.")
    text = f"This access key can {' and '.join(verbs)} other stands' photos, and so can whoever steals the stand."
    fix = "Use one from `stand-uploader provision`. docs/other-servers.md says which servers cannot confine one."
    return Check.warning("confined", ExposureCause.NOT_CONFINED, text, fix)


def caching(bucket: Bucket, trial: Photo) -> Check:
    if observing.caches_signed_answers(bucket, trial.low_object):
        return Check.of("cache", "warning", observing.CACHES)
    return Check.ok("cache", "No proxy handed out a signed answer a second time.")
