"""What every use case works with."""

from dataclasses import dataclass

from marksheet.engine.dispatcher import Dispatcher
from marksheet.store.database import Database

Ref = str | int


@dataclass(frozen=True)
class Context:
    db: Database
    dispatcher: Dispatcher
    user_id: int | None = None


class Facet:
    """A group of use cases."""

    def __init__(self, context: Context) -> None:
        self._context, self._db = context, context.db
