import pandas as pd
import pytest

import marksheet
from marksheet import Benchmark, Criteria, Dataset, Run


@pytest.fixture
def store(url, monkeypatch):
    """The one source of these tests' store. Scripts and kernels that they start find it in the environment."""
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
    """A row function that holds up the response "No." until the file comes to exist, and that file."""
    gate = str(tmp_path / "gate")

    def evaluate(response: str):
        import os
        import time

        while response == "No." and not os.path.exists(gate):
            time.sleep(0.02)
        return len(response) > 10

    return evaluate, tmp_path / "gate"
