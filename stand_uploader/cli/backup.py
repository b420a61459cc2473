"""`backup`: brings the copy of the bucket, on a disk or in a second bucket, up to date."""

from argparse import Namespace

from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.backup.copying import back_up
from stand_uploader.settings import Source
from stand_uploader.text import count


def main(arguments: Namespace, source: Source) -> int:
    done = back_up(BackOffice(source.office(), "the backup"), arguments.place)
    print(f"The backup is up to date, with {count(done.objects, 'object')}.")
    return 0
