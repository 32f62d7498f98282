import pytest
from support import write_jsonl


@pytest.fixture
def answers():
    """answers.jsonl in the working folder: two responses match, one differs by case and one is wrong."""
    rows = [
        {"id": "a", "response": "Paris", "reference": "Paris", "split": "test"},
        {"id": "b", "response": "rome", "reference": "Rome", "split": "test"},
        {"id": "c", "response": "See ORD-12345, @support", "reference": "Oslo", "split": "dev"},
        {"id": "d", "response": "Bern", "reference": "Bern", "split": "dev"},
    ]
    write_jsonl("answers.jsonl", rows)
    return rows
