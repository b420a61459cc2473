"""Whether the stand is safe to pack up, and why not. It is read from the disk, so it needs no running service."""

from stand_uploader.stand.status.survey import assess
from stand_uploader.stand.status.verdict import LINK, Status

__all__ = ["LINK", "Status", "assess"]
