"""The callables given to one call of the SDK, and how each reaches the place where it runs."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from marksheet.capture import live
from marksheet.client.drafts import Draft
from marksheet.evaluators.code.live import TASK, Held, is_async
from marksheet.evaluators.code.row import CONCURRENCY
from marksheet.evaluators.code.signature import signature
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import USUAL_CONCURRENCY, Code
from marksheet.model.links import LinkSpec
from marksheet.model.runs import Application
from marksheet.sdk.connection import Connection

if TYPE_CHECKING:
    from marksheet.service import Service

_ON_A_SERVER = "A server runs only stored code. To run it as it is, use a local store or the server's database."
_IN_THE_BACKGROUND = "Work in the background runs only stored code. To run it as it is, leave out sync=False."


def _warn_if_uncached(name: str, code: object, held: Held) -> None:
    if isinstance(code, Code) and code.cache and held.unseen:
        warnings.warn(
            f"{name} is not cached, since a change in its state could not be seen: {held.unseen}. "
            "To cache it, put it in a file and name that, as in app.py:answer.",
            stacklevel=5,
        )


class Holder:
    """Work that this process sees through gets callables live. Any other gets their source, or is refused."""

    def __init__(self, connection: Connection, sync: bool = True) -> None:
        self._service = connection.service
        self._elsewhere = _ON_A_SERVER if connection.is_remote else None if sync else _IN_THE_BACKGROUND
        self._found: dict[int, Held | None] = {}
        self._named: dict[str, Held] = {}

    def capture(self, function: Callable[..., Any]) -> Code:
        if self._elsewhere is None:
            code, held = live.hold(function)
            self._found[id(code)] = held
            return code
        try:
            return live.stored(function)
        except InvalidInput as refusal:
            raise InvalidInput(f"{refusal} {self._elsewhere}") from None

    def evaluator(self, draft: Draft, spec: LinkSpec) -> None:
        if (held := self._found.get(id(draft.definition))) and isinstance(code := spec.definition, Code):
            _warn_if_uncached(spec.name, code, held)
            together = is_async(held.function) and not held.in_turn and not signature(code).frame
            self._named[spec.name] = held._replace(at_once=CONCURRENCY if together else 1)

    def task(self, draft: Draft, called: Application, chose_concurrency: bool) -> None:
        if held := self._found.get(id(draft.definition)):
            _warn_if_uncached("The task", called.code, held)
            self._named[TASK] = held._replace(
                at_once=(called.concurrency or USUAL_CONCURRENCY) if chose_concurrency or not held.in_turn else 1
            )

    @property
    def service(self) -> "Service":
        return self._service.holding(self._named) if self._named else self._service
