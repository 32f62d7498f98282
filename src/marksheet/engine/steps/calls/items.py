"""The calls that a step needs for each row, with the answers that the cache has for them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.dialogue import Form, Question, Script
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.scorer import Plan
from marksheet.llm.cache import Cache
from marksheet.llm.calls import Call, Reader
from marksheet.llm.completions import Request
from marksheet.model.errors import RowError
from marksheet.model.judges import Connection
from marksheet.store.database import Database

_ROWS_AT_ONCE = 256

Batches = Iterable[tuple[Rows, Indexes]]


@dataclass(slots=True)
class Item:
    """A row on its way. It has the `calls` that it needs next or, once it needs none, its `outcome`."""

    position: int
    id: str
    script: Script
    calls: list[Call[Any]] = field(default_factory=list)
    outcome: Any = None
    sequel: str = ""


class Asking:
    """Takes the rows of one step through their scripts. Without a database, nothing is looked up."""

    def __init__(self, db: Database | None, connection: Connection, plan: Plan) -> None:
        start = (kind := kind_of(plan.definition)).start()
        assert isinstance(start, CallsModel)
        self.start, self.dialogue, self.connection = start, kind.dialogue(plan), connection
        self._db = db
        self._forms: dict[Form[Any], tuple[Request, Reader[Any], Cache[Any]]] = {}

    def items(self, batches: Batches) -> Iterator[list[Item]]:
        """Rows with their first calls, a few at a time."""
        for rows, positions in batches:
            every = map(Item, positions.tolist(), rows.ids, self.dialogue.scripts(rows))
            while some := list(islice(every, _ROWS_AT_ONCE)):
                self.look_up([item for item in some if self.advance(item, None)])
                yield some

    def advance(self, item: Item, answers: list[Any] | None) -> bool:
        """Give a row the answers to its calls, or None to begin. Returns whether it needs more calls."""
        item.calls, item.sequel = [], ""
        try:
            if error := next((answer for answer in answers or () if isinstance(answer, RowError)), None):
                raise error
            questions = next(item.script) if answers is None else item.script.send(answers)
            while not questions:
                questions = item.script.send([])
            item.calls = [self._call(item, question) for question in questions]
            item.sequel = questions[-1].sequel
        except StopIteration as end:
            item.outcome = end.value
        except RowError as problem:
            item.outcome = problem.with_traceback(None)
        return bool(item.calls)

    def look_up(self, items: Sequence[Item]) -> None:
        """Fill in the answers that the cache has. It reads the store, so it is not for the event loop."""
        calls = [call for item in items for call in item.calls]
        found: dict[str | None, Any] = {}
        for _, reader, cache in list(self._forms.values()):
            found.update(cache.find([call.key for call in calls if call.reader is reader and call.key]).items())
        for item in items if found else ():
            item.calls = [call._replace(cached=found.get(call.key)) for call in item.calls]

    def _call(self, item: Item, question: Question) -> Call[Any]:
        messages, form, repeat, _ = question
        if form not in self._forms:
            template = Request(self.start.model, (), self.start.parameters, form.schema, form.tools, self.start.embeds)
            cache = Cache(self._db, self.connection, template, form.answer)
            self._forms.setdefault(form, (template, Reader(form.read, form.label), cache))
        template, reader, cache = self._forms[form]
        return Call(template._replace(messages=messages), reader, item.position, item.id, cache.key(messages, repeat))
