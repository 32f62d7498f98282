"""Users and their keys."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from marksheet.model.accounts import Key, KeyKind, Role, User
from marksheet.model.errors import NotFound, choices, shown
from marksheet.store.columns import now
from marksheet.store.database import Tx, add
from marksheet.store.tables import api_keys, users

_LIFE = {"link": timedelta(days=1), "session": timedelta(days=14)}
# The kind of a key that opens nothing, and is kept so that its secret is never taken again.
_BARRED = "barred"
_USER = users.c[User.__struct_fields__]


def _digest(secret: str) -> str:
    # Keys are long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _alive() -> Any:
    return api_keys.c.expires_at.is_(None) | (api_keys.c.expires_at > now())


def every_user(tx: Tx) -> list[User]:
    return [User(*row) for row in tx.execute(sa.select(*_USER).order_by(users.c.id))]


def user(tx: Tx, ref: str | int) -> User:
    every = every_user(tx)
    if (found := next((each for each in every if ref in (each.id, each.name)), None)) is None:
        raise NotFound(f"There is no user {shown(ref)}. {choices(str(ref), [each.name for each in every])}")
    return found


def create_user(tx: Tx, name: str, role: Role) -> User:
    return user(tx, add(tx, users, name=name, role=role, disabled=False))


def update_user(tx: Tx, user_id: int, role: Role, disabled: bool) -> None:
    tx.execute(users.update().where(users.c.id == user_id), {"role": role, "disabled": disabled})


def keys(tx: Tx, user_id: int | None = None) -> list[Key]:
    query = sa.select(*api_keys.c[Key.__struct_fields__]).order_by(api_keys.c.id)
    query = query.where(_alive(), api_keys.c.kind != _BARRED)
    return [Key(*row) for row in tx.execute(query if user_id is None else query.where(api_keys.c.user_id == user_id))]


def create_key(tx: Tx, user_id: int, name: str, kind: KeyKind, secret: str, parent_id: int | None = None) -> Key:
    tx.execute(api_keys.delete().where(~_alive() | (api_keys.c.digest == _digest(secret))))
    expires = now() + _LIFE[kind] if kind in _LIFE else None
    key_id = add(
        tx,
        api_keys,
        user_id=user_id,
        name=name,
        kind=kind,
        digest=_digest(secret),
        expires_at=expires,
        parent_id=parent_id,
    )
    return next(key for key in keys(tx, user_id) if key.id == key_id)


def delete_keys(tx: Tx, key_ids: Sequence[int]) -> None:
    tx.execute(api_keys.delete().where(api_keys.c.id.in_(key_ids)))


def bar_key(tx: Tx, key_id: int) -> None:
    """End a key and the sessions that it opened, but remember its hash."""
    tx.execute(api_keys.delete().where(api_keys.c.parent_id == key_id))
    tx.execute(api_keys.update().where(api_keys.c.id == key_id), {"kind": _BARRED})


def is_barred(tx: Tx, secret: str) -> bool:
    return bool(tx.scalar(sa.select(api_keys.c.kind == _BARRED).where(api_keys.c.digest == _digest(secret))))


def id_of(tx: Tx, secret: str) -> int | None:
    return tx.execute(sa.select(api_keys.c.id).where(api_keys.c.digest == _digest(secret))).scalar_one_or_none()


def holder(tx: Tx, secret: str, kind: KeyKind) -> tuple[int, User] | None:
    """The id of the living key with this secret, and its user."""
    query = sa.select(api_keys.c.id, *_USER).join_from(api_keys, users).where(_alive(), ~users.c.disabled)
    row = tx.execute(query.where(api_keys.c.digest == _digest(secret), api_keys.c.kind == kind)).first()
    return None if row is None else (row[0], User(*row[1:]))
