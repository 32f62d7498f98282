"""A live callable with `cache` never gives an answer from before its state changed."""

import os
import smtplib
import time

import pytest

import marksheet

ROWS = [{"n": 1}, {"n": 2}]


class Scaler:
    factor = 2

    def __call__(self, n: int):
        return n * self.factor + int(os.environ.get("APP_OFFSET", "0"))


def port(n: int):
    return smtplib.SMTP_PORT


def outcome(function):
    """The mean, and the rows that came from the cache."""
    summary = marksheet.run(ROWS, {"use": function, "cache": True}).summary().iloc[0]
    return summary["mean"], summary.get("cached", 0)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_change_of_state_is_seen_or_else_nothing_is_cached(store, monkeypatch):
    scaler = Scaler()
    assert [outcome(scaler), outcome(scaler)] == [(3, 0), (3, 2)]
    scaler.factor = 4
    assert outcome(scaler) == (6, 0)
    monkeypatch.setenv("APP_OFFSET", "1")
    assert outcome(scaler) == (7, 0)

    assert [outcome(port), outcome(port)] == [(25, 0), (25, 2)]
    monkeypatch.setattr(smtplib, "SMTP_PORT", 587)
    assert outcome(port) == (587, 0)

    numbers = iter(range(4))
    with pytest.warns(UserWarning, match="is not cached"):
        assert [outcome(lambda n, unused=0: next(numbers)) for _ in range(2)] == [(0.5, 0), (2.5, 0)]


def stamp(n: int):
    return time.time_ns() % 1000 + n


@pytest.mark.parametrize("store", ["server"], indirect=True)
def test_a_server_caches_the_code_that_it_confines(store):
    (first, before), (second, after) = outcome(stamp), outcome(stamp)
    assert (second, before, after) == (first, 0, 2)
