"""The short way through a list answers as the library's own executor does, errors and cost included."""

import asyncio
from types import SimpleNamespace

import pytest
import strawberry
from strawberry.scalars import JSON

from marksheet.server.graphql import limits
from marksheet.server.graphql.plain_lists import Executor


@strawberry.type
class Item:
    id: str = strawberry.field(name="datapointId")
    score: float | None = None
    metadata: JSON | None = None
    inner: "Item | None" = None

    @strawberry.field
    def loud(self) -> str:
        return self.id.upper()


@strawberry.type
class Query:
    items: list[Item | None]


GOOD = [Item(id="a", score=1, metadata={"k": [1]}), None, Item(id="b", inner=Item(id="c", score=0.5))]
PLAIN = """{ items { __typename n: score datapointId @skip(if: true) inner { score } ...F } }
    fragment F on Item { metadata inner { datapointId } }"""


def ask(executor, query, items):
    schema = strawberry.Schema(Query, extensions=[limits.Meter], execution_context_class=executor)
    context = SimpleNamespace(resolved=0)
    result = asyncio.run(schema.execute(query, None, context, Query(items=items)))
    return repr(result.data), [each.formatted for each in result.errors or ()], context.resolved


@pytest.mark.parametrize("cost", [1000, 5])
@pytest.mark.parametrize("query", [PLAIN, "{ items { datapointId loud } }"])
@pytest.mark.parametrize("more", [[], [Item(id="d", score=float("inf"))], [Item(id="e", inner=Item(id=None))]])
def test_the_answer_is_that_of_the_library(monkeypatch, cost, query, more):
    monkeypatch.setattr(limits, "COST", cost)
    assert ask(Executor, query, GOOD + more) == ask(None, query, GOOD + more)


def test_plain_fields_are_not_resolved_one_by_one():
    resolved = []

    class Watched(Executor):
        def execute_field(self, parent, *more):
            resolved.append(parent.name)
            return super().execute_field(parent, *more)

    assert ask(Watched, PLAIN, GOOD)[1:] == ([], 11)
    assert resolved == ["Query"]
