import pytest

from tests.support.booth import Booth, set_up_bucket
from tests.support.office import Office


@pytest.fixture
def office(stand):
    """Its bucket has versions and the guests' page. The stand shares its access key."""
    office = Office(stand.root / "office", stand.server, stand.bucket)
    set_up_bucket(office)
    return office


@pytest.fixture
def bare_office(tmp_path, minio):
    """For tests with no stand."""
    return Office(tmp_path / "office", minio, minio.new_bucket())


@pytest.fixture
def booth(stand, proxy, office):
    return Booth(stand)
