"""The calls that a judge needs for each row, with the verdicts that the cache has for them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.judge.prompt import Prompt, Question
from marksheet.llm.cache import Cache
from marksheet.llm.client import Call
from marksheet.llm.completions import Request
from marksheet.model.errors import RowError
from marksheet.model.judges import Connection, Verdict
from marksheet.store.database import Database

_ROWS_AT_ONCE = 256

Batches = Iterable[tuple[Rows, Indexes]]


class Item(NamedTuple):
    """A row that is ready to judge, with a call for each question."""

    position: int
    id: str
    questions: list[Question] | RowError
    calls: list[Call[Verdict]]


def prepared(db: Database | None, connection: Connection, prompt: Prompt, batches: Batches) -> Iterator[list[Item]]:
    """Rows with their calls, a few at a time. Without a database, nothing is looked up."""
    model, parameters, schema = prompt.judge.model, prompt.judge.parameters, prompt.schema
    cache = Cache(db, connection, Request(model, (), parameters, schema), Verdict)
    for rows, positions in batches:
        every = zip(positions.tolist(), rows.ids, prompt.questions(rows))
        while some := list(islice(every, _ROWS_AT_ONCE)):
            keyed = [
                [] if isinstance(asked, RowError) else [(q.messages, cache.key(q.messages, q.repeat)) for q in asked]
                for _, _, asked in some
            ]
            found = cache.find([key for own in keyed for _, key in own])
            yield [
                Item(
                    position,
                    id_,
                    asked,
                    [
                        Call(Request(model, sent, parameters, schema), position, id_, key, found.get(key))
                        for sent, key in own
                    ],
                )
                for (position, id_, asked), own in zip(some, keyed)
            ]
