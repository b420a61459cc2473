"""Whether the server and its proxy keep other people's photos closed, as seen with the stand's access key."""

from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import observing
from stand_uploader.s3.client import Bucket
from stand_uploader.stand.doctor import Check


def confinement(bucket: Bucket, trial: Photo) -> Check:
    if problem := observing.lack_of_confinement(bucket, trial):
        return Check.of("confined", "warning", problem)
    return Check.ok("confined", "The access key was refused reading, overwriting and copying another's photo.")


def caching(bucket: Bucket, trial: Photo) -> Check:
    if observing.caches_signed_answers(bucket, trial.low_object):
        return Check.of("cache", "warning", observing.CACHES)
    return Check.ok("cache", "No proxy handed out a signed answer a second time.")
