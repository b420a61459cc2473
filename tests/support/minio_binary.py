"""The command that starts a real MinIO."""

from tests.support import programs

CACHE, ROOT = programs.CACHE, programs.ROOT


def command():
    return programs.command("minio")


def is_emulated():
    return len(command()) > 1


if __name__ == "__main__":
    print(*command())
