"""`restore`: gives the bucket what it lacks, from a backup."""

from argparse import Namespace

from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.backup.copying import restore
from stand_uploader.settings import Source
from stand_uploader.text import count


def main(arguments: Namespace, source: Source) -> int:
    restored = restore(BackOffice(source.office(), "a restore"), arguments.place)
    print(f"Restored {count(restored, 'object')}. On a new server, each stand needs a new access key.")
    return 0
