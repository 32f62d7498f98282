"""Pages of a slice's members and of labels."""

from functools import partial

import pytest
from scoring import publish
from sqlalchemy import Engine, event

from marksheet.model.benchmarks import Rule

ROWS = [{"id": f"r{n:03}", "n": n, "third": n % 3 == 0} for n in range(300)]

pytestmark = pytest.mark.usefixtures("small_blocks")


def walked(page_from):
    pages = [page_from(0, 7)]
    while pages[-1].more:
        assert len(pages[-1].items) == 7
        pages.append(page_from(pages[-1].items[-1].position + 1, 7))
    return [(each.id, each.label) for page in pages for each in page.items]


def test_pages_give_each_member_and_each_valid_label_once(service):
    publish(service, ROWS)
    thirds = [row["id"] for row in ROWS[::3]]
    for name, given in {"ruled": {"rule": Rule("third", "==", True)}, "listed": {"ids": thirds}}.items():
        made = service.slices.create("data", name, **given)
        assert walked(partial(service.slices.page, made.id)) == [(id_, None) for id_ in thirds]
    service.labels.add("data", "check", {row["id"]: row["n"] for row in ROWS})
    publish(service, [row if row["n"] % 20 == 0 else row | {"changed": 1} for row in ROWS])
    kept = [(row["id"], row["n"]) for row in ROWS[::20]]
    assert walked(partial(service.labels.page, "data", "check", None)) == kept


def test_a_page_of_members_reads_only_its_own_blocks(local):
    def note(connection, cursor, statement, *_):
        loads.append(statement.startswith("SELECT blocks.narrow"))

    publish(local, ROWS)
    made, loads = local.slices.create("data", "ruled", rule=Rule("third", "==", True)), []
    event.listen(Engine, "before_cursor_execute", note)
    try:
        page = local.slices.page(made.id, 150, 2)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert [each.id for each in page.items] == ["r150", "r153"]
    assert 1 <= sum(loads) <= 2 < len(list(local.datasets.blocks("data")))
