"""The real SDK and instrumentors for `openai`, from a model on loopback to the rows of a real server."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from servers import serving

WITH_CONTENT = ["openinference", "log-events", "span-attributes", "details-event", "both"]


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """For each setup of the application, the row of its conversation and that of its call that failed."""
    folder = tmp_path_factory.mktemp("instrumentors")
    with serving(str(folder / "store.db"), folder) as server, server.connect() as service:
        app = [sys.executable, Path(__file__).with_name("instrumented_app.py")]
        subprocess.run([*app, server.address, server.key_for("app", "sender")], check=True, timeout=120)
        deadline, found = time.monotonic() + 30, {}
        while sum(map(len, found.values())) < 12 and time.monotonic() < deadline:
            time.sleep(0.1)
            pages = {each.name: service.browsing.datapoints(each.name) for each in service.datasets.list()}
            found = {name: [item.data for item in page.items] for name, page in pages.items()}
    return {name: sorted(rows, key=lambda row: row["started_at"]) for name, rows in found.items()}


@pytest.mark.parametrize("setup", WITH_CONTENT)
def test_a_conversation_with_a_tool_and_a_streamed_reply_is_one_row(traffic, setup):
    row, _ = traffic[setup]
    assert (row["input"], row["output"]) == ("Where is order 7?", "It ships today.")
    assert row["tool_calls"] == [{"name": "find_order", "arguments": {"order": 7}}]
    assert [(each["role"], each["content"]) for each in row["messages"]] == [
        ("system", "Be brief."),
        ("user", "Where is order 7?"),
        ("assistant", None),
        ("tool", "packed"),
        ("assistant", "It ships today."),
    ]
    assert row["messages"][2]["tool_calls"][0]["id"] == row["messages"][3]["tool_call_id"] == "call_1"
    assert (row["input_tokens"], row["output_tokens"], row["tokens"]) == (40, 9, 49)
    assert (row["model"], row["session"], row["status"], row["complete"]) == ("small-2026", "s1", "ok", True)
    assert len(row["spans"]) == (6 if setup == "both" else 4)
    assert row["latency"] == row["spans"][0]["latency"] > 0


@pytest.mark.parametrize("setup", WITH_CONTENT)
def test_a_call_that_failed_has_its_input_and_no_output(traffic, setup):
    _, row = traffic[setup]
    assert (row["input"], row["output"], row["status"], row["tokens"]) == ("Hello?", None, "error", None)
    assert row["model"] == "absent"


def test_without_content_a_row_has_its_figures_and_no_words(traffic):
    row, _ = traffic["no-content"]
    assert (row["input"], row["output"], row["messages"]) == (None, None, None)
    assert (row["tool_calls"], row["tokens"]) == ([{"name": "find_order"}], 49)
