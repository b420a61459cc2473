"""The headline measures, side by side."""

import io
import statistics

from scripts.lib.bench import measures
from scripts.lib.bench.contenders import Poller, Rival
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.settings import PreviewSettings
from tests.support import minio_binary, photos
from tests.support.likeness import reference, ssim
from tests.support.minio_server import MinioServer


def heading(contenders):
    first, *others = contenders
    print(f"\n{'':<54}{first.label:>14}" + "".join(f"{each.label:>19}" for each in others))


def row(measure, values, unit, higher_is_better=False):
    """A ratio above 1 means that ours, the first, is better."""
    ours, *rivals = values
    ratios = [ours / rival if higher_is_better else rival / ours for rival in rivals]
    beside = "".join(f"{rival:10.1f} ({ratio:5.2f}x)" for rival, ratio in zip(rivals, ratios, strict=True))
    print(f"{measure + ', ' + unit:<54}{ours:14.1f}{beside}", flush=True)


def latency(pictures, _scratch, ours):
    heading(contenders := [*ours, Rival, Poller])
    runs = [measures.latencies_ms(each, pictures, 27 if each is Poller else 108) for each in contenders]
    row("close to both objects stored, median", map(statistics.median, runs), "ms")
    row("the same, 99th percentile", (times[round(0.99 * (len(times) - 1))] for times in runs), "ms")
    floors = list(map(measures.floor_ms, pictures))
    print(f"the floor, entropy decode alone: median {statistics.median(floors):.1f} ms, most {max(floors):.1f} ms")


def busy(pictures, _scratch, ours):
    heading(contenders := [*ours, Rival])
    times = (measures.preview_behind_backlog_ms(each, pictures) for each in contenders)
    row("new preview behind 20 originals at 10 Mbit/s", times, "ms")


def backlog(pictures, _scratch, ours, server=None):
    heading(contenders := [*ours, Rival, Poller])
    rates, cpu = measures.backlogs(contenders, pictures, 100, server)
    row(f"backlog of 100{' to MinIO' if server else ''}, median of 3", rates, "photos a second", higher_is_better=True)
    row("CPU in that run", cpu, "ms a photo")


def minio(pictures, scratch, ours):
    if minio_binary.is_emulated():
        print("no run against MinIO: it is emulated on this machine")
        return
    with MinioServer(scratch / "minio") as server:
        backlog(pictures, scratch, ours, server)


def memory(pictures, _scratch, ours):
    heading(ours)
    idle, peak = zip(*(measures.memory_mb(each, pictures, 300) for each in ours), strict=True)
    row("memory, idle", idle, "MB")
    row("memory at the peak of a 300-photo burst", peak, "MB")
    baseline = [data for data in pictures if not photos.decode(data).info.get("progressive")]
    if 0 < len(baseline) < len(pictures):
        row("the same without progressive files", (measures.memory_mb(each, baseline, 300)[1] for each in ours), "MB")


def likeness(pictures, _scratch, _ours):
    previews = [
        photos.decode(PreviewRenderer(PreviewSettings()).preview(io.BytesIO(data), len(data))) for data in pictures
    ]
    scores = [ssim(preview, reference(data, preview.size)) for preview, data in zip(previews, pictures, strict=True)]
    print(f"SSIM against a full decode with Lanczos: mean {statistics.mean(scores):.3f}, least {min(scores):.3f}")


PARTS = [latency, busy, backlog, minio, memory, likeness]
