"""How a dataset of traffic grows and is pruned."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import sqlalchemy as sa

import marksheet
from marksheet.datasets.rows import Rows
from marksheet.engine.ingest import editing, growing
from marksheet.model.datasets import RowChange, Selection
from marksheet.model.errors import InvalidInput
from marksheet.service.views import VersionView
from marksheet.store import blocks, columns, datasets, tables, traffic
from marksheet.store.reading import stored_blocks

DAY = datetime(2026, 3, 1, tzinfo=UTC)


def row(number, output="ok"):
    return {"id": f"t{number}", "output": output, "started_at": (DAY + timedelta(hours=number)).isoformat()}


def put(service, *rows):
    with service.datasets._db.write() as tx:
        dataset = traffic.receivers(tx).get("live") or traffic.create(tx, "live")
        growing.put(tx, dataset, rows)
        return datasets.get(tx, "live").version


def spans_of(service, version):
    with service.datasets._db.read() as tx:
        return blocks.spans(tx, version.id, Selection())


def read(service, version, spans=None):
    return Rows.of(
        list(stored_blocks(service.datasets._db, spans or spans_of(service, version), version.fields, None))
    ).objects()


def stored(service):
    with service.datasets._db.read() as tx:
        return tx.scalar(sa.select(sa.func.count()).select_from(tables.blocks))


def test_many_requests_make_one_version_of_few_blocks(local, monkeypatch):
    first = put(local, row(0))
    early = spans_of(local, first)
    for number in range(1, 70):
        put(local, row(number))
    version = put(local, row(3, "late"), row(70))
    assert [each.rows for each in local.datasets.versions("live")] == [71]
    assert read(local, version) == [row(number, "late" if number == 3 else "ok") for number in range(71)]
    assert len(spans_of(local, version)) < 10
    # A reader that began before the merging goes on, until the replaced blocks have had their time.
    assert read(local, first, early) == [row(0)]
    assert [rows.ids for rows in VersionView(local.datasets._db, first, [], Selection(), 1, "").batches(None)] == [
        ["t0"]
    ]
    monkeypatch.setattr(blocks, "now", lambda: columns.now() + timedelta(minutes=16))
    version = put(local, row(70, "late"))
    assert stored(local) == len(spans_of(local, version)) + 1
    assert local.upkeep.check().problems == []
    local.datasets.delete("live")
    assert stored(local) == 0


def test_runs_trials_and_edits_keep_their_rows(service, url):
    scored = put(service, row(0), called := row(1) | {"tool_calls": []})
    with marksheet.connect(url):
        marksheet.run(marksheet.Dataset.get("live"), ["length text=@output"])
    tried = put(service, row(1, "late"), row(2))
    with service.datasets._db.write() as tx:
        datasets.add_trials(tx, tried, 2)
    put(service, row(3))
    with service.datasets._db.write() as tx:
        edited = editing.apply(
            tx, scored.dataset_id, "an edit", changes=[RowChange("t0", {"reference": "yes"})]
        ).version
    last = put(service, row(0, "late"))
    assert read(service, scored) == [row(0), called]
    assert read(service, tried) == [row(0), row(1, "late"), row(2)]
    assert read(service, edited)[0] == row(0) | {"reference": "yes"}
    assert read(service, last) == [row(0, "late") | {"reference": "yes"}, row(1, "late"), row(2), row(3)]
    assert service.upkeep.check().problems == []


def test_only_rows_that_differ_are_offered_to_a_watch(local, monkeypatch):
    offered = []
    monkeypatch.setattr("marksheet.store.watches.offer", lambda tx, id_, rows: offered.append([r["id"] for r in rows]))
    encoded = row(0) | {"spans": msgspec.Raw(b'[{"b": 1, "a": 2}]')}
    put(local, encoded, row(1))
    put(local, encoded, row(1, "late"), row(2))
    assert offered == [["t0", "t1"], ["t1", "t2"]]


def test_old_rows_go_and_traffic_goes_on(service):
    put(service, row(0), row(1))
    put(service, row(9), row(2), row(8) | {"started_at": None})
    for hours, dropped, left in ((5, 3, ["t9", "t8"]), (5, 0, ["t9", "t8"])):
        with service.datasets._db.write() as tx:
            assert growing.drop_old(tx, 1, DAY + timedelta(hours=hours)) == dropped
        assert [each["id"] for each in read(service, service.datasets.get("live").version)] == left
    put(service, row(8))
    with service.datasets._db.write() as tx:
        assert growing.drop_old(tx, 1, DAY + timedelta(days=1)) == 2
    assert service.datasets.get("live").version is None
    assert read(service, put(service, row(30))) == [row(30)]
    assert service.upkeep.check().problems == []


def test_pruning_traffic_frees_its_rows_and_touches_nothing_else(service, url):
    with marksheet.connect(url):
        marksheet.run([row(0)], ["length text=@output"], dataset="golden")
    recent = row(1) | {"started_at": columns.now().isoformat()}
    put(service, row(0), recent)
    put(service, row(0, "late"))
    assert service.upkeep.prune(traffic_days=1, dry_run=True).rows == 1
    assert service.datasets.get("live").version.rows == 2
    pruned = service.upkeep.prune(traffic_days=1)
    assert (pruned.runs, pruned.rows) == ([], 1)
    assert read(service, service.datasets.get("live").version) == [recent]
    assert (service.datasets.get("golden").version.rows, stored(service)) == (1, 2)
    with pytest.raises(InvalidInput, match="not made by traffic"):
        service.upkeep.prune(dataset="golden", traffic_days=1)


def test_older_blocks_are_merged_a_group_at_a_time(local, monkeypatch):
    monkeypatch.setattr(growing, "_NEWEST", 2)
    monkeypatch.setattr("marksheet.model.limits.BLOCK_ROWS", 3)
    for number in range(10):
        version = put(local, row(number))
    assert [span.rows for span in spans_of(local, version)] == [3, 3, 1, 1, 1, 1]
    assert read(local, version) == list(map(row, range(10)))
