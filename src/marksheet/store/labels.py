"""Ground truth. A label is kept with a digest of the datapoint that it was given for."""

import hashlib
from collections.abc import Collection, Iterator, Mapping

import msgspec
import sqlalchemy as sa

from marksheet.model.benchmarks import Label
from marksheet.model.datasets import LATENCY, DatasetVersion
from marksheet.store.database import Database, Tx
from marksheet.store.reading import rows_by_id
from marksheet.store.tables import executions, labels

_canonical = msgspec.json.Encoder(order="sorted").encode


def digests(db: Database, version: DatasetVersion, ids: Collection[str]) -> dict[str, str]:
    """The digest of each of these datapoints that the version has. Latency is no part of an output."""
    return {
        id_: hashlib.sha256(_canonical({**datapoint, LATENCY: None})).hexdigest()[:32]
        for rows in rows_by_id(db, version, ids, None)
        for id_, datapoint in zip(rows.ids, rows.objects())
    }


def put(
    tx: Tx,
    version: DatasetVersion,
    name: str,
    given: Mapping[str, Label],
    digest_of: Mapping[str, str],
    user_id: int | None,
) -> None:
    shared = {"dataset_id": version.dataset_id, "name": name}
    keys = [{**shared, "datapoint_id": id_, "digest": digest_of[id_]} for id_ in given]
    tx.execute(labels.delete().where(*(labels.c[column] == sa.bindparam(column) for column in keys[0])), keys)
    extra = {"version_id": version.id, "user_id": user_id}
    tx.execute(labels.insert(), [{**key, **extra, "value": value} for key, value in zip(keys, given.values())])


def valid_for(db: Database, version: DatasetVersion, name: str) -> dict[str, Label]:
    return {id_: label for _, id_, label in valid_from(db, version, name, 0, None)}


def valid_from(
    db: Database, version: DatasetVersion, name: str, start: int, batch: int | None
) -> Iterator[tuple[int, str, Label]]:
    """The labels that were given for the very datapoints that this version has, with their positions among all."""
    query = sa.select(*labels.c["datapoint_id", "digest", "version_id", "value"])
    query = query.where(labels.c.dataset_id == version.dataset_id, labels.c.name == name)
    while True:
        with db.read() as tx:
            rows = tx.execute(query.order_by(*labels.c["datapoint_id", "digest"]).offset(start).limit(batch)).all()
        current = digests(db, version, {row.datapoint_id for row in rows if row.version_id != version.id})
        for position, (id_, digest, version_id, value) in enumerate(rows, start):
            if version_id == version.id or current.get(id_) == digest:
                yield position, id_, value
        if batch is None or len(rows) < batch:
            return
        # Each batch may cost a pass over the version's ids, so there must be few even if most labels have lapsed.
        start, batch = start + batch, batch * 8


def sample(tx: Tx, execution_id: int) -> list[int]:
    """The positions that were drawn at random for labelling, in the order drawn."""
    return list(tx.scalar(sa.select(executions.c.sample).where(executions.c.id == execution_id)) or ())


def rename(tx: Tx, dataset_id: int, old: str, new: str) -> None:
    """Move labels to a new name, unless that has labels of its own."""
    mine = labels.c.dataset_id == dataset_id
    if not tx.scalar(sa.select(sa.exists().where(mine, labels.c.name == new))):
        tx.execute(labels.update().where(mine, labels.c.name == old).values(name=new))
