"""What kind of file system a path lies on."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Other machines can write to these unseen by this kernel. It then sends no events, and knows of no open writer.
SHARED = ("nfs", "cifs", "smb", "fuse", "9p", "virtiofs", "vboxsf", "prl_fs", "fakeowner", "ceph", "afs", "drvfs")
IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs", "rootfs")


class Mount(NamedTuple):
    source: str
    point: str
    kind: str
    options: str

    @property
    def is_shared(self) -> bool:
        # FUSE also drives exFAT and NTFS on local disks and in image files. There, this kernel sees every writer.
        is_local = self.kind == "fuseblk" or (self.source.startswith("/") and os.path.isfile(self.source))
        return self.kind.startswith(SHARED) and not is_local

    @property
    def is_in_memory(self) -> bool:
        """Whether what is written here is gone when the power is."""
        if self.kind != "overlay":
            return self.kind in IN_MEMORY or self.source.startswith(("/dev/zram", "/dev/ram"))
        upper = re.search(r"upperdir=([^,]+)", self.options)
        if upper and os.path.isdir(upper[1]) and (below := mount_of(Path(upper[1]))) != self:
            return below.is_in_memory
        # A boot script has hidden the writable layer. The overlay still reports that layer's size,
        # and one that is no larger than the memory is taken to be in it.
        with suppress(OSError):
            size = os.statvfs(self.point)
            return size.f_blocks * size.f_frsize <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return False


def mounted() -> list[Mount]:
    """All mounts, oldest first. It asks the kernel alone, so a dead share cannot make it hang."""

    def unescaped(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))

    return [
        Mount(*map(unescaped, line.split(b" ")[:4])) for line in Path("/proc/self/mounts").read_bytes().splitlines()
    ]


def mount_of(path: Path) -> Mount:
    above = (mount for mount in reversed(mounted()) if f"{path}/".startswith(f"{mount.point.rstrip('/')}/"))
    return max(above, key=lambda mount: len(mount.point), default=Mount("", "/", "", ""))
