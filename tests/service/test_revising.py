"""Saving a link: stale changes, shared evaluators, paths that lead nowhere, and what an upload would do."""

import pytest
from judges.provider import judge
from msgspec import structs
from scoring import builtin, code, column, counts, publish, score, upload

from marksheet.model.datasets import Effect
from marksheet.model.errors import Conflict, InvalidInput, NotFound
from marksheet.model.evaluators import Code, Grants
from marksheet.model.links import InputMapping, LinkChange, LinkSpec, Revision, Shared

ROWS = [{"text": "a", "gold": "a", "reply": {"text": "a"}}]
MODEL = "openai/m"


def source(parameters):
    return Code(f"def evaluate({parameters}): return 1")


def share(service, link, name, **paths):
    publish(service, ROWS, name)
    return service.links.attach(name, LinkSpec("shared", Shared(link.evaluator.id), InputMapping({}, paths)))


def test_a_change_that_is_based_on_an_earlier_state_is_refused(service):
    publish(service, ROWS)
    link = service.links.attach("data", code("def evaluate(text: str): return 1"))
    other = share(service, link, "other")
    for changed, theirs in (
        (link, LinkChange(definition=source("text: str, more=1"))),
        (other, LinkChange(definition=source("text: str, more=2"))),
        (link, LinkChange(mapping=InputMapping({}, {"text": "gold"}))),
        (link, LinkChange(output=judge().output)),
        (link, LinkChange(name="renamed")),
    ):
        now, version = service.links.get(link.id), service.evaluators.versions(link.evaluator.id)[-1]
        mine = LinkChange(based_on=Revision(now.name, now.mapping, now.output, now.description, version.id))
        service.links.update(link.id, mine)
        service.links.update(changed.id, theirs)
        before = counts(service)
        with pytest.raises(Conflict, match="was changed after"):
            service.links.update(link.id, structs.replace(mine, definition=source("text: str")))
        assert counts(service) == before


def test_a_judges_labels_go_with_its_prompt(local):
    publish(local, ROWS)
    link = local.links.attach("data", judge(model=MODEL))
    rude = judge("Rude? {{text}}", ("rude", "polite"), model=MODEL)
    turned = rude.output.directed("MINIMIZE")
    local.links.update(link.id, LinkChange(definition=rude.definition, output=rude.output))
    local.links.update(link.id, LinkChange(output=turned))
    follower, chooser = share(local, link, "follower"), share(local, link, "chooser")
    assert follower.output == turned

    own = local.links.update(chooser.id, LinkChange(output=judge(labels=("x", "y")).output)).output
    long = judge("Long? {{text}}", ("long", "short"), model=MODEL)
    local.links.update(link.id, LinkChange(definition=long.definition, output=long.output))
    assert [local.links.get(each.id).output for each in (link, follower, chooser)] == [long.output, long.output, own]
    assert share(local, link, "late").output == long.output


@pytest.mark.parametrize(
    ("was", "now", "paths"),
    [
        ("text: str", "answer: str", {}),
        ("text: str", "answer: str", {"text": "gold"}),
        ("gold, text=''", "gold, answer=''", {}),
        ("text: str", "text: str, answer: str", {}),
    ],
)
def test_a_version_that_would_break_another_dataset_needs_a_choice(local, was, now, paths):
    publish(local, ROWS)
    link = local.links.attach("data", LinkSpec("check", source(was)))
    other = share(local, link, "other", **paths)
    change = LinkChange(definition=source(now), mapping=InputMapping({}, {"answer": "gold"}))
    with pytest.raises(Conflict, match="would break 'shared' on the dataset 'other'"):
        local.links.update(link.id, change)
    copy = local.links.update(link.id, structs.replace(change, reach="copy"))
    assert [v.definition for v in local.evaluators.versions(copy.evaluator.id)] == [source(now)]
    assert [v.definition for v in local.evaluators.versions(other.evaluator.id)] == [source(was)]
    share(local, other, "third", **paths)
    local.links.update(other.id, structs.replace(change, reach="regardless"))
    assert local.evaluators.versions(other.evaluator.id)[-1].definition == source(now)


def test_a_path_or_a_connection_that_leads_nowhere_is_refused_on_saving(local):
    local.datasets.create("empty")
    local.links.attach("empty", builtin("exact_match", actual="reply.txt"), "everything")
    publish(local, ROWS)
    with pytest.raises(InvalidInput, match=r"'reply\.txt', which no row has.*Did you mean 'reply\.text'"):
        local.links.attach("data", builtin("exact_match", actual="reply.txt"))
    with pytest.raises(InvalidInput, match="Did you mean 'gold'"):
        local.links.attach("data", builtin("exact_match", expected="glod"), "everything")
    with pytest.raises(NotFound, match="Did you mean 'openai'"):
        local.links.attach("data", judge(model="opneai/m"))
    assert local.links.list("data") == []

    # A task may write any field, and what was accepted once does not block other changes.
    local.links.attach("data", builtin("exact_match", "usual", actual="output.text"), "everything")
    link = local.links.attach("data", builtin("exact_match", actual="answer"))
    local.links.update(link.id, LinkChange(mapping=link.mapping), "everything")
    with pytest.raises(InvalidInput, match="no row has"):
        local.links.update(link.id, LinkChange(mapping=InputMapping({}, {"actual": "reply.txt"})))
    link = local.links.attach("data", judge(model=MODEL))
    with pytest.raises(NotFound, match="does not exist"):
        local.links.update(link.id, LinkChange(definition=judge(model="opneai/m").definition))


def test_grants_outlast_a_change_of_limits_and_no_other(local):
    publish(local, ROWS)
    link, grants = local.links.attach("data", LinkSpec("check", first := source("text: str"))), Grants(network=True)
    local.evaluators.grant(link.evaluator.id, grants)
    for definition in (structs.replace(first, timeout=5, memory_mb=512), source("gold: str"), first):
        local.links.update(link.id, LinkChange(definition=definition))
    assert [v.grants for v in local.evaluators.versions(link.evaluator.id)] == [grants, grants, Grants(), Grants()]


def test_an_input_can_keep_its_default_beside_a_field_of_its_name(local):
    spec = code("def evaluate(text, weight=0.25): return weight")
    kept = structs.replace(spec, name="kept", mapping=InputMapping(defaulted=("weight",)))
    _, results = score(local, [{"text": "a", "weight": 9}], spec, kept)
    assert column(results, "score") == [9, 0.25]


def test_the_effect_of_an_upload_is_known_before_it_is_saved(local):
    def effect(rows, merging="replace", name="data"):
        return local.datasets.effect(upload(local, rows).id, name, merging)

    publish(local, [{"id": id_, "n": 1} for id_ in "abcdefg"])
    rows = [{"n": 1, "id": "a"}, {"id": "b", "n": 2}, {"id": "c", "n": True}]
    assert effect([*rows, *({"id": id_} for id_ in "xyz")]) == Effect(1, added=3, changed=2, dropped=4, kept=1)
    assert effect([{"id": "a", "n": 1, "split": "test"}]) == Effect(1, changed=1, dropped=6)
    assert effect([{"id": "x"}], "append") == Effect(1, added=1, kept=7)
    assert effect([{"id": "b", "m": None}], "join") == Effect(1, changed=1, kept=6)
    assert effect([{"id": id_, "n": 1 + (id_ < "c")} for id_ in "abcdefg"], "join") == Effect(1, changed=2, kept=5)
    for merging, problem in (("append", "already has the id 'a'"), ("join", "lacks the row 'd'")):
        with pytest.raises(InvalidInput, match=problem):
            effect(rows, merging)
    publish(local, [{"n": n} for n in (1, 1, 2, 3)], "numbered")
    assert effect([{"n": n} for n in (9, 3, 1)], name="numbered") == Effect(1, 1, 0, 2, 2, by_id=False)
    assert len(local.datasets.versions("data")) == 1
