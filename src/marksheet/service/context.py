"""What every use case works with, and the one place where permissions are checked."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from marksheet.engine.runs.dispatcher import Dispatcher
from marksheet.evaluators.code.live import Held
from marksheet.model.accounts import Role, User
from marksheet.model.errors import Forbidden
from marksheet.model.remedies import Interface
from marksheet.service.answers import worded_answer
from marksheet.store.database import Database

Ref = str | int
Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass
class RequestPreviews:
    """The previews of one request: the calls that they may make, and why they gave up on a model, if they did."""

    calls: int = 0
    gave_up: dict[str, str] = field(default_factory=dict)
    cancelled: bool = False


@dataclass(frozen=True)
class Context:
    """A user is one who came through a server. Without one, the caller holds the database, and may do anything."""

    db: Database
    dispatcher: Dispatcher
    user: User | None = None
    # Whose words the remedies in an answer take.
    interface: Interface = "command"
    # The callables that stand for a request's evaluators and task, by name.
    held: Mapping[str, Held] = field(default_factory=dict)
    # Set once the server is shutting down.
    closing: threading.Event = field(default_factory=threading.Event)
    # A server makes a context for each request.
    previews: RequestPreviews = field(default_factory=RequestPreviews, init=False)

    @property
    def user_id(self) -> int | None:
        return self.user.id if self.user else None

    @property
    def served(self) -> bool:
        return self.user is not None

    def require(self, role: Role) -> None:
        if self.user and not self.user.has(role):
            raise Forbidden(
                f"That takes the role {role}, and {self.user.name!r} is a {self.user.role}. Ask an administrator."
            )


def needs(role: Role) -> Callable[[Method], Method]:
    """Marks a use case, with the least role that may call it."""

    def guard(method: Method) -> Method:
        @wraps(method)
        def guarded(self: "Facet", *arguments: Any, **named: Any) -> Any:
            self._context.require(role)
            return worded_answer(method(self, *arguments, **named), self._context.interface)

        guarded.role = role  # type: ignore[attr-defined]
        return cast(Method, guarded)

    return guard


class Facet:
    """A group of use cases. Each public method is also an HTTP route, so each must say whom it is for."""

    def __init__(self, context: Context) -> None:
        self._context, self._db = context, context.db

    def __init_subclass__(cls) -> None:
        if open_ := [name for name, member in vars(cls).items() if name[0] != "_" and not hasattr(member, "role")]:
            raise TypeError(f"{cls.__name__}.{open_[0]} has no @needs")
