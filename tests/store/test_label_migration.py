"""Labels of format 1. In its fixture, the run "first" has a judge of `n`, with the rows a and b labelled."""

import pytest
from old_stores import restore
from scoring import code, counts, score

from marksheet.model.output_configs import PASS_FAIL
from marksheet.service import Service

LABELS = {"a": "good", "b": "bad"}
OF_JUDGE = "FROM executions WHERE name = 'judge'"


def second_judge(column, value):
    """SQL that makes the run "stopped" another run of the judge on the labelled version, with one difference."""
    own = "WHERE run_id = (SELECT id FROM runs WHERE name = 'stopped')"
    copied = "link_id, kind, definition, mapping, output, name"
    return f"""
        UPDATE runs SET version_id = (SELECT version_id FROM runs WHERE name = 'first') WHERE name = 'stopped';
        UPDATE executions SET ({copied}) = (SELECT {copied} {OF_JUDGE}) {own};
        UPDATE executions SET {column} = '{value}' {own};
    """


def of(service, run, name="judge"):
    return service.labels.get("data", name, run=run)


def test_labels_and_their_sample_are_kept(url):
    restore("0001", url, "UPDATE labels SET user_id = 1 WHERE datapoint_id = '\"a\"'")
    with Service.open(url) as service:
        assert of(service, "first") == LABELS and counts(service)["labels"] == 2
        (found,) = service.analysis.agreement("first", evaluator="judge")
        assert (found.n, found.accuracy, found.notes, found.corrected.drawn) == (2, 0.5, [], 2)
        assert service.labels.get("data", "judge") == {}
        service.labels.add("data", "judge", {"a": "bad", "b": "good"}, run="first")
        # The first label of a is another person's, so the two now disagree.
        assert of(service, "first") == {"b": "good"}
        assert counts(service)["labels"] == 4 and service.upkeep.check().problems == []


def test_labels_that_may_have_been_for_either_of_two_outputs_wait_to_be_adopted(url):
    restore("0001", url, second_judge("mapping", '{"path_mapping": {"n": "text"}}'))
    with Service.open(url) as service:
        assert (of(service, "first"), of(service, "stopped")) == ({}, {})
        assert service.analysis.agreement("first", evaluator="judge")[0].adoptable == 2
        assert service.labels.adopt("first", "judge") == 2
        assert (of(service, "first"), of(service, "stopped")) == (LABELS, {})


def test_a_label_that_only_one_run_offered_was_given_for_that_run(tmp_path):
    other = '{"kind": "categorical", "values": [{"label": "yes", "score": 1}, {"label": "no", "score": 0}]}'
    restore("0001", url := str(tmp_path / "old.db"), second_judge("output", other))
    with Service.open(url) as service:
        assert (of(service, "first"), of(service, "stopped")) == (LABELS, {})


@pytest.mark.parametrize("kept_under", ["judge", "grader"])
def test_a_rename_in_format_1_gives_its_labels_back_to_past_runs(url, kept_under):
    renamed = "UPDATE dataset_evaluators SET name = 'grader' WHERE name = 'judge'"
    restore("0001", url, f"{renamed}; UPDATE labels SET name = '{kept_under}'")
    with Service.open(url) as service:
        assert of(service, "first") == service.labels.get("data", "grader", 1) == LABELS


def test_labels_that_had_no_evaluator_or_no_version_left_are_kept(tmp_path):
    script = "UPDATE labels SET name = 'later', version_id = 999, value = 'true'"
    restore("0001", url := str(tmp_path / "old.db"), script)
    with Service.open(url) as service:
        assert service.labels.get("data", "later", 1) == {"a": True, "b": True}
        run, _ = score(service, None, code("def evaluate(output: object): return True", "later", PASS_FAIL))
        assert of(service, run.id, "later") == {} and counts(service)["labels"] == 2
