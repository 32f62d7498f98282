"""Rows that are changed, added and removed by id."""

import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from scoring import builtin, publish, score, stored_rows, upload

import marksheet
from marksheet.client import exports
from marksheet.engine.ingest import editing
from marksheet.model import limits
from marksheet.model.datasets import ImportOptions, ReadOptions, RowChange, Selection
from marksheet.model.errors import Conflict, InvalidInput, NotFound
from marksheet.store import blocks, checking, datasets, locating

VALUES = [None, 1, 2.5, True, "", "text", "long " * 40, [1], {"a": None}, 2**70]


def sheet(service, text, **read):
    return service.datasets.upload(io.BytesIO(text.encode()), ImportOptions(ReadOptions("rows.csv", **read))).id


def contents(service, **options):
    rows = stored_rows(service, **options)
    assert rows.id_array.to_pylist() == rows.ids
    return list(zip(rows.ids, rows.objects()))


@pytest.mark.parametrize("ids", ["numbered", "text", "integers"])
def test_random_edits_read_back_as_a_plain_list_has_them(service, monkeypatch, ids):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 5)
    draw, count, versions = random.Random(ids), 0, {}

    def fields():
        return {name: draw.choice(VALUES) for name in draw.sample("abcd", draw.randrange(4))}

    def fresh(size):
        nonlocal count
        count += size
        keys = [f"r{n}" if ids == "text" else n for n in range(count - size, count)]
        return {str(key): ({} if ids == "numbered" else {"id": key}) | fields() | {"n": 0} for key in keys}

    plain = fresh(18)
    version = publish(service, plain.values()).version
    for _ in range(45):
        versions[version.number] = plain
        plain, some = dict(plain), draw.sample(list(plain), min(len(plain) - 1, draw.randint(1, 4)))
        match draw.choice(["edit", "remove", "append", "update", "edit", "remove", "restore"]):
            case "edit":
                changes = [RowChange(id_, own := fields(), tuple({draw.choice("abcd")} - set(own))) for id_ in some]
                for each in changes:
                    plain[each.id] = {k: v for k, v in (plain[each.id] | each.fields).items() if k not in each.unset}
                version = service.datasets.edit("data", changes).version
            case "remove":
                plain = {id_: row for id_, row in plain.items() if id_ not in some}
                version = service.datasets.remove("data", some).version
            case "append":
                plain |= (new := fresh(draw.randint(1, 7)))
                version = publish(service, new.values(), append=True).version
            case "update":
                given = {id_: fields() for id_ in some}
                plain |= {id_: plain[id_] | own for id_, own in given.items()}
                plain |= (new := {id_: {"id": id_} | row for id_, row in fresh(2).items()})
                rows = [*({"id": id_} | own for id_, own in given.items()), *new.values()]
                version = service.datasets.upsert(upload(service, rows).id, "data").version
            case "restore":
                version = service.datasets.restore("data", draw.choice(list(versions))).version
                plain = versions[version.number]
        assert version.rows == len(plain)
        assert {name for row in plain.values() for name in row} <= version.fields.keys()
    for number, expected in (versions | {version.number: plain}).items():
        # As text, so that the order of fields counts, and 1 is not true.
        assert repr(contents(service, version=number)) == repr(list(expected.items()))
    assert checking.check(service.datasets._db).problems == []


def test_an_edit_or_an_append_reads_and_writes_only_its_own_blocks(local, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 10)
    publish(local, [{"id": f"r{n}", "x": n} for n in range(100)])
    locating._remembered.clear()
    read, parts, db = set(), blocks.parts, local.datasets._db
    monkeypatch.setattr(blocks, "parts", lambda tx, id_, wide: read.add(id_) or parts(tx, id_, wide))
    publish(local, [{"id": "new"}], append=True)
    assert read == {11}
    local.datasets.edit("data", [RowChange("r35", {"x": "fixed"})])
    assert (read, checking.check(db).blocks) == ({11, 4}, 12)
    with pytest.raises(InvalidInput, match="row 2: the dataset already has the id 'r35'"):
        publish(local, [{"id": "other"}, {"id": "r35"}], append=True)


def test_rows_are_put_whole_inside_a_transaction_and_small_blocks_are_merged(local):
    dataset, db = local.datasets.create("data"), local.datasets._db
    for n in range(40):
        with db.write() as tx:
            rows = [{"id": f"t{n}", "open": True}, *([{"id": f"t{n - 1}", "done": n}] if n else [])]
            editing.apply(tx, dataset.id, "traffic", put=editing.named(rows), whole=True)
    expected = [*({"id": f"t{n}", "done": n + 1} for n in range(39)), {"id": "t39", "open": True}]
    assert stored_rows(local).objects() == expected
    assert len(list(local.datasets.blocks("data"))) < 10


def test_the_other_cells_of_a_sheet_keep_their_spelling(local):
    local.datasets.publish(sheet(local, "id;price;note\na;1,50;x\nb;2,50;y\nc;3,10;z\nd;4,00;w\n"), "data")
    local.datasets.edit("data", [RowChange("b", {"price": "Free"}), RowChange("c", {"price": 7.25})])
    local.datasets.upsert(sheet(local, "id;price;note\nd;5,50;42\n"), "data")
    rows = stored_rows(local)
    assert rows.values("price") == [1.5, "Free", 7.25, 5.5]
    assert rows.values("price", as_typed=True) == ["1,50", "Free", "7,25", "5,50"]
    assert rows.values("note") == ["x", "y", "z", "42"]


def test_joined_fields_and_splits_can_be_edited(local):
    publish(local, [{"id": n, "q": n} for n in range(3)])
    local.datasets.join(upload(local, [{"id": n, "out": "old"} for n in range(3)]).id, "data")
    local.datasets.remove("data", ["0"])
    edited = local.datasets.edit("data", [RowChange("2", {"out": "new", "split": "test"})])
    assert edited.version.splits == {"train": 1, "test": 1}
    assert stored_rows(local).objects() == [
        {"id": 1, "q": 1, "out": "old"},
        {"id": 2, "q": 2, "split": "test", "out": "new"},
    ]


def test_members_who_edit_at_once_lose_nothing(service):
    publish(service, [{"q": "one"}, {"q": "two"}])
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: service.datasets.edit("data", [RowChange("1", {name: 1})], 1), "abcd"))
    assert stored_rows(service).objects()[1] == {"q": "two", "a": 1, "b": 1, "c": 1, "d": 1}
    with pytest.raises(Conflict, match="'a' of row '1' has changed since version 1"):
        service.datasets.edit("data", [RowChange("1", {"a": 2})], 1)
    with pytest.raises(Conflict, match="has changed"):
        service.datasets.remove("data", ["1"], 1)
    publish(service, [{"q": "two"}, {"q": "one"}])
    with pytest.raises(Conflict, match="'q' of row '0' has changed"):
        service.datasets.edit("data", [RowChange("0", {"reference": "1"})], 1)


def test_what_is_refused_or_changes_nothing_makes_no_version(local):
    publish(local, [{"q": n} for n in range(3)])
    publish(local, [{"id": "a"}], "named")
    local.datasets.remove("data", ["2"])
    for error, message, refused in [
        (NotFound, "no row '2'", lambda: local.datasets.remove("data", ["0", "2"])),
        (InvalidInput, "no rows", lambda: local.datasets.remove("data", ["0", "1"])),
        (InvalidInput, "not given again", lambda: local.datasets.upsert(upload(local, [{"id": 2}]).id, "data")),
        (InvalidInput, "no ids", lambda: local.datasets.upsert(upload(local, [{"q": 2}]).id, "data")),
        (InvalidInput, "cannot change", lambda: local.datasets.edit("named", [RowChange("a", {"id": "b"})])),
        (InvalidInput, "not JSON", lambda: local.datasets.edit("data", [RowChange("0", {"q": object()})])),
    ]:
        with pytest.raises(error, match=message):
            refused()
    assert local.datasets.upsert(upload(local, [{"id": 1, "q": 1, "split": "train"}]).id, "data").changed == 0
    assert len(local.datasets.versions("data")) == 2


def test_labels_slices_and_comparisons_follow_numbered_rows_across_edits(local):
    rows = [{"question": f"What is {n} plus {n}?", "output": str(2 * n), "expected": str(2 * n)} for n in range(8)]
    rows[5]["expected"] = "11"
    check = builtin("exact_match", actual="output", expected="expected")
    before, _ = score(local, rows, check)
    chosen = local.slices.create("data", "hard", ids=["1", "5", "7"])
    local.labels.add("data", "exact_match", {"1": 1, "3": 1, "5": 0, "7": 1})
    local.datasets.remove("data", ["1", "7"])
    local.datasets.edit("data", [RowChange("5", {"question": "What is five plus five?", "expected": "10"})])
    publish(local, [rows[7]], append=True)
    after, results = score(local, None, check)
    assert [each["id"] for each in results] == ["0", "2", "3", "4", "5", "6", "8"]
    assert local.slices.ids(chosen.id) == ["5"]
    assert list(local.labels.get("data", "exact_match")) == ["3"]
    compared = local.analysis.compare(before.id, after.id)
    assert (compared.evaluators[0].paired, compared.evaluators[0].improved) == (5, 0)
    assert [each.id for each in compared.changes] == ["5"]


def test_the_sdk_corrects_rows_with_or_without_its_prefix(tmp_path):
    with marksheet.connect(tmp_path / "store.db"):
        dataset = marksheet.Dataset.create("data")
        dataset.create_datasource([{"a": 1}, {"a": 2}, {"a": 3}])
        assert dataset.remove_rows(["doc::2"]) == 2
        dataset.update_rows(dataset.get_dataframe().assign(a=[1, 20]))
        dataset.update_rows([{"id": 0, "a": 10}, {"id": 7, "a": 70}])
        dataset.create_datasource([{"a": 80}])
        assert dataset.get_dataframe()["a"].to_dict() == {"doc::0": 10, "doc::1": 20, "doc::7": 70, "doc::8": 80}
        dataset.restore(1)
        assert dataset.get_dataframe()["a"].tolist() == [1, 2, 3]


def test_scoring_a_file_again_leaves_its_corrections_current(tmp_path):
    url, rows = str(tmp_path / "store.db"), [{"q": f"ask {n}", "expected": "wrong"} for n in range(3)]
    (file := tmp_path / "quiz.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def expected(data):
        run = marksheet.run(data, ["exact_match actual=@output"], task=lambda q: q)
        return run.to_pandas(data=True)["expected"].tolist()

    with marksheet.connect(url):
        expected(file)
        marksheet.Dataset.get("quiz").update_rows([{"id": "1", "expected": "ask 1"}])
        for _ in range(2):
            assert expected(file) == ["wrong"] * 3
            assert expected("quiz") == ["wrong", "ask 1", "wrong"]
        marksheet.Dataset.get("quiz").create_datasource([{"q": "more", "expected": "more"}])
        expected(file)
        assert expected("quiz") == ["wrong", "ask 1", "wrong", "more"]


@pytest.mark.parametrize("extension", ["jsonl", "csv"])
def test_an_export_states_the_ids_that_are_no_longer_places(local, tmp_path, extension):
    publish(local, [{"q": q} for q in "abc"])
    version = local.datasets.remove("data", ["0"]).version
    exports.write_dataset(local, version, Selection(), path := tmp_path / f"rows.{extension}")
    options = ImportOptions(ReadOptions(path.name))
    changed = io.BytesIO(path.read_bytes().replace(b'"b"', b'"B"'))
    local.datasets.upsert(local.datasets.upload(changed, options).id, "data")
    assert contents(local) == [("1", {"q": "B"}), ("2", {"q": "c"})]


def test_a_trial_is_not_added_as_a_row(local):
    version = publish(local, [{"id": "a"}, {"id": "b"}]).version
    assert local.datasets.upsert(upload(local, [{"id": "a#9"}]).id, "data").added == 1
    with local.datasets._db.write() as tx:
        datasets.add_trials(tx, version, 2)
    with pytest.raises(InvalidInput, match="'b#2' is a trial of the row 'b'"):
        local.datasets.upsert(upload(local, [{"id": "b", "n": 1}, {"id": "b#2", "n": 1}]).id, "data")


def test_a_difference_is_from_the_version_that_was_edited(local):
    publish(local, [{"n": n} for n in range(5)])
    for id_ in "012":
        local.datasets.remove("data", [id_])
    local.datasets.restore("data", 3)
    local.datasets.remove("data", ["4"])
    assert [row.id for row in local.curating.difference("data").rows] == ["4"]
