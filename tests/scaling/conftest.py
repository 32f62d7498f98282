from contextlib import closing

import pytest
from scaling.fleet import Fleet


@pytest.fixture
def fleet(tmp_path_factory):
    with closing(Fleet(tmp_path_factory.mktemp("fleet"))) as started:
        yield started
