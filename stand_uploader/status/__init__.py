"""Where things stand. It is read from the disk, so it works with or without the service."""

from stand_uploader.status.survey import assess
from stand_uploader.status.verdict import Status

__all__ = ["Status", "assess"]
