"""What makes two questions the same, so that a verdict is paid for once."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.judge.prompt import Prompt, Question
from marksheet.llm.providers import endpoint
from marksheet.model.errors import RowError
from marksheet.model.judges import Connection, Verdict
from marksheet.store import judges
from marksheet.store.database import Database

_ROWS_AT_ONCE = 256
_encode = msgspec.json.Encoder(order="sorted").encode


class Item(NamedTuple):
    """A row that is ready to judge. `keys` and `cached` have an entry for each question."""

    position: int
    id: str
    questions: list[Question] | RowError
    keys: list[str]
    cached: list[Verdict | None]


def prepared(
    db: Database | None, connection: Connection, prompt: Prompt, batches: Iterable[tuple[Rows, Indexes]]
) -> Iterator[list[Item]]:
    """Rows with their questions, a few at a time. Without a database, nothing is looked up."""
    judge = prompt.judge
    setting = _encode([connection.protocol, endpoint(connection), judge.model, judge.parameters, prompt.schema])

    def key(question: Question) -> str:
        return hashlib.sha256(setting + _encode([question.messages, question.repeat])).hexdigest()[:40]

    for rows, positions in batches:
        every = zip(positions.tolist(), rows.ids, prompt.questions(rows))
        while some := list(islice(every, _ROWS_AT_ONCE)):
            keys = [[] if isinstance(asked, RowError) else list(map(key, asked)) for _, _, asked in some]
            found: dict[str, Verdict] = {}
            if db:
                with db.read() as tx:
                    found = judges.cached(tx, [each for own in keys for each in own])
            yield [Item(*row, own, list(map(found.get, own))) for row, own in zip(some, keys)]
