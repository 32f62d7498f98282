"""Several people label one sample."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from scoring import code, score
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.proportion import proportion_confint

from marksheet.model.errors import Conflict
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.service import Service
from marksheet.stats.agreement import rate_with_gaps, usable_start

ROWS = [{"id": f"r{n}", "n": n} for n in range(40)]
PASS_FAIL = OutputConfig("categorical", values=(Choice("pass", 1), Choice("fail", 0)))
EVEN = "def evaluate(n: int): return 1 - n % 2"


def team(service, size=20):
    """The sample's ids in run 1, and the service as three members."""
    score(service, ROWS, code(EVEN, output=PASS_FAIL))
    users = [service.accounts.add_user(name) for name in ("ann", "bob", "cy")]
    ids = [row.id for row in service.analysis.sample(1, "check", size)]
    return ids, *(Service(replace(service._context, user=user)) for user in users)


def give(who, labels, run=1, **options):
    return who.labels.add("data", "check", labels, run=run, **options)


def dealt(who, **options):
    return who.labelling.deal(1, "check", **options).at


def state(service, run=1):
    (row,) = service.labelling.at(run, "check", [0])
    return row.state, row.label


def test_people_who_label_at_once_through_two_services_get_different_rows(service, url):
    ids, ann, bob, cy = team(service)

    def work(who):
        while (at := dealt(who)) is not None:
            give(who, {ids[at]: "pass"})

    with Service.open(url) as other, ThreadPoolExecutor() as pool:
        list(pool.map(work, [ann, cy, Service(replace(other._context, user=bob._context.user))]))
    rows = service.labelling.rows(1, "check").rows
    assert {row.id: len(row.opinions) for row in rows} == dict.fromkeys(ids, 1)


def test_a_row_that_is_skipped_or_left_goes_to_another(service, monkeypatch):
    ids, ann, bob, cy = team(service, 3)
    assert [dealt(ann), dealt(bob), dealt(ann)] == [0, 1, 0]
    ann.labelling.skip(1, "check", ids[0])
    assert [dealt(ann), dealt(cy)] == [2, 0]
    give(ann, {ids[2]: "pass"})
    assert ((turn := ann.labelling.deal(1, "check")).at, turn.with_others, turn.before) == (None, 0, 2)
    monkeypatch.setattr("marksheet.store.deals.KEPT_FOR", timedelta(0))
    assert dealt(ann) == 1
    give(ann, {ids[1]: "pass"})
    assert dealt(ann) == 0
    give(bob, {ids[1]: "fail"})
    assert [each.author for each in service.labelling.rows(1, "check", True).rows[0].opinions] == ["ann", "bob"]
    assert ((turn := cy.labelling.deal(1, "check", second=True)).at, turn.own) == (2, None)
    assert [row.own for row in bob.analysis.sample(1, "check")] == [None, "fail", None]


def test_only_a_settlement_decides_a_disagreement(service):
    _, ann, bob, cy = team(service)
    for who, label, settle, expected in [
        (ann, "pass", False, ("labelled", "pass")),
        (bob, 1, False, ("labelled", "pass")),
        (bob, "fail", False, ("disagreed", None)),
        (ann, "pass", False, ("disagreed", None)),
        (ann, "fail", True, ("settled", "fail")),
        (ann, True, False, ("settled", "fail")),
        (cy, "fail", False, ("settled", "fail")),
        (cy, "pass", False, ("disagreed", None)),
        (bob, "pass", True, ("settled", "pass")),
    ]:
        give(who, {"r0": label}, settle=settle)
        assert state(service) == expected
        assert service.labels.get("data", "check", run=1).get("r0") == expected[1]


def test_someone_who_works_alone_corrects_their_labels_on_a_page_and_by_the_command(service):
    score(service, ROWS, code(EVEN, output=PASS_FAIL))
    ids = [row.id for row in service.analysis.sample(1, "check", 2)]
    give(service, dict.fromkeys(ids, "pass"))
    served = Service(replace(service._context, user=service.accounts.add_user("admin", "admin")))
    assert served.labelling.deal(1, "check").second_opinions == 0
    give(served, {ids[0]: "fail"})
    assert [row.own for row in service.analysis.sample(1, "check")] == ["fail", "pass"]
    give(served, {ids[1]: "pass"})
    # The correction is given for a later version of the judge, so it is stored beside the first label.
    score(service, None, code(EVEN + " + 0", output=PASS_FAIL))
    give(service, {ids[1]: "fail"}, run=2)
    service.accounts.add_user("ann")
    assert service.labels.get("data", "check", run=2) == dict.fromkeys(ids, "fail")
    assert service.analysis.agreement(2)[0].people is None
    give(service, {ids[0]: "pass"})
    assert service.labelling.rows(1, "check").disagreed == 1


def test_a_change_overrules_nothing_that_was_not_seen(service):
    _, ann, bob, cy = team(service)
    for _ in range(2):
        give(ann, {"r0": "pass"}, seen=0)
    with pytest.raises(Conflict, match="You just gave"):
        give(ann, {"r0": "fail"}, seen=0)
    give(bob, {"r0": "fail"}, seen=0)
    seen = service.labelling.at(1, "check", [0])[0].seen
    give(cy, {"r0": "fail"}, settle=True, seen=seen)
    with pytest.raises(Conflict, match="Someone else"):
        give(ann, {"r0": "pass"}, settle=True, seen=seen)
    assert state(service) == ("settled", "fail")


def test_adopted_labels_keep_their_authors_and_their_disagreement(local):
    _, ann, bob, cy = team(local)
    give(ann, {"r0": "pass"})
    give(bob, {"r0": "fail"})
    wider = OutputConfig("categorical", values=(*PASS_FAIL.values, Choice("maybe", 0.5)))
    score(local, None, code(EVEN, output=wider))
    assert (state(local, 2)[0], cy.labels.adopt(2, "check"), state(local, 2)[0]) == ("unlabelled", 1, "disagreed")
    assert [each.author for each in local.labelling.at(2, "check", [0])[0].opinions] == ["ann", "bob"]


def test_agreement_between_people_and_the_rate_with_gaps(service):
    ids, ann, bob, _ = team(service, 40)
    first = {id_: int(id_[1:]) % 3 > 0 for id_ in ids}
    second = {id_: first[id_] ^ (place in (2, 5)) for place, id_ in enumerate(ids[1:21], 1)}
    give(ann, {id_: first[id_] for id_ in ids[:0:-1]})
    give(bob, second)
    (found,) = service.analysis.agreement(1)
    kappa = cohen_kappa_score([first[id_] for id_ in second], list(second.values()))
    assert (found.n, found.disagreed, found.corrected.labelled) == (37, 2, 37)
    assert [(p.one, p.other, p.n, p.agreed, p.kappa) for p in found.people.pairs] == [
        ("ann", "bob", 20, 18, pytest.approx(kappa))
    ]
    assert found.people.ci == pytest.approx(proportion_confint(18, 20, method="wilson"))
    passes = sum(first[id_] for place, id_ in enumerate(ids) if place not in (0, 2, 5))
    for label in (False, True):
        give(ann, {ids[place]: label for place in (0, 2, 5)}, settle=True)
        (closed,) = service.analysis.agreement(1, disputes=40)
        assert (closed.corrected.rate, closed.people) == (pytest.approx((passes + 3 * label) / 40), found.people)
        assert found.corrected.ci[label] == pytest.approx(closed.corrected.ci[label])
    assert service.analysis.agreement(1, disputes=3, offset=4)[0].disputes == closed.disputes[4:7]
    assert closed.disputed == len(closed.disputes) == 40 - closed.agreed


@pytest.mark.parametrize(("size", "rate"), [(30, 0.5), (30, 0.98), (100, 0.8), (300, 0.7), (300, 0.95)])
def test_the_rate_covers_although_the_failing_rows_are_skipped_or_argued_over(size, rate):
    """Six in ten failing rows get no truth, and the last five rows dealt come back in any order."""
    random, covered, if_dropped = np.random.default_rng(size), [], []
    for _ in range(300):
        truth = random.random(2000) < rate
        judged = np.where(random.random(2000) < 0.85, truth, True) * 1.0
        hard = ~truth[:size] & (random.random(size) < 0.6)
        missing = (hard & (random.random(size) < 0.5)) | ((np.arange(size) >= size - 5) & (random.random(size) < 0.5))
        reach = usable_start(~missing)
        known = ~(hard | missing)[:reach]
        if known.sum() >= 10:
            low, high = rate_with_gaps(np.where(known, truth[:reach], np.nan), judged[:reach], judged[reach:])[1]
            covered.append(low <= rate <= high)
            low, high = rate_with_gaps(truth[:reach][known] * 1.0, judged[:reach][known], judged[reach:])[1]
            if_dropped.append(low <= rate <= high)
    assert len(covered) > 280 and np.mean(covered) >= 0.93
    assert rate > 0.9 or np.mean(if_dropped) < 0.93


def test_stray_labels_far_ahead_wait():
    assert [usable_start(np.array([mark == "x" for mark in marks])) for marks in ("xx-xx---x", "-x", "--x")] == [
        5,
        2,
        0,
    ]
