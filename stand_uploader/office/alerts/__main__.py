"""The process that sends alerts. It reads a line of addresses, then a line for each message, all as JSON.

It answers each line with the positions of the addresses that failed.
"""

import json
import logging
import sys
from contextlib import suppress

from apprise import Apprise, AppriseAsset, NotifyFormat

ASSET = AppriseAsset(app_id="stand-uploader", app_desc="The photo stands' office", app_url="", async_mode=False)


def main() -> None:
    logging.disable()  # Apprise would log the addresses, which hold passwords
    services = [Apprise(Apprise.instantiate(each, ASSET), ASSET) for each in json.loads(sys.stdin.readline())]
    answer([len(each) > 0 for each in services])
    for line in sys.stdin:
        answer([send(service, *json.loads(line)) for service in services])


def send(service: Apprise, title: str, body: str) -> bool:
    with suppress(Exception):
        return bool(service.notify(title=title, body=body, body_format=NotifyFormat.TEXT))
    return False


def answer(outcomes: list[bool]) -> None:
    print(json.dumps([position for position, is_fine in enumerate(outcomes) if not is_fine]), flush=True)


main()
