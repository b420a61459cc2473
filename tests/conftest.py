import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.minio_server import MinioServer
from tests.support.proxy import Proxy
from tests.support.stand import Stand

SHARED_MINIO = pytest.StashKey()

settings.register_profile("quick", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck])
settings.load_profile("quick")
# A background shell ignores Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Long tests start first, spaced out because a worker is handed its next test along with its current one."""
    long = [item for item in items if item.get_closest_marker("long")]
    rest = [item for item in items if item not in long]
    items[:] = [item for pair in zip(long, rest, strict=False) for item in pair] + rest[len(long) :] + long[len(rest) :]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for thing in marker.args:
            if not (os.geteuid() == 0 if thing == "root" else shutil.which(thing)):
                pytest.skip(f"needs {thing}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing: {report.longrepr}"
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """Parallel workers share one MinIO, since each emulated one takes long to warm up."""
    if SHARED_MINIO not in node.config.stash:
        folder = Path(tempfile.mkdtemp(prefix="stand-minio-"))
        # Its scanner would walk every finished test's bucket once a minute.
        server = node.config.stash[SHARED_MINIO] = MinioServer(folder, env={"_MINIO_SCANNER": "off"})
        server.launch()
        node.config.add_cleanup(lambda: (server.kill(), shutil.rmtree(server.folder)))
    server = node.config.stash[SHARED_MINIO]
    node.workerinput["minio"] = str(server.folder), server.port, server.console_port, server.secret_key


@pytest.fixture(scope="session")
def minio(request, tmp_path_factory):
    if shared := getattr(request.config, "workerinput", {}).get("minio"):
        folder, port, console_port, secret_key = shared
        server = MinioServer(Path(folder), port=port, secret_key=secret_key)
        server.console_port, server.console_url = console_port, f"http://127.0.0.1:{console_port}"
        server.wait_until_ready()
        yield server
        return
    with MinioServer(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def stand(tmp_path, minio):
    """Not started yet, with a bucket of its own."""
    with Stand(tmp_path, minio, minio.new_bucket()) as stand:
        yield stand
        assert "Traceback" not in stand.log()
        assert stand.settings.get("MINIO_SECRET_KEY", minio.secret_key) not in stand.log()


@pytest.fixture
def proxy(stand):
    """Between the stand and its server."""
    with Proxy(stand.server.port) as proxy:
        stand.configure(MINIO_ENDPOINT=proxy.url)
        yield proxy


@pytest.fixture
def other_file_system(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert os.stat(folder).st_dev != tmp_path.stat().st_dev
        yield Path(folder)
