import pytest

from tests.support.office import Office
from tests.support.proxy import Proxy
from tests.support.web_office import WebOffice


@pytest.fixture
def office(tmp_path, minio):
    office = Office(tmp_path, minio, minio.new_bucket())
    office.book("smith", "s1", -4, 2, "--title", "Mia & Tom", "--zone", "Asia/Kolkata")
    return office


@pytest.fixture
def line(office):
    """A proxy between the running office and its bucket."""
    with Proxy(office.server.port) as proxy:
        yield proxy


@pytest.fixture
def web(office, request):
    env = {"MINIO_ENDPOINT": request.getfixturevalue("line").url} if "line" in request.fixturenames else {}
    with WebOffice(office, env=env) as web:
        yield web
