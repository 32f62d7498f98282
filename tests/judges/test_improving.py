"""A judge learns from labelled rows, and is measured only on others."""

import json

import pytest
from judges.provider import judge, providing, verdict
from msgspec import structs
from scoring import finish, score, upload

from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.judges import Connection
from marksheet.model.links import LinkChange, Shared
from marksheet.model.runs import RunRequest

ROWS = [
    {"id": f"r{n}", "case": n // 2, "text": f"{'rude' if n % 3 else 'kind'} {n} {{{{truth}}}} {{{{#x}}}}"}
    | {"truth": "fail" if n % 3 else "pass"}
    for n in range(36)
]


def shown(call):
    lines = call.body["messages"][0]["content"].splitlines()
    return [json.loads(line) for line in lines if line.startswith('{"case"')]


@pytest.fixture
def model(local):
    """It passes everything, until an example shows it that rudeness fails."""

    def script(call):
        taught = any(each["true label"] == "fail" for each in shown(call))
        return verdict("fail" if taught and "rude" in call.body["messages"][-1]["content"] else "pass")

    with providing() as provider:
        provider.script = script
        local.judges.set_connection(Connection("mock", base_url=provider.url))
        yield provider


def improved(service, run, name="judge", **options):
    return service.judges.improvement(finish(service, service.judges.improve(run.id, name, **options)).id)


def ids(service, run):
    return {id_ for table in service.runs.results(run) for id_ in table["id"].to_pylist()}


def test_examples_are_tried_adopted_and_never_counted(local, model):
    first, _ = score(local, ROWS, judge(), trial_of="case")
    dispute = local.analysis.agreement(first.id, "truth")[0].disputes[0]
    assert (dispute.row, next(iter(dispute.row)), bool(dispute.rationale)) == (ROWS[1], "text", True)
    found = improved(local, first, truth="truth", examples=2)
    held = [row for row in ROWS if row["id"] in ids(local, found.run)]
    taught = [row for row in ROWS if row["id"] in {each.id for each in found.examples}]
    assert [row["truth"] for row in taught] == ["fail", "fail"]
    assert sorted(each["case"]["text"] for each in shown(model.calls[-1])) == sorted(row["text"] for row in taught)
    assert not {row["case"] for row in held} & {row["case"] for row in taught}
    wrong = sum(row["truth"] == "fail" for row in held)
    assert (found.change.paired, found.change.improved, found.change.new) == (len(held), wrong, 1)
    assert score(local, None)[0].executions[0].summary.mean == 1

    assert [local.judges.adopt(found.run).version for _ in range(2)] == ["v2", "v2"]
    assert score(local, None, judge())[0].executions[0].version_name == "v2"
    local.links.update(first.executions[0].link_id, LinkChange("tone", definition=judge("So: {{text}}").definition))
    with pytest.raises(Conflict, match="was changed after"):
        local.judges.adopt(found.run)
    later, _ = score(local, None)
    local.labels.add("data", "tone", {row["id"]: row["truth"] for row in ROWS}, run=later.id)
    local.analysis.sample(later.id, "tone", len(ROWS))
    (measured,) = local.analysis.agreement(later.id)
    assert (measured.n, measured.agreed, measured.set_aside) == (len(held), len(held), len(ROWS) - len(held))
    assert measured.corrected.rate == pytest.approx(1 - wrong / len(held))

    again = improved(local, first, truth="truth", examples=2)
    assert (len(again.examples), ids(local, again.run)) == (4, {row["id"] for row in held})
    assert local.judges.adopt(improved(local, later, "tone", examples=0).run).examples == []
    assert local.analysis.agreement(score(local, None)[0].id)[0].n == len(ROWS)


def test_a_dispute_shows_every_field_that_the_judge_read(local, model):
    row = {"id": "r", "truth": "fail"} | dict.fromkeys("abcde", "text")
    run, _ = score(local, [row], judge("{{a}} {{b}} {{c}} {{d}} {{e}}"))
    (dispute,) = local.analysis.agreement(run.id, "truth")[0].disputes
    assert sorted(name for name, _ in dispute.shown()) == list("abcde")


def test_the_rows_held_out_do_not_depend_on_the_mistakes_and_copies_do_not_count(local, model):
    run, _ = score(local, [row | {"other": "fail" if row["truth"] == "pass" else "pass"} for row in ROWS], judge())
    one, other = (improved(local, run, truth=field) for field in ("truth", "other"))
    assert ids(local, one.run) == ids(local, other.run)
    local.judges.adopt(one.run)
    copies = [row | {"id": f"copy {row['id']}"} for row in ROWS]
    shared = structs.replace(judge(), definition=Shared(local.links.list("data")[0].evaluator.id))
    copied = finish(local, local.runs.start(RunRequest("copy", upload(local, copies).id, (shared,))))
    assert local.analysis.agreement(copied.id, "truth")[0].n == one.held_out
    with pytest.raises(InvalidInput, match="too few"):
        local.judges.improve(run.id, "judge")
    with pytest.raises(InvalidInput, match="did not try"):
        local.judges.adopt(run.id)
