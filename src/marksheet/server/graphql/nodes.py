"""Nodes, their global ids, and the fields that lead from one to another.

Types are referred to by name, so that the modules which define them need not import one another.
"""

import base64
import dataclasses
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, ClassVar, Self

import strawberry

from marksheet.model.catalog import Listing
from marksheet.model.errors import InvalidInput, NotFound, shown
from marksheet.server.graphql.session import Info
from marksheet.service import Service


def global_id(type_name: str, number: int) -> strawberry.ID:
    return strawberry.ID(base64.b64encode(f"{type_name}:{number}".encode()).decode())


def parse_id(given: str, *expected: str) -> tuple[str, int]:
    try:
        parts = re.fullmatch(r"([A-Za-z]{1,50}):([0-9]{1,18})", base64.b64decode(given, validate=True).decode())
    except ValueError:
        parts = None
    if parts is None:
        raise InvalidInput(f"{shown(given)} is not an id or a cursor. Pass one as the API gave it.")
    if expected and parts[1] not in expected:
        raise InvalidInput(f"{shown(given)} is the id of a {parts[1]}. Give that of a {' or '.join(expected)}.")
    return parts[1], int(parts[2])


def number_of(given: str, type_name: str) -> int:
    return parse_id(given, type_name)[1]


@strawberry.interface
class Node:
    record: strawberry.Private[Any]
    # The method of the catalog that finds this type's records.
    look_up: ClassVar[str]

    @strawberry.field
    def id(self) -> strawberry.ID:
        return global_id(type(self).__name__, self.record.id)

    @strawberry.field
    def created_at(self) -> datetime:
        created: datetime = self.record.created_at
        return created

    @classmethod
    def of(cls, record: Any) -> Self:
        """A field that has no resolver takes the record's attribute of the same name."""
        plain = [field.name for field in dataclasses.fields(cls) if field.init and field.name != "record"]
        return cls(record=record, **{name: getattr(record, name) for name in plain})

    @classmethod
    def fetch(cls, service: Service, ids: list[int]) -> Sequence[Any]:
        records: Sequence[Any] = getattr(service.catalog, cls.look_up)(ids)
        return records


def _node_type(info: Info, type_name: str) -> type[Node]:
    found = getattr(info.schema.get_type_by_name(type_name), "origin", None)
    if not (isinstance(found, type) and issubclass(found, Node) and found is not Node):
        raise InvalidInput(f"There is no type of node {type_name!r}. Pass an id as the API gave it.")
    return found


async def load_many(info: Info, type_name: str, numbers: Sequence[int]) -> list[Any]:
    """Nodes in the order asked, with None for one that does not exist."""
    kind = _node_type(info, type_name)

    def fetch(ids: list[int]) -> list[Node | None]:
        found = {record.id: kind.of(record) for record in kind.fetch(info.context.service, ids)}
        return list(map(found.get, ids))

    return await info.context.loader(type_name, fetch).load_many(numbers)


async def load(info: Info, type_name: str, number: int) -> Any:
    (found,) = await load_many(info, type_name, [number])
    if not isinstance(found, _node_type(info, type_name)):
        raise NotFound(f"There is no {type_name} {number}. It may have been deleted.")
    return found


async def find(info: Info, given: str, *expected: str) -> Any:
    return await load(info, *parse_id(given, *expected))


def reference(type_name: str, attribute: str) -> Any:
    """A field for the node whose number is in an attribute of the record, or of a mirrored struct."""

    async def resolve(root: Any, info: Info) -> Any:
        number = getattr(root.record if isinstance(root, Node) else root, attribute)
        return None if number is None else await load(info, type_name, number)

    return strawberry.field(resolver=resolve)


def members(type_name: str, listing: Listing) -> Any:
    """A field for the whole of a listing, oldest first."""

    async def resolve(root: Node, info: Info) -> Any:
        catalog = info.context.service.catalog
        loader = info.context.loader(("members", listing), lambda ids: catalog.members(listing, ids))
        return list(filter(None, await load_many(info, type_name, await loader.load(root.record.id))))

    return strawberry.field(resolver=resolve)


def described(description: str) -> Callable[[Callable[..., Any]], Any]:
    """`strawberry.field` with a description, typed so that mypy takes it as a decorator."""
    return lambda resolver: strawberry.field(resolver=resolver, description=description)
