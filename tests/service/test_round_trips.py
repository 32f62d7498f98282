"""Rows that leave as a table and come back, and edits beside what a task read."""

import io

import pytest
from scoring import builtin, publish, score, stored_rows, upload

from marksheet.datasets import frames, writers
from marksheet.datasets.readers.frames import to_stream
from marksheet.engine.ingest import reaches
from marksheet.evaluators.kinds import kind_of
from marksheet.model.datasets import ImportOptions, ReadOptions, RowChange, Writing
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Message
from marksheet.model.generation import Generation
from marksheet.model.links import InputMapping
from marksheet.model.runs import Application

ROWS = [
    {"id": "a", "ref": ["x", "y"], "w": 1, "ok": True, "any": 7, "note": None, "zip": "10115", "item": {"q": "a"}},
    {"id": "b", "ref": ["typo"], "w": 2.0, "ok": None, "any": "7", "note": "", "zip": "20095", "item": {"q": "b"}},
    {"id": "c", "ref": [], "w": 8e-06, "any": [7], "zip": "80331", "item": {"q": "c"}},
    {"id": "d", "ref": None, "ok": False, "any": False, "note": "=1", "zip": "50667", "item": {"q": "d"}},
]
LENGTH = builtin("length", text="output")


def task(path, body="str(q)"):
    return Application(Code(f"def evaluate(q=None): return {body}"), InputMapping({}, {"q": path}))


def objects(service):
    return stored_rows(service).objects()


def sheet(service, data, name="rows.csv", **read):
    return service.datasets.upload(io.BytesIO(data), ImportOptions(ReadOptions(name, **read))).id


def assert_exactly(found, expected):
    assert [repr(sorted(row.items())) for row in found] == [repr(sorted(row.items())) for row in expected]


@pytest.mark.parametrize("format_", ["csv", "xlsx", "parquet", "frame"])
def test_a_table_that_comes_back_changes_only_the_cell_that_was_fixed(local, tmp_path, format_):
    score(local, ROWS, LENGTH, task=task("w"))
    before = objects(local)
    fixed = local.datasets.edit("data", [RowChange("b", {"ref": ["B"]})]).version
    after = objects(local)
    if format_ == "frame":
        stream, read = to_stream(frames.to_frame(stored_rows(local), fixed.fields))
        data = stream.read()
    else:
        writers.write_datapoints([stored_rows(local)], fixed.fields, path := tmp_path / f"rows.{format_}")
        data, read = path.read_bytes(), ReadOptions(path.name)
    local.datasets.restore("data", fixed.number - 1)
    assert objects(local) == before != after
    edited = local.datasets.upsert(sheet(local, data, read.filename, format=read.format), "data")
    assert (edited.changed, edited.outdated) == (1, 0)
    assert_exactly(objects(local), after)
    local.datasets.join(sheet(local, data, read.filename, format=read.format), "data")
    assert_exactly(objects(local), after)


@pytest.mark.parametrize("way", ["update", "add", "append"])
def test_new_cells_take_the_kind_of_their_field(local, way):
    publish(local, ROWS)
    one, two = "ab" if way == "update" else "ef"

    def save(text, **read):
        staged = sheet(local, text.encode(), **read)
        local.datasets.publish(staged, "data", True) if way == "append" else local.datasets.upsert(staged, "data")

    with pytest.raises(InvalidInput, match=rf"row '{two}'.*'ref'.*JSON"):
        save(f"id,ref\n{one},[1]\n{two},[oops\n")
    save(f'id,ref,w,ok,zip,any\n{one},"[""n""]",1.50,FALSE,1,[8]\n{two},,,,2,word\n')
    found = [{name: row[name] for name in ("ref", "w", "ok", "zip", "any")} for row in objects(local)[:2]]
    if way != "update":
        found = [{name: row[name] for name in found[0]} for row in objects(local)[4:]]
    expected = [
        {"ref": ["n"], "w": 1.5, "ok": False, "zip": "1", "any": [8]},
        {"ref": None, "w": None, "ok": None, "zip": "2", "any": "word"},
    ]
    assert_exactly(found, expected)
    assert local.datasets.version("data").fields["ref"].kinds == {"nested", "gap"}
    save("id,ref\ng,[oops\n", types={"ref": "text"})
    assert objects(local)[-1]["ref"] == "[oops" and local.upkeep.check().problems == []


def test_json_says_exactly_what_it_means(local):
    publish(local, ROWS)
    assert local.datasets.upsert(upload(local, [{"id": "a", "w": 1.0}, {"id": "d", "w": None}]).id, "data").changed == 2


@pytest.mark.parametrize("path", ["item.turns[0].q", "item.turns[*].q"])
def test_only_the_value_at_the_path_that_a_task_read_outdates_its_output(local, path):
    def rows(*pairs):
        return [{"id": id_, "item": {"turns": [{"q": q, "answer": answer}]}} for id_, (q, answer) in zip("ab", pairs)]

    score(local, rows("1x", "2x"), LENGTH, task=task(path, "q[0]"))
    local.datasets.join(upload(local, rows("1y", "2y")).id, "data")
    with pytest.raises(InvalidInput, match="from which a task made"):
        local.datasets.join(upload(local, rows("1y", "3y")).id, "data")
    edited = local.datasets.upsert(upload(local, rows("1z", "3z")).id, "data")
    assert (edited.changed, edited.outdated, [row.get("output") for row in objects(local)]) == (2, 1, ["1", None])


@pytest.mark.parametrize(
    ("prompt", "outdates"),
    [("{{item.q}}", False), ("{item.q}", False), ("{{item.q}} {{item}}", True), ("{{#item}}{{a}}{{/item}}", True)],
)
def test_a_prompt_reads_only_what_it_names(prompt, outdates):
    kind = kind_of(Generation(model="o/m", messages=(Message("user", prompt),)))
    writing = Writing(("output",), ("item",), within=reaches.within(kind, InputMapping(), ["item"]))
    old = {"q": 1, "a": 1}
    assert reaches.differs(writing, "item", old, {"q": 1, "a": 2}) == outdates
    assert reaches.differs(writing, "item", old, {"q": 2, "a": 1})


def test_a_joined_output_does_not_keep_the_latency_of_the_one_that_it_replaced(local):
    score(local, ROWS, LENGTH, task=task("id"))
    joined = [{"id": id_, "output": output, "own": 1} for id_, output in zip("abcd", "aXcY")]
    local.datasets.join(upload(local, joined).id, "data")
    assert ["latency" in row for row in objects(local)] == [True, False, True, False]
    score(local, None, LENGTH, task=task("id"))
    assert [(row["output"], row["own"], "latency" in row) for row in objects(local)] == [(n, 1, True) for n in "abcd"]
