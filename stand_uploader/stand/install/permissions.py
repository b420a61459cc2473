"""Lets the service's user into the folders that the settings name, with ACLs: no photo changes its owner."""

import grp
import json
import os
import pwd
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from stand_uploader.settings import Folder, Settings, WrongSettings
from stand_uploader.settings.model import INSTALLED_STATE_DIR
from stand_uploader.stand.doctor.folders import nearest
from stand_uploader.stand.doctor.sandbox import lies_in, places
from stand_uploader.stand.install import GROUP, INBOX, say
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import printable

SYSTEM = ("/boot", "/dev", "/etc", "/proc", "/sys", "/usr", "/opt/stand-uploader")
REMOVABLE = ("/media", "/mnt", "/run/media")
FIRST_PERSON = 1000  # lower user ids are the system's


def refuse_dangerous(settings: Settings) -> None:
    """Refuses folders that would open too much. An ACL on a whole home would also make sshd refuse logins."""
    homes = [Path(each.pw_dir) for each in pwd.getpwall() if each.pw_uid == 0 or each.pw_uid >= FIRST_PERSON]
    too_wide = [*homes, Path("/home"), Path("/var/lib"), Path("/tmp"), Path("/run")]
    faults = []
    for setting, path, _ in places(settings):
        if not str(path).isprintable():
            faults.append(f"{setting}: may not hold control characters")
        elif setting.endswith("DIR") and (lies_in(path, *SYSTEM) or any(lies_in(each, path) for each in too_wide)):
            faults.append(f"{setting}: must be a folder of its own, not a whole home or one of the system's")
        elif setting.endswith("DIR") and os.path.isfile(path):
            faults.append(f"{setting}: must be a folder, not a file")
    state = settings.state_dir
    is_ours = state == INSTALLED_STATE_DIR or StateDir(state).copies.is_dir()
    if not is_ours and state.is_dir() and set(os.listdir(state)) - {"lost+found"}:
        faults.append("STATE_DIR: must be empty or stand-uploader's own, since the service's user gets all of it")
    if _awaits_disk(state):
        faults.append("STATE_DIR: its disk is not mounted")
    if faults:
        raise WrongSettings(faults)


def grant(settings: Settings, user: str, camera_user: str) -> None:
    settings.state_dir.mkdir(0o750, parents=True, exist_ok=True)
    _allow_passage(settings.state_dir, user)
    for folder in settings.folders:
        destinations = [] if folder.keep else [folder.processed, folder.failed]
        for top in (folder.dir, *(each for each in destinations if not lies_in(each, folder.dir))):
            if _awaits_disk(top):
                say(f"{top} is on a disk that is not mounted. Once it is, `doctor` says whether to install again.")
                continue
            if not top.exists():
                _make(top, camera_user)
            _allow_passage(top, user)
            # The owner is named too, or what the service makes in there would be closed to them.
            people = {str(top.stat().st_uid)} | ({camera_user} if top == INBOX else set())
            _open_folders(top, user, people, partial(_is_written, folder))
            unreadable = _as(
                user, "find", top, "-name", ".*", "-prune", "-o", "-type", "f", "!", "-readable", "-print0"
            )
            # No other file is touched: in a kept folder, a file whose ACL changes is read and hashed again.
            _set_acl(f"u:{user}:r", [each for each in unreadable.stdout.split(b"\0") if each])


def own_state(settings: Settings, user: str) -> None:
    subprocess.run(["chown", "--recursive", "--no-dereference", f"{user}:{GROUP}", settings.state_dir], check=True)


def _is_written(folder: Folder, path: Path) -> bool:
    if folder.keep:
        return False
    return folder.recursive or path == folder.dir or lies_in(path, folder.processed, folder.failed)


def _awaits_disk(path: Path) -> bool:
    """Whether the path lies on a disk that is not mounted. A folder made there now would be on the wrong disk."""
    listed = subprocess.run(["findmnt", "--fstab", "--json", "--output=TARGET"], capture_output=True).stdout
    targets = [each["target"] for each in json.loads(listed or "{}").get("filesystems", [])]
    if any(lies_in(path, target) and not os.path.ismount(target) for target in targets):
        return True
    below = [each for each in (path, *path.parents) if lies_in(each.parent, *REMOVABLE) or str(each) == "/mnt"]
    return bool(below) and not path.exists() and not any(map(os.path.ismount, below))


def _make(path: Path, camera_user: str) -> None:
    """Makes the folder and its parents. In a home they belong to its owner; elsewhere the last one to the camera."""
    above = nearest(path)
    owner = pwd.getpwnam(camera_user)
    ids = (above.stat().st_uid, above.stat().st_gid) if above.stat().st_uid else None
    for each in reversed([each for each in (path, *path.parents) if not lies_in(above, each)]):
        each.mkdir(0o750 if each == path else 0o755)
        if ids or each == path:
            with suppress(PermissionError):  # FAT has no owners
                os.chown(each, *ids or (owner.pw_uid, owner.pw_gid))


def _allow_passage(path: Path, user: str) -> None:
    for above in reversed(path.parents):
        if _as(user, "test", "-x", above).returncode:
            _set_acl(f"u:{user}:x", [above])


def _open_folders(top: Path, user: str, people: set[str], is_written: Callable[[Path], bool]) -> None:
    """Sets the ACLs of a tree, with default entries, so that the camera's next files and subfolders are covered."""
    folders = []
    for parent, subfolders, _ in os.walk(top):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "lost+found"]
        folders.append(Path(parent))
    entries = "u:{0}:{1},d:u:{0}:{1}".format
    _set_acl(entries(user, "rx"), [each for each in folders if not is_written(each)])
    _set_acl(",".join(entries(name, "rwx") for name in (user, *people)), [each for each in folders if is_written(each)])


def _set_acl(entries: str, paths: Iterable[Path | bytes]) -> None:
    """A disk with no ACLs may be open enough as it is, so a refusal is only a warning."""
    names = b"".join(os.fsencode(path) + b"\0" for path in paths)
    argv = ["xargs", "--null", "--no-run-if-empty", "setfacl", "--physical", "--modify", entries, "--"]
    if (result := subprocess.run(argv, input=names, capture_output=True)).returncode:
        say(f"Warning: {printable(os.fsdecode(result.stderr.splitlines()[0]))}. `doctor` says whether that matters.")


def _as(user: str, *argv: str | Path) -> subprocess.CompletedProcess[bytes]:
    group = grp.getgrnam(GROUP).gr_gid
    return subprocess.run(argv, user=user, group=group, extra_groups=os.getgrouplist(user, group), capture_output=True)
