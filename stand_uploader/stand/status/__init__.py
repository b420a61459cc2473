"""Where things stand. It is read from the disk, so it works with or without the service."""

from stand_uploader.stand.status.survey import assess
from stand_uploader.stand.status.verdict import LINK, Status

__all__ = ["LINK", "Status", "assess"]
