"""One event a line on standard error: readable on a terminal, JSON elsewhere."""

import logging
import os
import sys
import warnings
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from stand_uploader.text import printable

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class _Lines:
    """A full disk or a closed pipe under the log must not stop a photo halfway."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))

    debug = info = warning = error = write


def configure(level: str, style: str) -> None:
    on_terminal = sys.stderr.isatty()
    renderer: Processor = structlog.processors.JSONRenderer()
    if style == "console" or (style == "auto" and on_terminal):
        renderer = structlog.dev.ConsoleRenderer(colors=on_terminal, sort_keys=False)
    structlog.configure(
        processors=[
            _spell_out,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            # Plain tracebacks only: the structured kinds print local variables, secrets included.
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Lines,
        cache_logger_on_first_use=True,
    )
    # Libraries grumble about odd EXIF and odd proxies; what matters comes back as an error.
    logging.getLogger().addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module=r"PIL\.")


def _spell_out(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    for name, value in event.items():
        if isinstance(value, str) and not value.isprintable():
            event[name] = printable(value)
    return event
