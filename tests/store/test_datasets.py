import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scoring import builtin, code, column, counts, publish, score, stored_rows, upload
from support import write_jsonl

from marksheet.datasets.writers import write_datapoints
from marksheet.model.datasets import ImportOptions, ReadOptions, Selection
from marksheet.model.errors import Conflict, InvalidInput

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)
keys = st.sampled_from(["id", "split", "a", "b", "shape", "0", "", "a\0"]) | st.text(max_size=3)


@settings(max_examples=30)
@given(rows=st.lists(st.dictionaries(keys, values | st.text(min_size=90), max_size=5), min_size=1, max_size=40))
def test_any_objects_come_back_as_they_went_in(service, small_blocks, tmp_path, rows):
    dataset = publish(service, rows * 3)
    write_datapoints([stored_rows(service)], dataset.version.fields, tmp_path / "out.jsonl")
    back = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    # Comparing the text tells 1 from 1.0 and true, and checks the order of keys.
    assert json.dumps(back) == json.dumps(rows * 3)


def test_a_key_that_appears_in_a_late_block_is_kept(service, small_blocks):
    rows = [{"a": n} for n in range(500)] + [{"a": 2**70, "late": "x\0y"}]
    publish(service, rows)
    assert len(list(service.datasets.blocks("data"))) > 3
    assert stored_rows(service).objects() == rows


def test_the_same_content_is_the_same_version(service):
    first, second = [{"a": 1}], [{"a": 2}]
    numbers = [publish(service, rows).version.number for rows in (first, first, second, first)]
    assert numbers == [1, 1, 2, 1]
    assert stored_rows(service, version=2).objects() == second
    assert counts(service) == {
        "datasets": 1,
        **dict.fromkeys(["dataset_versions", "datasources", "datasource_blocks", "blocks"], 2),
    }


@pytest.mark.parametrize(
    ("given_ids", "ids", "note"),
    [
        (["x", 7, "y"], ["x", "7", "y"], None),
        (["x", "y", "x"], ["0", "1", "2"], "rows 1 and 3: both have the id 'x'"),
        ([1, "1", 2], ["0", "1", "2"], "both have the id '1'"),
        (["x", None, "y"], ["0", "1", "2"], "row 2: its 'id' is missing"),
    ],
)
def test_an_id_field_is_used_only_if_it_is_unique(local, given_ids, ids, note):
    staged = upload(local, [{"id": each} for each in given_ids])
    local.datasets.publish(staged.id, "data")
    assert stored_rows(local).ids == ids
    assert note in staged.notes[0] if note else not staged.notes


def test_a_repeated_id_in_a_far_block_is_refused_and_nothing_stays(service, small_blocks):
    with pytest.raises(InvalidInput, match="rows 4 and 301: both have the id 'k3'"):
        upload(service, [{"key": f"k{n}"} for n in [*range(300), 3]], id_field="key")
    assert counts(service) == {}


@pytest.mark.parametrize("last", [3, "3", 299])
def test_rising_ids_are_still_checked_once_they_stop_rising(local, small_blocks, last):
    with pytest.raises(InvalidInput, match=f"and 301: both have the id '{last}'"):
        upload(local, [{"key": n} for n in [*range(300), last]], id_field="key")


def test_a_bad_line_after_many_blocks_stores_nothing(service, small_blocks):
    data = io.BytesIO(b'{"a": 1}\n' * 700 + b"{oops\n")
    with pytest.raises(InvalidInput, match="line 701"):
        service.datasets.upload(data, ImportOptions(ReadOptions("rows.jsonl")))
    assert counts(service) == {}


def test_a_refused_run_stores_nothing(service):
    with pytest.raises(InvalidInput, match=r"'actual' is mapped to 'o\.nope', which no row has"):
        score(service, [{"o": {"s": "A"}}], builtin("exact_match", actual="o.nope", expected="o.s"))
    assert counts(service) == {}


def test_appending_numbers_on_and_refuses_known_ids(service):
    publish(service, [{"a": 1}, {"a": 2}])
    publish(service, [{"a": 3}], append=True, split="test")
    with pytest.raises(InvalidInput, match="row 2: the dataset already has the id '1'"):
        publish(service, [{"id": 9}, {"id": 1}], append=True)
    rows = stored_rows(service)
    assert (rows.ids, rows.splits) == (["0", "1", "2"], ["train", "train", "test"])


def test_a_selection_is_the_first_rows_of_its_splits(service, small_blocks):
    rows = [{"n": n, "split": ["train", "validation", "test"][n % 3]} for n in range(200)]
    _, results = score(service, rows, code("def evaluate(n: int): return n"), selection=Selection(("valid",), 50))
    assert column(results, "score") == list(range(1, 150, 3))
    assert column(results, "id") == [str(n) for n in range(1, 150, 3)]
    with pytest.raises(InvalidInput, match=r"no split 'dev'.*train, validation, test"):
        score(service, None, selection=Selection(("dev",)))


def test_a_csv_column_is_typed_only_if_the_whole_file_agrees(local, small_blocks):
    data = "n,zip,flag\n" + "".join(f"{n},{1000 + n},True\n" for n in range(200)) + ",0042,False\n"
    local.datasets.publish(
        local.datasets.upload(io.BytesIO(data.encode()), ImportOptions(ReadOptions("a.csv"))).id, "data"
    )
    objects = stored_rows(local).objects()
    assert (objects[0], objects[-1]) == (
        {"n": 0, "zip": "1000", "flag": True},
        {"n": None, "zip": "0042", "flag": False},
    )


def test_deleting_a_dataset_leaves_nothing_but_what_others_use(service):
    rows = [{"a": "x"}]
    publish(service, rows, "other")
    before = counts(service)
    score(service, rows, code("def evaluate(a: str): print(a); return 1"))
    with pytest.raises(Conflict, match="has 1 run"):
        service.datasets.delete("data")
    service.datasets.delete("data", force=True)
    assert counts(service) == before
    assert stored_rows(service, "other").objects() == rows


@pytest.mark.parametrize("long_row", [0, 2000])
def test_a_file_on_disk_gives_the_same_version_and_lines_as_a_stream(local, small_blocks, long_row):
    rows = [{"n": n, "text": "x" * (long_row if n == 150 else n % 50)} for n in range(300)]
    path, options = write_jsonl("rows.jsonl", rows), ImportOptions(ReadOptions("rows.jsonl"))
    streamed = publish(local, rows)
    with path.open("rb") as file:
        assert local.datasets.publish(local.datasets.upload(file, options).id, "data") == streamed
    path.write_bytes(path.read_bytes().replace(b'"n": 280', b"oops"))
    with path.open("rb") as file, pytest.raises(InvalidInput, match="line 281:"):
        local.datasets.upload(file, options)


def test_many_small_appends_keep_every_version_in_few_blocks(service):
    rows = [{"n": n, **({"odd": [n]} if n % 2 else {})} for n in range(80)]
    for n, row in enumerate(rows):
        publish(service, [row], append=True, split="test" if n == 5 else None)
    assert len(list(service.datasets.blocks("data"))) < 32
    for version in (80, 37, 36, 35, 3):
        stored = stored_rows(service, version=version)
        assert (stored.objects(), stored.ids) == (rows[:version], [str(n) for n in range(version)])
        assert stored.splits == ["test" if n == 5 else "train" for n in range(version)]
    assert service.upkeep.check().problems == []
    service.datasets.delete("data")
    assert counts(service) == {}


def test_an_upload_of_another_dataset_is_not_published_again(service):
    first = upload(service, [{"n": 1}])
    service.datasets.publish(first.id, "first")
    with pytest.raises(Conflict, match="part of another dataset"):
        service.datasets.publish(first.id, "second")
    assert [each.name for each in service.datasets.list()] == ["first"]
    assert stored_rows(service, "first").objects() == [{"n": 1}]
