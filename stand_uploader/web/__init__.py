"""The stand's pages and metrics.

They are served by a process of their own, at a lower priority, so no request can hold up a photo and Flask costs
the uploader no memory. News flows one way, through a pipe:

    in the service:  reporter -> supervisor  |  in the server:  mirror -> verdicts, metrics -> app, behind the gate
"""

from typing import TYPE_CHECKING

from stand_uploader.threads import spawn

if TYPE_CHECKING:
    from stand_uploader.service import Service


def attach(service: "Service") -> None:
    # Imported here, because the server's process runs this file too and has no use for the service.
    from stand_uploader.web.publisher import Publisher
    from stand_uploader.web.supervisor import supervise

    publisher = Publisher(service)
    service.listeners.append(publisher.on_step)
    service.on_tick.append(publisher.on_tick)
    spawn("pages", supervise, service.settings, service, publisher)
    if not service.settings.guest_base_url:
        spawn("links", publisher.check_links)
