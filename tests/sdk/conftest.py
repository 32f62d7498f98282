import pandas as pd
import pytest
from servers import serving

import marksheet
from marksheet import Benchmark, Criteria, Dataset, Run


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with serving(str(folder / "store" / "marksheet.db"), folder) as server:
        yield server, server.key_for("analyst", "member")


@pytest.fixture(params=["sqlite", "postgresql", "server"])
def store(request, tmp_path, monkeypatch):
    """The one source of these tests' store. Scripts and kernels that they start find it in the environment."""
    if request.param == "server":
        server, key = request.getfixturevalue("shared_server")
        url = server.address
        monkeypatch.setenv("MARKSHEET_API_KEY", key)
        with server.connect() as service:
            for left in service.datasets.list():
                service.datasets.delete(left.id, force=True)
    elif request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_store()
    else:
        url = str(tmp_path / "store" / "marksheet.db")
    monkeypatch.setenv("MARKSHEET_URL", url)
    with marksheet.connect(url):
        yield url
        for run in Run.list():
            run.cancel()


@pytest.fixture
def dataset(store):
    """The train responses are long, short and long. The valid one is short, and the test one long."""
    made = Dataset.create("answers")
    responses = ["Paris is the capital.", "No.", "It flows through Cairo."]
    made.create_datasource(pd.DataFrame({"response": responses, "reference": ["Paris", "No.", "Nile"]}))
    made.create_datasource([{"response": "Yes.", "reference": "Yes."}], split="valid")
    made.create_datasource([{"response": "Nobody knows that.", "reference": "42"}], split="test")
    return made


@pytest.fixture
def benchmark(dataset):
    return Benchmark.create("Support", dataset.uid)


@pytest.fixture
def criteria(benchmark):
    return Criteria.create(benchmark.uid, "Long enough", {"short": 0, "long": 1})


@pytest.fixture
def gated(tmp_path):
    """A row function that holds up the response "No." until the file comes to exist, and that file.

    Confined code may learn whether a path exists, so it needs no grant.
    """
    gate = str(tmp_path / "gate")

    def evaluate(response: str):
        import os
        import time

        while response == "No." and not os.path.exists(gate):
            time.sleep(0.02)
        return len(response) > 10

    return evaluate, tmp_path / "gate"
