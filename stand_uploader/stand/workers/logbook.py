"""The log's lines for a photo's steps."""

from stand_uploader.logs import log
from stand_uploader.stand.core.effects import Step


def log_step(step: Step, *, draining: bool) -> None:
    state, file = step.state, step.file
    if not state:
        if step.name == "rejected":
            is_kept = file and file.source.folder.keep
            log.warning(
                "failed, left in place" if is_kept else "moved to failed", path=step.path, reason=str(step.error)
            )
        return
    photo = state.photo
    match step.name:
        case "picked up":
            repeat = {"repeat": True} if file and file.repeat else {}
            log.info(
                "photo kept for the next start" if draining else "photo detected",
                path=step.path,
                key=photo.key,
                **repeat,
            )
        case "preview stored":
            log.info("upload completed", object=photo.low_object, bytes=len(state.preview or b""))
        case "original stored":
            log.info("upload completed", object=photo.full_object, bytes=photo.size)
        case "stored":
            log.info("photo stored", key=photo.key, **{f"{stage}_ms": ms for stage, ms in state.stage_ms.items()})
        case "retry":
            log.debug("retry", key=photo.key, part=step.job, failures=state.failures, reason=str(step.error))
        case "withdrawn" | "erased":
            log.info(f"photo {step.name}", key=photo.key)
        case "reassigned":
            log.info("photo reassigned", key=photo.key, bucket=photo.bucket, event_name=photo.event)
        case "moved" if file and not file.is_erased:
            if not file.failure and file.place:
                log.info("moved to processed", path=step.path, key=photo.key, to=file.place)
            elif file.failure and not file.source.failed_at:
                event = "moved to failed" if file.place and not file.source.folder.keep else "failed, left in place"
                log.warning(event, path=step.path, key=photo.key, reason=str(file.failure))
