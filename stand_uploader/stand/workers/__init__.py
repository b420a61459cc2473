"""Threads that carry out the engine's effects. Each does one thing, and answers with a message."""

from collections.abc import Callable

from stand_uploader.stand.core.messages import Message

Send = Callable[[Message], None]
