"""File structure and previews: bytes in, bytes out."""
