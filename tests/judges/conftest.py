import os

import pytest
from judges.provider import PRICES, providing

from marksheet.model.judges import Connection

# What needs a real model is left out of a run, not skipped, unless one is named.
collect_ignore = [] if os.environ.get("MARKSHEET_TEST_LLAMA_URL") else ["test_llama.py"]


@pytest.fixture
def protocol():
    return "openai"


@pytest.fixture
def provider(protocol):
    with providing(protocol) as running:
        yield running


@pytest.fixture
def judged(local, provider):
    """A service whose connection `mock` leads to the provider."""
    local.judges.set_connection(Connection("mock", provider.protocol, provider.url, **PRICES))
    return local
