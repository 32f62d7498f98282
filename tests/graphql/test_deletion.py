from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from scoring import counts

from marksheet.store import links

SLOW = "import time\ndef evaluate(output):\n    time.sleep(50)\n"


def pair(api, kind):
    first = api.attach(kind, api.dataset("one"))
    return first, api.attach(kind, api.dataset("two"), evaluatorId=first["evaluator"]["id"])


def at_once(*calls):
    barrier = Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        return [pool.submit(lambda call=call: (barrier.wait(), call())[1]) for call in calls]


def test_a_builtin_outlives_its_links(api):
    for link in pair(api, "Builtin"):
        assert api.detach(link) == [link["id"]]
        assert not api.exists(link["id"])
        assert not api.exists(link["project"]["id"])
        assert api.exists(api.builtin())


@pytest.mark.parametrize("kind", ["Code", "Llm"])
def test_a_definition_goes_with_its_last_link(api, kind):
    first, second = pair(api, kind)
    api.detach(first, deleteAssociatedPrompt=True)
    assert api.node(second["id"], api.link_fields) == second
    api.detach(second)
    assert not api.exists(first["evaluator"]["id"])


@pytest.mark.parametrize("kind", ["Code", "Llm"])
def test_a_definition_goes_when_one_call_deletes_all_its_links(api, kind):
    api.detach(*pair(api, kind), deleteAssociatedPrompt=True)
    assert not {"evaluators", "evaluator_versions", "prompts", "projects"} & counts(api.service).keys()


def test_a_prompt_stays_unless_asked_for(api):
    api.detach(link := api.attach("Llm", api.dataset()))
    assert api.exists(link["evaluator"]["prompt"]["id"])


def test_a_prompt_stays_while_another_definition_uses_it(api):
    first = api.attach("Llm", dataset := api.dataset())
    version, prompt = (first["evaluator"][part]["id"] for part in ("promptVersion", "prompt"))
    second = api.attach("Llm", dataset, "other", promptVersionId=version, outputConfigs=api.labels())
    api.detach(first, deleteAssociatedPrompt=True)
    assert api.exists(prompt)
    api.detach(second, deleteAssociatedPrompt=True)
    assert not api.exists(prompt)


def test_an_id_of_the_wrong_type_refuses_the_call_and_unknown_ids_are_skipped(api):
    link = api.attach("Code", api.dataset())
    with pytest.raises(api.Refused, match=r"BAD_REQUEST: .*id of a CodeEvaluator"):
        api.detach(link, link["evaluator"])
    assert api.detach({"id": api.id("DatasetEvaluator", 10**9)}, link, link) == [link["id"]]


def test_two_callers_deleting_the_last_two_links_leave_no_orphan(api):
    for _ in range(5):
        both = pair(api, "Llm")
        done = at_once(*(lambda link=link: api.detach(link, deleteAssociatedPrompt=True) for link in both))
        assert [each.result() for each in done] == [[link["id"]] for link in both]
        assert not {"evaluators", "prompts", "projects"} & counts(api.service).keys()


def test_an_attach_that_races_a_delete_keeps_the_definition_or_fails_cleanly(api):
    dataset = api.dataset()
    for _ in range(8):
        link = api.attach("Code", dataset)
        shared = link["evaluator"]["id"]
        attached, detached = at_once(
            lambda shared=shared: api.attach("Code", dataset, "late", evaluatorId=shared),
            lambda link=link: api.detach(link),
        )
        assert detached.result() == [link["id"]]
        if attached.exception():
            assert str(attached.exception()).startswith("NOT_FOUND")
        else:
            assert api.node(shared, "sourceCode") == {"sourceCode": api.source}
            api.detach(attached.result())
        assert not {"evaluators", "projects"} & counts(api.service).keys()


def test_postgresql_deletes_in_one_statement_and_sqlite_selects_first(api, statements):
    numbers, db = [api.number(link["id"]) for link in pair(api, "Llm")], api.service._context.db
    with db.write() as tx:
        statements.clear()
        assert links.delete(tx, numbers, True) == numbers
    verbs = [statement.split()[0] for statement in statements]
    assert (verbs[0], verbs[-1]) == ("SELECT", "DELETE") if db.is_sqlite else verbs == ["WITH"]
    assert not {"evaluators", "prompts", "projects", "dataset_evaluators"} & counts(api.service).keys()


def test_a_running_execution_is_cancelled_and_a_finished_one_stays_readable(api):
    link = api.attach("Code", dataset := api.dataset())
    finished = api.finish(api.start(dataset))
    api.update("Code", link, sourceCode=SLOW)
    running = api.start(dataset)["executions"][0]["id"]
    api.detach(link)
    assert api.node(running, "status") == {"status": "CANCELLED"}
    assert api.node(finished, "status datasetEvaluator { id } results { edges { node { score } } }") == {
        "status": "COMPLETED",
        "datasetEvaluator": None,
        "results": {"edges": [{"node": {"score": 1}}] * 2},
    }


def test_deleting_a_dataset_applies_the_same_rules_and_leaves_nothing(api):
    before = counts(api.service)
    first, second = pair(api, "Code")
    one, two = first["dataset"]["id"], second["dataset"]["id"]
    api.finish(api.start(one))
    with pytest.raises(api.Refused, match=r"CONFLICT: .*force"):
        api.mutate("deleteDataset", "dataset { id }", datasetId=one)
    api.mutate("deleteDataset", "dataset { id }", datasetId=one, force=True)
    assert api.exists(first["evaluator"]["id"])
    api.attach("Builtin", two, "builtin")
    api.mutate("deleteDataset", "dataset { id }", datasetId=two)
    assert counts(api.service) == before
    assert api.exists(api.builtin())
