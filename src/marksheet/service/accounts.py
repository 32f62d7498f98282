"""Use cases of users and keys."""

import logging
import secrets

from marksheet.model.accounts import Key, KeyKind, NewKey, Role, User
from marksheet.model.errors import Conflict, Forbidden, NotFound, Unauthenticated
from marksheet.model.names import check_name
from marksheet.model.remedies import remedy, worded
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import accounts
from marksheet.store.database import Database, Tx

log = logging.getLogger(__name__)

_FROM_ENVIRONMENT = "MARKSHEET_ADMIN_KEY"
_REVOKED = (
    "%s holds a key that was revoked, so it opens nothing. To get back in, start the server with a new value, "
    "or run %s on the store itself."
)


def _issue(tx: Tx, user: User, name: str, kind: KeyKind, parent_id: int | None = None) -> NewKey:
    secret = f"msk_{secrets.token_urlsafe(32)}"
    return NewKey(accounts.create_key(tx, user.id, name, kind, secret, parent_id), secret)


def _administrators(tx: Tx) -> list[User]:
    return [user for user in accounts.every_user(tx) if user.role == "admin" and not user.disabled]


def bootstrap(db: Database, admin_key: str | None) -> list[NewKey]:
    """See that a server has an administrator. Returns a new one's sign-in link and API key, to be shown once."""
    with db.write() as tx:
        # A key from the environment lasts only while the server is started with it. It stays with its user, so that
        # a restart does not undo disabling or demoting them.
        earlier = {key.id for key in accounts.keys(tx) if key.name == _FROM_ENVIRONMENT}
        kept = earlier & {accounts.id_of(tx, admin_key) if admin_key else None}
        accounts.delete_keys(tx, [*earlier - kept])
        taken = {user.name for user in accounts.every_user(tx)}
        name = f"admin-{secrets.token_hex(3)}" if "admin" in taken else "admin"
        admin = next(iter(_administrators(tx)), None) or accounts.create_user(tx, name, "admin")
        if admin_key and accounts.is_barred(tx, admin_key):
            log.warning(_REVOKED, _FROM_ENVIRONMENT, worded(remedy("create_key", admin.name), "command"))
        elif admin_key and not kept:
            accounts.create_key(tx, admin.id, _FROM_ENVIRONMENT, "api", admin_key)
        if admin_key or any(accounts.keys(tx, each.id) for each in _administrators(tx)):
            return []
        return [_issue(tx, admin, "first start", "link"), _issue(tx, admin, "first start", "api")]


def authenticate(db: Database, secret: str, kind: KeyKind) -> User:
    with db.read() as tx:
        return _holder(tx, secret, kind)[1]


def _holder(tx: Tx, secret: str, kind: KeyKind) -> tuple[int, User]:
    if found := accounts.holder(tx, secret, kind):
        return found
    raise Unauthenticated(f"The key is unknown or revoked. {remedy('set_key')}.")


def sign_in(db: Database, secret: str) -> str:
    """Trade a sign-in link's token, which then lapses, for a session's."""
    # A stranger's guess must not take the write lock.
    with db.read() as tx:
        _link(tx, secret)
    with db.write() as tx:
        key_id, user = _link(tx, secret)
        accounts.delete_keys(tx, [key_id])
        return _issue(tx, user, "browser", "session").secret


def sign_in_with_key(db: Database, secret: str) -> str:
    """A session for the holder of an API key, so that the browser need not keep the key."""
    if not authenticate(db, secret, "api").has("viewer"):
        raise Forbidden("That key may only send traces. Sign in with another.")
    with db.write() as tx:
        key_id, user = _holder(tx, secret, "api")
        return _issue(tx, user, "browser", "session", key_id).secret


def sign_out(db: Database, session: str) -> None:
    with db.write() as tx:
        if found := accounts.holder(tx, session, "session"):
            accounts.delete_keys(tx, [found[0]])


def _link(tx: Tx, secret: str) -> tuple[int, User]:
    if found := accounts.holder(tx, secret, "link"):
        return found
    raise Unauthenticated(f"That link is used or has lapsed. Make another with {remedy('create_link')}.")


class Accounts(Facet):
    @needs("viewer")
    def me(self) -> User | None:
        """The caller, or nothing for one who holds the database."""
        return self._context.user

    @needs("viewer")
    def users(self) -> list[User]:
        """Every user, oldest first."""
        with self._db.read() as tx:
            return accounts.every_user(tx)

    @needs("admin")
    def add_user(self, name: str, role: Role = "member") -> User:
        """Add a user, who has no key yet."""
        name = name.strip()
        with self._db.write() as tx:
            if check_name("A user's name", name) in {user.name for user in accounts.every_user(tx)}:
                raise Conflict(f"There is already a user named {name!r}. Choose another name.")
            return accounts.create_user(tx, name, role)

    @needs("admin")
    def update_user(self, user: Ref, role: Role | None = None, disabled: bool | None = None) -> User:
        """Change a user's role, or disable one. Users are never deleted, since links and runs record them.

        Disabling ends their sessions and sign-in links for good. Their API keys work again once they are enabled.
        """
        with self._db.write() as tx:
            found, had_admin = accounts.user(tx, user), bool(_administrators(tx))
            accounts.update_user(tx, found.id, role or found.role, found.disabled if disabled is None else disabled)
            if had_admin and not _administrators(tx):
                raise Conflict(f"{found.name!r} is the last administrator. Make another one first.")
            if disabled is not None and disabled != found.disabled:
                # A store that an earlier release kept may still hold the sessions of a disabled user.
                ended = ("session", "link") if disabled else ("session",)
                accounts.delete_keys(tx, [key.id for key in accounts.keys(tx, found.id) if key.kind in ended])
            return accounts.user(tx, found.id)

    @needs("admin")
    def keys(self, user: Ref | None = None) -> list[Key]:
        """The living keys of one user, or of all."""
        with self._db.read() as tx:
            return accounts.keys(tx, None if user is None else accounts.user(tx, user).id)

    @needs("admin")
    def create_key(self, user: Ref, name: str = "key", link: bool = False) -> NewKey:
        """Make an API key or, with `link`, the token of a sign-in link."""
        if (name := name.strip()) == _FROM_ENVIRONMENT:
            raise Conflict(f"A key named {name} would be revoked at the next start. Choose another name.")
        with self._db.write() as tx:
            return _issue(tx, accounts.user(tx, user), check_name("A key's name", name), "link" if link else "api")

    @needs("admin")
    def revoke_key(self, key_id: int) -> None:
        """Revoke a key or a session, at once and for good. No restart brings back a MARKSHEET_ADMIN_KEY."""
        with self._db.write() as tx:
            if key_id not in (names := {key.id: key.name for key in accounts.keys(tx)}):
                raise NotFound(f"There is no key {key_id}. {remedy('list_keys')} lists them.")
            if names[key_id] == _FROM_ENVIRONMENT:
                accounts.bar_key(tx, key_id)
            else:
                accounts.delete_keys(tx, [key_id])
