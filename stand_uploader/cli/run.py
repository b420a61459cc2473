"""`run`: the service. `run --once`: the same, until the folders are done."""

import importlib
import os
import sys
import time
from argparse import Namespace
from dataclasses import replace
from typing import NoReturn

from stand_uploader import logs
from stand_uploader.activity import Step
from stand_uploader.cli.progress import Progress
from stand_uploader.cli.status import describe
from stand_uploader.core.model import SourceFile
from stand_uploader.service import Service
from stand_uploader.settings import Settings, Source
from stand_uploader.status import assess
from stand_uploader.storage.owner import become_owner
from stand_uploader.threads import share_one_heap

GIVE_UP_S = 60
ONCE_READY_TIMEOUT_S = 45  # so that an unfinished file is judged before we give up


def main(arguments: Namespace, source: Source) -> NoReturn:
    share_one_heap()  # before the first thread
    settings = source.stand()
    # The bar stands in for the usual lines, which would tear it.
    has_bar = arguments.once and sys.stderr.isatty() and settings.log_level == "info"
    logs.configure("warning" if has_bar else settings.log_level, settings.log_format)
    for warning in source.warnings:
        logs.log.warning("unknown setting", reason=warning)
    become_owner(settings.state_dir)
    leave(run_once(settings) if arguments.once else serve(settings))


def serve(settings: Settings) -> int:
    service = Service(settings)
    tasks = {
        "tasks.systemd": os.environ.get("NOTIFY_SOCKET"),
        "tasks.retention": settings.keep_processed_days,
        "tasks.heartbeat": settings.heartbeat_s,
        "web": settings.http_listen,
    }
    for name, setting in tasks.items():
        if setting is not None:  # imported only then, to spare a small stand's memory
            importlib.import_module(f"stand_uploader.{name}").attach(service)
    service.start()
    service.run()
    return 0


def run_once(settings: Settings) -> int:
    service = Service(replace(settings, ready_timeout_s=min(settings.ready_timeout_s, ONCE_READY_TIMEOUT_S)), once=True)
    activity, done = service.activity, 0
    furthest, moved_at = (0, 0, 0), time.monotonic()

    def count_done(step: Step, _shot: SourceFile, _preview: bytes | None) -> None:
        nonlocal done
        done += step in ("stored", "failed")

    def is_over() -> bool:
        nonlocal furthest, moved_at
        if (now := (activity.steps, activity.sent_bytes, activity.rejected)) != furthest:
            furthest, moved_at = now, time.monotonic()
        return service.is_idle or time.monotonic() - moved_at > GIVE_UP_S

    activity.listeners.append(count_done)
    with Progress("Uploading") as progress:
        service.on_tick.append(lambda: progress.show(done, done + service.undelivered))
        service.start()
        service.run(until=is_over)
    status = replace(assess(settings), running=False)
    print(describe(status))
    return 0 if status.safe_to_pack_up else 1


def leave(exit_status: int) -> NoReturn:
    """Python's own exit would wait for threads that may hang on a dead share or a silent link."""
    sys.stdout.flush()
    os._exit(exit_status)
