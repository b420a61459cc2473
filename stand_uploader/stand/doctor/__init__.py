"""What `doctor` checks. Each module gives Checks, and changes nothing on the stand or in the bucket."""

from typing import Literal, NamedTuple, Self

from stand_uploader.errors import Cause, Problem

REINSTALL = "Run `sudo scripts/install` again"


class SetupCause(Cause):
    """How the stand is set up."""

    SANDBOX = "sandbox"
    NOT_ENABLED = "not-enabled"
    NO_LEASES = "no-leases"
    ENV_FILE = "env-file"
    OTHER_ENV_FILE = "other-env-file"
    PLAIN_HTTP = "plain-http"


class Check(NamedTuple):
    """A failure keeps photos from being stored or kept safe; with a warning they still are."""

    name: str
    result: Literal["ok", "warning", "failed"]
    text: str
    cause: Cause | None = None
    fix: str | None = None

    @classmethod
    def ok(cls, name: str, text: str) -> Self:
        return cls(name, "ok", text)

    @classmethod
    def of(cls, name: str, result: Literal["warning", "failed"], problem: Problem) -> Self:
        return cls(name, result, problem.text, problem.cause, problem.fix)

    @classmethod
    def warning(cls, name: str, cause: Cause, text: str, fix: str) -> Self:
        return cls(name, "warning", text, cause, fix)

    @classmethod
    def failed(cls, name: str, cause: Cause, text: str, fix: str) -> Self:
        return cls(name, "failed", text, cause, fix)
