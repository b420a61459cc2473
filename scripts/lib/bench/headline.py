"""The headline measures, side by side."""

import io
import statistics

from scripts.lib.bench import measures
from scripts.lib.bench.contenders import Ours, Poller, Rival
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.settings import PreviewSettings
from tests.support import minio_binary, photos
from tests.support.likeness import reference, ssim
from tests.support.minio_server import MinioServer

CONTENDERS = (Ours, Rival, Poller)


def row(measure, values, unit, higher_is_better=False):
    ours, *rivals = values
    ratios = [ours / rival if higher_is_better else rival / ours for rival in rivals]
    beside = "".join(f"{rival:10.0f} ({ratio:4.1f}x)" for rival, ratio in zip(rivals, ratios, strict=True))
    print(f"{measure + ', ' + unit:<54}{ours:8.1f}{beside}", flush=True)


def latency(pictures, _scratch):
    print(f"{'':<54}{'ours':>8}{'rival':>10}{'poller':>18}")
    runs = [measures.latencies_ms(each, pictures, 27 if each is Poller else 108) for each in CONTENDERS]
    row("close to both objects stored, median", map(statistics.median, runs), "ms")
    row("the same, 99th percentile", (times[round(0.99 * (len(times) - 1))] for times in runs), "ms")
    floors = list(map(measures.floor_ms, pictures))
    print(f"the floor, entropy decode alone: median {statistics.median(floors):.1f} ms, most {max(floors):.1f} ms")


def line(pictures, _scratch):
    times = (measures.preview_behind_backlog_ms(each, pictures) for each in (Ours, Rival))
    row("new preview behind 20 originals at 10 Mbit/s", times, "ms")


def backlog(pictures, _scratch, server=None):
    rounds = [[measures.backlog(each, pictures, 100, server) for each in CONTENDERS] for _ in range(3)]
    rates, cpu = (
        [statistics.median(run[part] for run in runs) for runs in zip(*rounds, strict=True)] for part in (0, 1)
    )
    row(f"backlog of 100{' to MinIO' if server else ''}, median of 3", rates, "photos a second", higher_is_better=True)
    row("CPU in that run", cpu, "ms a photo")


def minio(pictures, scratch):
    if minio_binary.is_emulated():
        print("no run against MinIO: it is emulated on this machine")
        return
    with MinioServer(scratch / "minio") as server:
        backlog(pictures, scratch, server)


def memory(pictures, _scratch):
    idle, peak = measures.memory_mb(pictures, 300)
    print(f"memory: {idle:.0f} MB idle, {peak:.0f} MB at the peak of a 300-photo burst")
    baseline = [data for data in pictures if not photos.decode(data).info.get("progressive")]
    if 0 < len(baseline) < len(pictures):
        print(f"the same peak without progressive files: {measures.memory_mb(baseline, 300)[1]:.0f} MB")


def likeness(pictures, _scratch):
    previews = [
        photos.decode(PreviewRenderer(PreviewSettings()).preview(io.BytesIO(data), len(data))) for data in pictures
    ]
    scores = [ssim(preview, reference(data, preview.size)) for preview, data in zip(previews, pictures, strict=True)]
    print(f"SSIM against a full decode with Lanczos: mean {statistics.mean(scores):.3f}, least {min(scores):.3f}")


PARTS = [latency, line, backlog, minio, memory, likeness]
