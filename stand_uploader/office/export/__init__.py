"""Hands one event's originals over as a folder. `folder.export` is the use case."""
