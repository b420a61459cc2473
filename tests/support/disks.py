"""Real file systems to fill, cut off and unmount. All need root."""

import fcntl
import os
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import until

SHUTDOWN, WITHOUT_FLUSH = 0x8004587D, 2


def cut_power(mount_point):
    """From now on nothing reaches the disk, and what was not flushed is gone. `kill -9` alone keeps it."""
    descriptor = os.open(mount_point, os.O_RDONLY)
    try:
        fcntl.ioctl(descriptor, SHUTDOWN, struct.pack("I", WITHOUT_FLUSH))
    finally:
        os.close(descriptor)


def unmount(path):
    until(lambda: subprocess.run(["umount", path], capture_output=True).returncode == 0)


class Disk:
    """An ext4 image, loop-mounted."""

    def __init__(self, path, megabytes=64):
        self.path, self._image = path, Path(f"{path}.img")
        path.mkdir(exist_ok=True)
        with self._image.open("wb") as image:
            image.truncate(megabytes * 2**20)
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-b4096", "-i8192", self._image], check=True)

    def __enter__(self):
        self.mount()
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], capture_output=True)
        self._image.unlink()

    def mount(self):
        subprocess.run(["mount", "-o", "loop", self._image, self.path], check=True)

    def power_on(self):
        unmount(self.path)
        # A container that started meanwhile keeps the dead file system alive, and a mount would find it again.
        if subprocess.check_output(["losetup", "--associated", self._image]):
            subprocess.run(["cp", "--sparse=always", self._image, f"{self._image}.new"], check=True)
            os.replace(f"{self._image}.new", self._image)
        self.mount()


@contextmanager
def tmpfs(path, megabytes=16):
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], capture_output=True)


@contextmanager
def overlay_in_memory(path, *, hidden=False):
    """As on a read-only root. Some boot scripts leave the layers `hidden`."""
    path.mkdir(exist_ok=True)
    with tmpfs(Path(f"{path}-layers")) as layers:
        for name in ("lower", "upper", "work"):
            (layers / name).mkdir()
        options = f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work"
        subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", path], check=True)
        if hidden:
            unmount(layers)
        try:
            yield path
        finally:
            subprocess.run(["umount", "--lazy", path], capture_output=True)


@contextmanager
def exfat(path, megabytes=16):
    """A camera's card, mounted through FUSE as on a kernel with no driver for it."""
    image = Path(f"{path}.img")
    image.write_bytes(b"")
    os.truncate(image, megabytes * 2**20)
    subprocess.run(["mkfs.exfat", image], check=True, capture_output=True)
    subprocess.run(["mount", "-t", "exfat-fuse", "-o", "loop", image, path], check=True, capture_output=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], capture_output=True)


@contextmanager
def share(behind, path):
    """`behind`, seen at `path` through FUSE. Yields the file system's process."""
    behind.mkdir(exist_ok=True)
    path.mkdir(exist_ok=True)
    process = subprocess.Popen(["bindfs", "-f", behind, path])
    try:
        until(lambda: os.path.ismount(path))
        yield process
    finally:
        process.kill()
        process.wait()
        subprocess.run(["umount", "--lazy", path], capture_output=True)


def fill(folder):
    """Leaves no byte free, and returns the file that does it."""
    filler = folder / ".filler"
    with filler.open("ab", buffering=0) as file:
        for size in (2**20, 4096):
            try:
                while True:
                    file.write(bytes(size))
            except OSError:
                continue
    return filler


def write_flushed(path, data):
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
