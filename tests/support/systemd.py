"""A throwaway machine: a real systemd in a container, on the host's /usr, read-only. It needs root."""

import fcntl
import os
import shutil
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.minio_binary import CACHE, ROOT
from tests.support.stand import sha256
from tests.support.waiting import until

SOURCE = ("stand_uploader", "scripts", "server", "systemd", "pyproject.toml", "constraints.txt", "README.md")
PATH = "/usr/local/bin:/usr/sbin:/usr/bin"
# nspawn wants to be started by systemd. Namespaces and a cgroup tree of its own do as well.
ENTER = 'mount -t tmpfs tmpfs /run && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'


def cached(name, fill):
    """A folder that is filled once for this Python and these tested versions."""
    python = subprocess.check_output(["/usr/bin/python3", "--version"])
    versions = (ROOT / "constraints.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    folder = CACHE / f"{name}-{sha256(python + versions)[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            subprocess.run([*fill, folder], check=True)
            (folder / "complete").touch()
    return folder


def wheels():
    return cached("wheels", [ROOT / "scripts/install", "--save-wheels"])


def pip():
    """As the installer would make it in /opt/stand-uploader/tools, which takes seconds."""
    return cached("pip", ["/usr/bin/python3", "-m", "venv"])


class Machine:
    """It shares the host's loopback, and starts nothing but the journal. The project is in /src.

    It cannot change the host's kernel: /proc/sys is read-only, and it may not load modules.
    With `own_network` it has a loopback of its own and nothing else. `binds` maps the host's folders to its own.
    """

    def __init__(self, root, *, own_network=False, binds=None):
        self._root, self._process, self._pid = root, None, None
        self._options = ["--private-network"] * own_network + [f"--bind={a}:{b}" for a, b in (binds or {}).items()]
        tree = next(each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2")
        self._group = Path(tree, f"stand-test-{uuid.uuid4().hex}")

    def __enter__(self):
        self._furnish()
        self._group.mkdir()
        join = ["sh", "-c", f'echo $$ >{self._group}/cgroup.procs && exec "$@"', "sh"]
        unshare = ["unshare", "--mount", "--cgroup", "--pid", "--fork", "--mount-proc", "--kill-child"]
        nspawn = ["systemd-nspawn", "--quiet", f"--directory={self._root}", "--register=no", "--keep-unit"]
        nspawn += ["--link-journal=no", "--resolv-conf=off", "--timezone=off", "--console=pipe", "--bind-ro=/usr"]
        nspawn += ["--tmpfs=/opt"]  # the installer's `sync` would wait for every writer on the host's disk
        nspawn += ["--tmpfs=/usr/local", "--tmpfs=/usr/lib/systemd/system/sysinit.target.wants"]
        nspawn += [f"--bind-ro={wheels()}:/wheels", f"--bind-ro={pip()}:/pip"]
        nspawn += [*self._options, "--boot", "--", "--unit=systemd-journald.service"]
        argv = [*join, *unshare, "sh", "-c", ENTER, "sh", *nspawn]
        # cgroup v2, as on a stand. With v1 a container's systemd never hears that a unit's last process has gone.
        env = os.environ | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
        self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, env=env)
        try:
            self._pid = until(self._init)
            until(lambda: self.run("systemctl is-active systemd-journald", check=False).returncode == 0)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        until(lambda: _remove_group(self._group))
        shutil.rmtree(self._root)

    def __truediv__(self, path):
        """A path as the machine sees it. Links to absolute paths do not lead where they should."""
        return Path(f"/proc/{self._pid}/root/{path}")

    def argv(self, script, user="root"):
        enter = ["nsenter", f"--target={self._pid}", "--mount", "--pid", "--uts", "--ipc", "--net", "--root", "--wd"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return [*enter, "env", "-i", f"PATH={PATH}", "LANG=C.UTF-8", *become, "bash", "-ec", script]

    def in_network(self, program):
        """A shell's words for running one of the host's programs in the machine's network."""
        return f"nsenter --target={self._pid} --net {program}"

    def run(self, script, *, user="root", data=b"", check=True, timeout=170):
        result = subprocess.run(self.argv(script, user), input=data, capture_output=True, timeout=timeout)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert not (check and result.returncode), f"{script}\n{result.stdout}{result.stderr}"
        return result

    def show(self, name):
        return self.run(f"systemctl show --property={name} --value stand-uploader").stdout.strip()

    def journal(self):
        return self.run("journalctl --unit=stand-uploader --output=cat --no-pager").stdout

    def until(self, condition):
        return until(condition, what=lambda: self.journal()[-4000:])

    def _init(self):
        assert self._process.poll() is None, "systemd-nspawn gave up"
        with suppress(psutil.Error):
            family = psutil.Process(self._process.pid).children(recursive=True)
            return next((each.pid for each in family if each.name() == "systemd"), None)

    def _furnish(self):
        root = self._root
        for folder in ("etc/systemd/system", "home", "media", "mnt", "opt", "root", "src", "srv", "usr", "var/tmp"):
            (root / folder).mkdir(parents=True)
        (root / "var/tmp").chmod(0o1777)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        shutil.copy("/usr/lib/os-release", root / "etc")
        shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
        (root / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")
        subprocess.run(["cp", "--recursive", *SOURCE, root / "src"], cwd=ROOT, check=True)


def _remove_group(group):
    with suppress(OSError):  # until its last process is gone
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    return not group.exists()
