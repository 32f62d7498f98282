"""Each series of an evaluator has labels, a sample and a question of its own."""

import pytest
from scoring import code, publish, score
from series import BETTER, SOURCE

from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.links import LinkChange


def scored(service, source=SOURCE, rows=BETTER):
    return score(service, rows, code(source, "quality"))[0]


def label(service, run, name, labels, **options):
    return service.labels.add("data", name, labels, run=run.id, **options)


def test_labels_and_samples_of_one_series_say_nothing_of_another(service):
    run = scored(service)
    exact = service.analysis.sample(run.id, "quality.exact", 3)
    assert service.analysis.sample(run.id, "quality.length") == []
    assert len(service.analysis.sample(run.id, "quality.length", 2)) == 2
    assert service.analysis.sample(run.id, "quality.exact") == exact

    label(service, run, "quality.exact", {"a": True, "b": False})
    assert service.labels.get("data", "quality.length", run=run.id) == {}
    assert service.labels.get("data", "quality.exact") == {"a": True, "b": False}
    (found,) = service.analysis.agreement(run.id, evaluator="quality.exact")
    assert (found.name, found.n, found.agreed) == ("quality.exact", 2, 1)
    with pytest.raises(NotFound, match=r"Name one of: quality\.exact, quality\.length"):
        label(service, run, "quality", {"a": True})


def test_a_sheet_of_one_series_is_refused_for_another(local):
    run = scored(local)
    stamps = local.labels.stamps(run.id, "quality.exact", ["a"])
    with pytest.raises(InvalidInput, match=r"for another evaluator than 'quality\.length'"):
        label(local, run, "quality.length", {"a": 1}, stamps=stamps)
    assert label(local, run, "quality.exact", {"a": 1}, stamps=stamps) == 1


def test_labels_come_before_the_first_run_and_follow_a_rename(local):
    publish(local, BETTER)
    local.labels.add("data", "quality.length", {"a": 5})
    run = scored(local, rows=None)
    assert local.labels.get("data", "quality.length", run=run.id) == {"a": 5}
    local.links.update(run.executions[0].link_id, LinkChange(name="renamed"))
    later = score(local, None)[0]
    assert local.labels.get("data", "renamed.length", run=later.id) == {"a": 5}
    compared = local.analysis.compare(run.id, later.id).evaluators
    assert [(each.name, each.paired) for each in compared] == [("renamed.exact", 4), ("renamed.length", 4)]


def test_a_new_question_of_one_series_leaves_the_others_their_labels(service):
    first = scored(service)
    for name in ("quality.exact", "quality.length"):
        label(service, first, name, {"a": 1})
    second = scored(service, SOURCE.replace("len(output)", "len(output.split())"))
    assert service.labels.new_question(second.id, "quality.length") == 1
    held = {
        (run.id, key): service.labels.get("data", f"quality.{key}", run=run.id)
        for run in (first, second)
        for key in ("exact", "length")
    }
    assert [place for place, labels in held.items() if not labels] == [(second.id, "length")]
