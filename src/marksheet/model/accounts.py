"""Who may do what on a server."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

# A "sender" may send traces, and nothing else.
Role = Literal["sender", "viewer", "member", "admin"]
# An "api" key lasts until it is revoked. A "link" signs one browser in, once, and a "session" keeps it signed in.
KeyKind = Literal["api", "link", "session"]


class User(Struct, frozen=True):
    id: int
    name: str
    role: Role
    disabled: bool
    created_at: datetime

    def has(self, role: Role) -> bool:
        """Each role includes those before it, except that a viewer changes nothing, and so does not send."""
        if (self.role, role) == ("viewer", "sender"):
            return False
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


class Key(Struct, frozen=True):
    """A credential. Only its hash is stored."""

    id: int
    user_id: int
    name: str
    kind: KeyKind
    created_at: datetime


class NewKey(Struct, frozen=True):
    """The one time that a key's secret is seen."""

    key: Key
    secret: str
