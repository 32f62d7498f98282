"""Ground truth. Each label is one person's, and is kept with a digest of the row and with how it was shown."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import sqlalchemy as sa
from msgspec import structs

from marksheet.model.datasets import DatasetVersion
from marksheet.model.labels import Asker, Given, Labelling, Question, Showing
from marksheet.store.columns import now
from marksheet.store.database import Tx, add
from marksheet.store.tables import executions, labels, runs, showings, users

_MOST_VALUES = 10_000
# A task is asked no question, though a link may have its name.
_SCORES = executions.c.kind != "TASK"
_ASKED = sa.func.coalesce(executions.c.question, executions.c.name)


class Asked(NamedTuple):
    """One series of the execution `id`, with the question that it asks and the positions drawn for labelling."""

    id: int
    run_id: int
    dataset_id: int
    version_id: int
    question: str
    sample: list[int]
    asker: Asker


def _asks(name: str) -> sa.ColumnElement[bool]:
    return _ASKED.in_([name])


def _asked(tx: Tx, key: str | None, *where: Any) -> list[Asked]:
    own = executions.c["sample", "labelling", "definition", "mapping", "output"]
    query = sa.select(*executions.c["id", "run_id"], *runs.c["dataset_id", "version_id"], _ASKED, *own)
    rows = tx.execute(query.join_from(executions, runs).where(_SCORES, *where).order_by("id"))
    found = []
    for id_, run_id, dataset_id, version_id, question, sample, keyed, *asker in rows:
        state = Labelling(sample or []) if key is None else (keyed or {}).get(key, Labelling())
        question = state.question or question
        found.append(Asked(id_, run_id, dataset_id, version_id, question, state.sample, Asker(*asker).of(key)))
    return found


class _Notes(TypedDict, total=False):
    sample: list[int]
    question: str


def _note(tx: Tx, execution_id: int, key: str | None, **notes: Unpack[_Notes]) -> None:
    """Change the sample or the question of one series."""
    own, values = executions.c.id == execution_id, dict[str, object](notes)
    if key is not None:
        keyed = tx.scalar(sa.select(executions.c.labelling).where(own)) or {}
        values = {"labelling": keyed | {key: structs.replace(keyed.get(key, Labelling()), **notes)}}
    tx.execute(executions.update().where(own), values)


def set_sample(tx: Tx, execution_id: int, key: str | None, positions: list[int]) -> None:
    _note(tx, execution_id, key, sample=positions)


def asked(tx: Tx, execution_id: int, key: str | None) -> Asked | None:
    return next(iter(_asked(tx, key, executions.c.id == execution_id)), None)


def asked_of(tx: Tx, question: Question, version_id: int | None = None) -> list[Asked]:
    """The executions that put a question to a version, or to any, oldest first."""
    where = runs.c.dataset_id == question.dataset_id if version_id is None else runs.c.version_id == version_id
    found = _asked(tx, question.key, where, _asks(question.name) | executions.c.labelling.is_not(None))
    return [each for each in found if each.question == question.name]


def sampled(tx: Tx, dataset_id: int, questions: Collection[str], key: str | None) -> list[Asked]:
    """The executions of these questions that have a sample of the series of `key`, oldest first."""
    drawn = executions.c["sample" if key is None else "labelling"].is_not(None)
    found = _asked(tx, key, runs.c.dataset_id == dataset_id, drawn)
    return [each for each in found if each.sample and each.question in questions]


def asked_beside(tx: Tx, question: Question) -> set[str]:
    """The questions that some run asked together with this one."""
    own = sa.select(executions.c.run_id).join(runs).where(runs.c.dataset_id == question.dataset_id)
    own = own.where(_asks(question.name)).correlate(None)
    return set(tx.scalars(sa.select(_ASKED).where(executions.c.run_id.in_(own)).distinct()))


def showings_of(tx: Tx, dataset_id: int, key: str | None) -> list[Showing]:
    query = sa.select(*showings.c[*Showing.__struct_fields__]).order_by(showings.c.id)
    rows = tx.execute(query.where(showings.c.dataset_id == dataset_id, showings.c.series == (key or "")))
    return [Showing(*row) for row in rows]


def put(tx: Tx, question: Question, version: DatasetVersion, asker: Asker | None, new: Sequence[Given]) -> None:
    """Store labels, each in place of the one that its author gave when shown the same. So with settlements.

    They get their own `id` and `showing_id` here.
    """
    shown: dict[str, Any] = {
        "question": question.name,
        "version_id": version.id,
        "fields": list(version.fields) if asker else None,
        "askers": [asker] if asker else [],
    }
    known = showings_of(tx, question.dataset_id, question.key)
    showing_id = next((each.id for each in known if each == Showing(each.id, **shown)), None) or add(
        tx, showings, dataset_id=question.dataset_id, series=question.key or "", **shown
    )
    places = {(each.datapoint_id, each.user_id, each.settles is None) for each in new}
    query = sa.select(*labels.c["id", "datapoint_id", "user_id"], labels.c.settles.is_(None))
    query = query.where(labels.c.showing_id == showing_id, _among([each.datapoint_id for each in new]))
    if replaced := [{"old": id_} for id_, *place in tx.execute(query) if tuple(place) in places]:
        tx.execute(labels.delete().where(labels.c.id == sa.bindparam("old")), replaced)
    shared, own = {"showing_id": showing_id, "created_at": now()}, Given.__struct_fields__[2:]
    tx.execute(labels.insert(), [shared | {name: getattr(each, name) for name in own} for each in new])


def _among(ids: Collection[str] | None) -> sa.ColumnElement[bool]:
    """At least the labels of these rows. A statement takes only so many values."""
    return sa.true() if ids is None or len(ids) > _MOST_VALUES else labels.c.datapoint_id.in_(list(ids))


def authors(tx: Tx) -> dict[int | None, str]:
    return {row.id: row.name for row in tx.execute(sa.select(*users.c["id", "name"]))}


def same_person(tx: Tx, user_id: int | None) -> set[int | None]:
    """The authors that are this person. A store's only account is that of whoever also opens it without a server."""
    accounts = tx.scalars(sa.select(users.c.id).limit(2)).all()
    return {None, *accounts} if len(accounts) == 1 else {user_id}


def take_over(tx: Tx, showing_ids: Collection[int], ids: Collection[str], user_id: int | None) -> None:
    """Put a person's earlier labels of these rows under one author, so that new ones supersede them for good."""
    if aliases := same_person(tx, user_id) - {user_id}:
        earlier = (each for each in given(tx, showing_ids, ids) if each.user_id in aliases and each.settles is None)
        if moved := [{"old": each.id} for each in earlier]:
            tx.execute(labels.update().where(labels.c.id == sa.bindparam("old")).values(user_id=user_id), moved)


def labelled_ids(tx: Tx, showing_ids: Collection[int], start: int, count: int) -> list[str]:
    query = sa.select(labels.c.datapoint_id).where(labels.c.showing_id.in_(showing_ids)).distinct()
    return list(tx.scalars(query.order_by(labels.c.datapoint_id).offset(start).limit(count)))


def given(tx: Tx, showing_ids: Collection[int], ids: Collection[str] | None = None) -> list[Given]:
    """The labels of some rows or of all, oldest first."""
    query = sa.select(*labels.c[*Given.__struct_fields__]).where(labels.c.showing_id.in_(showing_ids), _among(ids))
    rows, wanted = tx.execute(query.order_by(labels.c.id)), set(ids or ())
    return [Given(*row) for row in rows if ids is None or row.datapoint_id in wanted]


def _of(dataset_id: int, name: str) -> Any:
    return (showings.c.dataset_id == dataset_id) & (showings.c.question == name)


def bind(tx: Tx, dataset_id: int, name: str, asker: Asker) -> None:
    """Labels that were given before their question had an evaluator are about what its first run judges."""
    unbound = sa.select(*showings.c["id", "series"]).where(_of(dataset_id, name), showings.c.askers == [])
    for id_, key in tx.execute(unbound).all():
        tx.execute(showings.update().where(showings.c.id == id_).values(askers=[asker.of(key or None)]))


def _move(tx: Tx, dataset_id: int, old: str, new: str, *which: Any) -> None:
    own = executions.c.run_id.in_(sa.select(runs.c.id).where(runs.c.dataset_id == dataset_id))
    tx.execute(executions.update().where(own, _asks(old), _SCORES).values(question=new))
    tx.execute(showings.update().where(_of(dataset_id, old), *which).values(question=new))


def _retired(name: str) -> str:
    """A name that no evaluator can have."""
    return f"{name}~{secrets.token_hex(8)}"


def set_apart(tx: Tx, question: Question, execution_ids: Collection[int], askers: Mapping[int, list[Asker]]) -> None:
    """Make a question of their own of some executions and showings. `askers` are those that each showing keeps."""
    apart = _retired(question.name)
    for execution_id in execution_ids:
        _note(tx, execution_id, question.key, question=apart)
    for showing_id, own in askers.items():
        tx.execute(showings.update().where(showings.c.id == showing_id).values(question=apart, askers=own))


def vacate(tx: Tx, dataset_id: int, name: str) -> None:
    """Free a name for a link. A detached evaluator that had it asked another question, and keeps its labels."""
    _move(tx, dataset_id, name, _retired(name), showings.c.askers != [])


def rename(tx: Tx, dataset_id: int, old: str, new: str) -> None:
    """A question keeps its labels and its past runs under its evaluator's new name."""
    vacate(tx, dataset_id, new)
    _move(tx, dataset_id, old, new)
