"""`/metrics`, for Prometheus. Counters start at zero with the service."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from stand_uploader.stand.screens.state import STAGE_BOUNDS_S, Histogram, ServiceState
from stand_uploader.stand.status import Status

PREFIX = "stand_uploader_"
CONNECTION_STATES = ("up", "down", "refused", "unknown")
STAGES = ("ready", "take", "resize", "upload_preview", "upload_original", "total")


@dataclass
class Metrics:
    status: Status
    state: ServiceState

    def collect(self) -> Iterator[Metric]:
        status, state = self.status, self.state
        gauges = {
            "running": ("Whether the service answers.", status.running),
            "safe_to_pack_up": ("Whether it is safe to pack up.", status.safe_to_pack_up),
            "waiting_photos": ("Photos that are not stored and moved yet.", status.waiting),
            "waiting_bytes": ("The size of the waiting photos.", status.waiting_bytes),
            "oldest_waiting_seconds": ("How long the oldest photo has waited.", status.oldest_waiting_s or 0),
            "failed_photos": ("Files in failed/ that have not been dismissed.", len(status.failures)),
            "disk_free_bytes": ("Free space on the fullest disk in use.", status.disk_free_bytes),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(PREFIX + name, meaning, value)

        link = GaugeMetricFamily(PREFIX + "link", "1 for the state of the connection to the bucket.", labels=["state"])
        for each in CONNECTION_STATES:
            link.add_metric([each], each == status.link)
        yield link

        photos = CounterMetricFamily(PREFIX + "photos", "Files by how their delivery ended.", labels=["outcome"])
        for outcome, number in state.outcomes.items():
            photos.add_metric([outcome], number)
        yield photos
        yield CounterMetricFamily(PREFIX + "sent_bytes", "Bytes of photos sent, each counted once.", state.sent_bytes)
        yield CounterMetricFamily(PREFIX + "retries", "Uploads that had to be tried again.", state.retries)

        stages = HistogramMetricFamily(PREFIX + "stage_seconds", "Each stage of a stored photo.", labels=["stage"])
        for name, stage in (dict.fromkeys(STAGES, Histogram()) | state.stages).items():
            bounds = map(floatToGoString, STAGE_BOUNDS_S)
            stages.add_metric([name], list(zip(bounds, stage.counts, strict=True)), stage.total_s)
        yield stages
