import pytest
from servers import furnish, serving


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    """One server on SQLite, with one of everything, for tests that can share it."""
    folder = tmp_path_factory.mktemp("furnished")
    with serving(str(folder / "store" / "marksheet.db"), folder) as server:
        with server.connect() as service:
            furnish(service)
        yield server


@pytest.fixture
def admin(furnished):
    with furnished.connect() as service:
        yield service


@pytest.fixture
def http(furnished):
    with furnished.http() as client:
        yield client
