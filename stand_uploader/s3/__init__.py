"""The only code that knows minio and urllib3."""
