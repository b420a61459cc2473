"""`run`: the service. `run --once`: the same, until the folders are done."""

import importlib
import os
import sys
import time
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from typing import NoReturn

from stand_uploader import logs
from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.cli.status import describe
from stand_uploader.settings import Settings, Source
from stand_uploader.stand.service import Service
from stand_uploader.stand.status import assess
from stand_uploader.stand.storage.state_dir import become_owner
from stand_uploader.stand.tasks import guests, withdrawals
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
    withdrawals.attach(service)
    guests.attach(service)
    tasks = {
        "tasks.systemd": os.environ.get("NOTIFY_SOCKET"),
        "tasks.retention": settings.keep_processed_days,
        "tasks.heartbeat": settings.heartbeat_s,
        "screens": settings.http_listen,
    }
    for name, setting in tasks.items():
        if setting is not None:  # imported only then, to spare a small stand's memory
            importlib.import_module(f"stand_uploader.stand.{name}").attach(service)
    service.start()
    service.run()
    return 0


def run_once(settings: Settings) -> int:
    service = Service(replace(settings, ready_timeout_s=min(settings.ready_timeout_s, ONCE_READY_TIMEOUT_S)), once=True)
    withdrawals.attach(service)
    guests.attach(service)
    if settings.heartbeat_s is not None:
        importlib.import_module("stand_uploader.stand.tasks.instructions").attach(service)
    seen, steps, moved_at = Counter[str](), 0, time.monotonic()

    def show(progress: ProgressBar) -> None:
        done = seen["stored"] + seen["failed"]
        progress.show(done, max(done, seen["moved"] + service.waiting))

    def is_over() -> bool:
        nonlocal steps, moved_at
        if service.snapshot.steps != steps:
            steps, moved_at = service.snapshot.steps, time.monotonic()
        return service.is_idle or time.monotonic() - moved_at > GIVE_UP_S

    service.listeners.append(lambda step: seen.update([step.name]))
    with ProgressBar("Uploading") as progress:
        service.on_tick.append(lambda: show(progress))
        service.start()
        service.run(until=is_over)
    status = replace(assess(settings), running=False)
    print(describe(status))
    return 0 if status.safe_to_pack_up else 1


def leave(exit_status: int) -> NoReturn:
    """Python's own exit would wait for threads that may hang on a dead share or a silent connection."""
    sys.stdout.flush()
    os._exit(exit_status)
