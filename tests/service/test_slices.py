"""Slices: what a rule selects, and which rows a slice of row numbers has in other versions."""

import pyarrow as pa
import pytest
from scoring import code, publish, score

from marksheet.datasets import arrays
from marksheet.model.benchmarks import Rule, SliceSize
from marksheet.model.browsing import RowQuery
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.rules import parse_rule
from marksheet.model.runs import Application
from marksheet.store import tables

ECHO = code("def evaluate(s: int): return s")
COLUMNS = {
    "ok": [True, False, True, None],
    "typed": ["TRUE", "false", "unknown", ""],
    "flag": [1, 0, 1, 0],
    "said": ["yes", "no", "no", "no"],
    "n": [1, 11, 3.5, None],
    "note": ["3,5", "2", "1,200.25", ""],
    "unsure": ["4", "1,200", "2", "1"],
    "mixed": ["42", "Paris", 42.0, "n/a"],
    "price": ["costs 1.50", "costs 1.55", "STRASSE", "Straße"],
    "tags": [["art", "Music"], ["party"], [], ["modern art"]],
    "ids": [[1, 2], [11], [], None],
    "day": ["2025-01-31T10:00:00", "2025-02-01", "2024-12-31", None],
    "local": ["31/12/2024", "01/02/2025", "", ""],
    "release": ["v9", "v10", "v2", "v1"],
    "meta": [{"topic": "a"}, {"topic": "b"}, {}, None],
    "messages": [
        [{"role": "user", "content": "Hello"}, {"role": "user", "content": "A Refund, please"}],
        [{"role": "user", "content": "Hello"}, {"role": "tool", "content": None}],
        [{"role": "user", "content": [{"type": "text", "text": "refunds?"}]}],
        [],
    ],
}
TABLE = [{"id": id_, **{name: values[n] for name, values in COLUMNS.items()}} for n, id_ in enumerate("abcd")]
SELECTED = {
    "n > 3 and ok == true": "c",
    "said == 'no' AND n >= 1 and n < 11": "c",
    "said != 'yes and n > 3'": "abcd",
    "length(tags) >= 1 and length(price) < 10": "d",
    "length(messages[*].role) == 2": "ab",
    "messages[*].content mentions REFUND": "a",
    "tags mentions art": "ad",
    "price mentions strasse": "cd",
    "ok == TRUE": "ac",
    "ok == True": "ac",
    "ok != true": "b",
    "ok == null": "d",
    "ok != null": "abc",
    "typed == True": "a",
    "typed == FALSE": "b",
    "flag == 1": "ac",
    "n == 3,5": "c",
    "n > 3,4": "bc",
    "n > .5": "abc",
    "n == '11'": "b",
    "note > 3": "ac",
    "note == 3.5": "a",
    "mixed == 42": "ac",
    "mixed != 42": "bd",
    "mixed == Paris": "b",
    "price contains 1.50": "a",
    "price contains straße": "cd",
    "price == 'x and n > 3'": "",
    "tags contains music": "a",
    "tags[*] == art": "a",
    "tags[*] != art": "bd",
    "tags[*] contains art": "abd",
    'tags == ["party"]': "b",
    "ids contains 1": "a",
    "ids[*] > 5": "b",
    "day <= 2025-01-31": "ac",
    "day > 2025-01-31T09:00": "ab",
    "meta.topic != a": "b",
    "messages[*].content contains refund": "ac",
    "messages contains refund": "ac",
    "messages[*].role == tool": "b",
}
REFUSED = {
    "flag == true": "Row 'a' has 1 at 'flag', and only true and false",
    "said == TRUE": "only true and false",
    "ok == yes": "only true and false",
    "n == many": "none of the type of 'many'",
    "price == 3": "none of the type of 3",
    "n > many": "no order",
    "n > 1,200": "no order",
    "n == 1,200": "not plainly one number",
    "unsure > 3": "Row 'b' has '1,200' at 'unsure', which is not plainly a number",
    "unsure == 1200": "Row 'b'",
    "mixed > 3": "Row 'b' has 'Paris'",
    "ok > 0": "not plainly a number",
    "day > 2024": "not plainly a number",
    "day > 2025-01-31T09:00Z": "zone",
    "local > 15/01/2025": "known order",
    "release > v8": "Row 'b' has 'v10'",
    "tags == art": r"Use contains, or the path tags\[\*\]",
    "tags contains art": "Row 'd'",
    "meta == a": "Name a field inside",
    "meta.topik == a": "Did you mean 'meta.topic'",
    "meta.topik != a": "No row has",
    "messages[*].contnet contains refund": r"Did you mean 'messages\[\*\].content'",
    "nope == 1": "No row has 'nope'",
    "n > 3 and nope == true": "No row has 'nope'",
    "length(nope) > 1": "No row has 'nope'",
    "said == salt and black pepper and n > 1": "Quote its values",
    "mixed == 'a' or mixed == 'b'": "two conditions",
}


def test_a_rule_selects_the_rows_that_a_reader_would(local):
    publish(local, TABLE)
    made = {text: local.slices.create("data", f"s{n}", rule=parse_rule(text)) for n, text in enumerate(SELECTED)}
    assert {text: "".join(local.slices.ids(each.id)) for text, each in made.items()} == SELECTED
    assert local.slices.size(made["ok != true"].id) == SliceSize(1, "It leaves out 1 row that has no value at 'ok'.")
    # Earlier releases stored TRUE as text.
    assert local.slices.ids(local.slices.create("data", "old", rule=Rule("ok", "==", "TRUE")).id) == ["a", "c"]


def test_a_rule_that_cannot_be_applied_is_refused(local):
    publish(local, TABLE)
    for text, words in REFUSED.items():
        with pytest.raises(InvalidInput, match=words):
            local.slices.create("data", "refused", rule=parse_rule(text))
    assert local.slices.list("data") == []


def sizes(service, run):
    report = service.analysis.report(run.id)
    return {each.name: each.rows for each in report.groups if each.kind == "slice"}, report.notes


def test_a_rule_that_a_later_version_breaks_is_left_out_of_its_reports_alone(local, small_blocks):
    rows = [{"id": f"r{n}", "s": n % 2, "n": n, "topic": "a"} for n in range(100)]
    base, _ = score(local, rows, ECHO)
    high = local.slices.create("data", "high", rule=Rule("n", ">", 49))
    local.slices.create("data", "about", rule=Rule("topic", "==", "a"))
    local.slices.create("data", "passing", rule=Rule("s", "==", 1))
    new, _ = score(local, [{"id": row["id"], "s": row["s"], "n": row["n"] % 99 or "n/a"} for row in rows][::-1], ECHO)
    assert sizes(local, base) == ({"high": 50, "about": 100, "passing": 50}, [])
    found, notes = sizes(local, new)
    assert found == {"passing": 50}
    assert "Row 'r99' has 'n/a'" in notes[0] and "No row has 'topic'" in notes[1]
    assert local.slices.size(high.id).rows is None
    with pytest.raises(InvalidInput, match="cannot be applied"):
        local.browsing.page(new.id, RowQuery(slice="high"))
    comparison = local.analysis.compare(new.id, new.id)
    assert set(notes) <= set(comparison.notes)
    assert [each.name for each in comparison.evaluators[0].groups] == ["passing"]


ROWS = [{"index": n, "q": f"question {n}", "s": n % 2} for n in range(10)]


def renumbered(rows):
    return [row | {"index": n} for n, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("later", "ids"),
    [
        (ROWS[::-1], ["2", "8"]),
        (ROWS[2:], ["5"]),
        (ROWS[:5], ["1"]),
        ([*ROWS, *ROWS], ["1", "7"]),
        ([row | {"s": 5} for row in ROWS], ["1", "7"]),
        ([{"q": row["q"], "s": 0} for row in ROWS[::-1]], ["2", "8"]),
        (renumbered([{"q": "new", "s": 1}, *ROWS[:1], *ROWS[2:]]), ["7"]),
        ([row | {"id": str(9 - row["index"])} for row in ROWS], ["2", "8"]),
        ([row | {"q": f"other {row['index']}"} for row in ROWS], None),
        ([{"s": row["s"]} for row in ROWS], None),
        ([ROWS[1], *ROWS], None),
    ],
)
def test_row_numbers_follow_their_rows_or_say_that_they_cannot(local, later, ids):
    first, _ = score(local, ROWS, ECHO)
    made = local.slices.create("data", "picked", ids=["1", "7"])
    run, _ = score(local, later, ECHO)
    found, notes = sizes(local, run)
    assert sizes(local, first) == ({"picked": 2}, [])
    if ids is None:
        assert (found, local.slices.size(made.id).rows) == ({}, None) and "nothing shows which row" in notes[0]
    else:
        assert (local.slices.ids(made.id), found) == (ids, {"picked": len(ids)})
        assert [row.id for row in local.browsing.page(run.id, RowQuery(slice="picked")).rows] in (ids, ids[::-1])
        assert ["lacks 1 of its chosen rows" in note for note in notes] == [True] * (2 - len(ids))


def test_rows_that_look_alike_keep_their_numbers_through_a_task_and_an_append(local):
    publish(local, [{"s": 1}] * 4)
    made = local.slices.create("data", "picked", ids=["2"])
    run, _ = score(local, None, ECHO, task=Application(Code("def answer(s: int): return s", "answer")))
    publish(local, [{"s": 1}], append=True)
    assert (local.slices.ids(made.id), sizes(local, run)) == (["2"], ({"picked": 1}, []))


def test_an_id_that_is_gone_is_not_counted_and_comes_back_with_its_row(local):
    rows = [{"id": name} for name in "abc"]
    publish(local, rows)
    made = local.slices.create("data", "picked", ids=["a", "c"])
    publish(local, rows[:2])
    assert (local.slices.ids(made.id), local.slices.size(made.id).rows) == (["a"], 1)
    publish(local, rows[::-1])
    assert local.slices.ids(made.id) == ["a", "c"]


def test_members_are_added_and_removed_by_their_present_numbers_and_outlast_pruning(service):
    publish(service, ROWS)
    made = service.slices.create("data", "picked", ids=["1", "7"])
    publish(service, ROWS[::-1])
    service.slices.add(made.id, ["0", "2"])
    service.slices.remove(made.id, ["8"])
    assert service.slices.ids(made.id) == ["0", "2"]
    publish(service, ROWS[3:])
    publish(service, ROWS[4:])
    assert service.upkeep.prune(keep=0, versions=True).versions == 1
    assert service.slices.ids(made.id) == ["3", "5"]


def test_a_slice_of_format_1_belongs_to_the_version_that_was_in_use(service):
    for rows in (ROWS, ROWS[::-1]):
        publish(service, rows)
    score(service, ROWS, ECHO)
    made = service.slices.create("data", "picked")
    with service._context.db.write() as tx:
        members = arrays.dump(pa.Table.from_arrays([arrays.texts(["1", "10"])], ["id"]))
        tx.execute(tables.slices.update(), {"members": members})
    publish(service, [added := {"index": 10, "q": "added", "s": 0}], append=True)
    publish(service, [added, *ROWS])
    assert service.slices.ids(made.id) == ["0", "2"]
    service.upkeep.prune(keep=0, versions=True)
    assert service.slices.ids(made.id) == ["0", "2"]


def test_a_text_that_is_only_a_position_does_not_place_a_row(local):
    def named(rows):
        return [{"name": f"row {n}", "q": row["q"]} for n, row in enumerate(rows)]

    publish(local, named(ROWS))
    made = [local.slices.create("data", id_, ids=[id_]) for id_ in ("1", "2")]
    publish(local, named([ROWS[0], *ROWS[2:], {"q": "new"}]))
    assert [local.slices.size(each.id).rows for each in made] == [None, None]


@pytest.mark.parametrize(
    "value", ['say "a" and b == 1', "C:\\new", "two\nlines", "it's", "", "3", 'json"a"', 1e-7, True]
)
def test_a_rule_reads_back_from_its_text(value):
    rule = Rule('$["a] == b"]', "==", value, (Rule("length(first name)", "!=", value), Rule("c", "mentions", "or")))
    assert parse_rule(rule.text) == rule
