"""What an interface asks before it changes anything."""

import pytest
from scoring import builtin, code, counts, publish, score, stored_rows, upload

from marksheet.evaluators import paths
from marksheet.model.datasets import Selection
from marksheet.model.errors import NotFound
from marksheet.model.evaluators import Code, Judge, Message
from marksheet.model.links import LinkSpec, Shared
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.runs import Preview

JUDGE = Judge((Message("user", "{{a.b}} {{c.d}}"),), "openai/model")


def test_an_upload_shows_its_first_rows_before_it_is_kept(local, small_blocks):
    staged = upload(local, [{"key": f"k{n}", "split": "test"} for n in range(200)], id_field="key")
    shown = local.catalog.uploaded(staged.id, 40)
    assert [(row.id, row.split) for row in shown] == [(f"k{n}", "test") for n in range(40)]
    local.datasets.discard(staged.id)
    with pytest.raises(NotFound, match="Upload the file again"):
        local.catalog.uploaded(staged.id)


def test_an_earlier_version_is_read_by_the_page(local, small_blocks):
    publish(local, [{"n": n, "split": "ab"[n % 2]} for n in range(300)])
    publish(local, [{"n": -1}])
    page = local.catalog.datapoints("data", 100, 3, Selection(("b",)), version=1)
    assert ([row.data["n"] for row in page.items], page.total) == ([201, 203, 205], 150)


def test_every_offered_path_reads_its_example(local):
    publish(local, [{"a.b": "flat", "a": {"b": "deep", "it's \"": 1}, "6b x": {"t": ["first", "last"]}, "": {"$": 2}}])
    offered, rows = local.catalog.paths("data"), stored_rows(local)
    assert {"flat", "deep", "1", "2", "first", "last"} < set(offered.values())
    for text, example in offered.items():
        [value] = paths.parse(text, local.datasets.get("data").version.fields).values(rows)
        assert isinstance(value, dict | list) or str(value) == example, text


def test_a_definitions_inputs_are_known_before_it_is_stored(local):
    publish(local, [{"a.b": 1}])
    assert local.evaluators.intake("data", JUDGE).schema["required"] == ["a.b", "c"]
    assert local.evaluators.intake("data", Code("def evaluate(df): raise SystemExit")).frame


def test_a_preview_tells_what_its_mapping_reads(local):
    publish(local, [{"reply": {"text": 12}}, {"reply": {}}])
    assert local.catalog.inputs(Preview(builtin("length", text="reply.text"), dataset="data")) == [{"text": "12"}, {}]


def test_a_detachment_foretells_what_detaching_does(service):
    score(service, [{"text": "a"}], builtin("length"), code("def evaluate(text: str): return 1"))
    judge = service.links.attach("data", LinkSpec("judge", JUDGE, output=PASS_FAIL))
    service.links.attach("data", LinkSpec("twin", Shared(judge.evaluator.id)))
    foretold = {}
    for link in service.links.list("data"):
        plan, before = service.links.detachment(link.id), counts(service)
        service.links.detach([link.id], delete_prompts=True)
        gone = {table: before.get(table, 0) - counts(service).get(table, 0) for table in ("evaluators", "prompts")}
        assert gone == {"evaluators": plan.deletes_evaluator, "prompts": len(plan.prompts)}
        foretold[link.name] = (plan.deletes_evaluator, [other.name for other in plan.other_links], plan.finished)
    assert foretold == {
        "length": (False, [], 1),
        "check": (True, [], 1),
        "judge": (False, ["twin"], 0),
        "twin": (True, [], 0),
    }
