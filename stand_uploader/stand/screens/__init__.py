"""The stand's screens and metrics.

A process of their own serves them, at a lower priority, so no request can hold up a photo and Flask costs the
uploader no memory. The service's state goes down a pipe, and the buttons' messages come back up it:

    in the service: feed, supervisor  <->  in the pages' process: subscriber, site, and the routes behind the gate
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stand_uploader.stand.service import Service


def attach(service: "Service") -> None:
    # Imported here, because the pages' process runs this file too and has no use for the service.
    from stand_uploader.stand.screens.feed import StateFeed
    from stand_uploader.stand.screens.supervisor import supervise
    from stand_uploader.threads import spawn

    feed = StateFeed(service)
    service.listeners.append(feed.on_step)
    service.on_tick.append(feed.on_tick)
    spawn("pages", supervise, service, feed)
