import pytest
from scoring import code, publish, score

from marksheet.model.benchmarks import CriteriaSpec
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import LinkSpec, Shared
from marksheet.model.output_configs import PASS_FAIL


def test_a_label_that_looks_like_another_labels_number_is_itself(local):
    publish(local, [{"n": 1}, {"n": 2}])
    stars = local.criteria.create(local.benchmarks.create("b", "data").id, CriteriaSpec("stars", {"5": 4, "4": 3}))
    local.labels.add("data", stars.key, {"0": "4", "1": 4})
    assert local.labels.get("data", stars.key) == {"0": "4", "1": "5"}


def test_naming_a_stored_evaluator_again_keeps_its_labels(local):
    publish(local, [{"n": 1}])
    link = local.links.attach("data", code("def evaluate(n: int): return 1", output=PASS_FAIL))
    _, results = score(local, None, LinkSpec(link.name, Shared(link.evaluator.id)))
    assert results[0]["label"] == "true"


def test_a_placeholder_that_mustache_would_not_fill_is_refused(local):
    publish(local, [{"topic": "a", "response": "b"}])
    judge = Judge((Message("system", "Grade {{topic}}."), Message("user", "Polite? {response}")), "openai/model")
    with pytest.raises(InvalidInput, match=r"Write \{\{response\}\}"):
        local.links.attach("data", LinkSpec("polite", judge, output=PASS_FAIL))
