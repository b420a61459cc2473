"""Uploads a photo stand's pictures to MinIO, at once and without losing one."""

__version__ = "0.3.0"
