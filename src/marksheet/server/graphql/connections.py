"""Relay connections, over the catalog's listings and over rows that have positions."""

from collections.abc import Awaitable, Callable, Sequence, Sized
from enum import Enum
from typing import Any, Generic, TypeVar

import strawberry

from marksheet.model.catalog import PAGE, ROOT, Listing, Member, MemberPage, Paging, SortKey
from marksheet.server.graphql.nodes import Node, global_id, load_many, number_of
from marksheet.server.graphql.session import Info

T = TypeVar("T")
Total = int | Callable[[], Awaitable[int]]


@strawberry.enum
class SortDir(Enum):
    asc = "asc"
    desc = "desc"


@strawberry.type
class PageInfo:
    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None
    end_cursor: str | None


@strawberry.type
class Edge(Generic[T]):
    cursor: str
    node: T


@strawberry.type
class Connection(Generic[T]):
    edges: list[Edge[T]]
    page_info: PageInfo
    total: strawberry.Private[Total]

    @strawberry.field
    async def total_count(self) -> int:
        return self.total if isinstance(self.total, int) else await self.total()


def _connection(
    nodes: Sequence[Any], cursors: Sequence[str], more: bool, after: str | None, total: Total
) -> Connection[Any]:
    # A node is None if it was deleted after it was listed.
    edges = [Edge(cursor=cursor, node=node) for cursor, node in zip(cursors, nodes) if node is not None]
    page_info = PageInfo(
        has_next_page=more,
        has_previous_page=after is not None,
        start_cursor=cursors[0] if cursors else None,
        end_cursor=cursors[-1] if cursors else None,
    )
    return Connection(edges=edges, page_info=page_info, total=total)


def size(first: int | None) -> int:
    return PAGE if first is None else first


def start_after(cursor: str | None) -> int:
    return 0 if cursor is None else number_of(cursor, "Position") + 1


def positioned(
    nodes: Sequence[T], positions: Sequence[int], more: bool, after: str | None, total: Total
) -> Connection[T]:
    return _connection(nodes, [global_id("Position", each) for each in positions], more, after, total)


def of_members(
    page: MemberPage, after: str | None, node: Callable[[Member], T], whole: Callable[[], Sized]
) -> Connection[T]:
    """The `whole` is read only if its count is asked for."""

    async def total() -> int:
        return len(whole())

    return positioned(list(map(node, page.items)), [each.position for each in page.items], page.more, after, total)


def _parent(root: object) -> int:
    return int(root.record.id) if isinstance(root, Node) else ROOT


async def _count(info: Info, listing: Listing, root: object, search: str = "") -> int:
    catalog = info.context.service.catalog
    loader = info.context.loader(("counts", listing, search), lambda ids: catalog.counts(listing, ids, search))
    return int(await loader.load(_parent(root)))


async def listed(info: Info, type_name: str, listing: Listing, root: object, paging: Paging) -> Connection[Any]:
    catalog = info.context.service.catalog
    loader = info.context.loader(("pages", listing, paging), lambda ids: catalog.pages(listing, ids, paging))
    page = await loader.load(_parent(root))
    nodes = await load_many(info, type_name, page.ids)
    return _connection(nodes, page.cursors, page.more, paging.after, lambda: _count(info, listing, root, paging.search))


def paging_of(first: int | None, after: str | None, sort: Any, filter: Any) -> Paging:
    key: SortKey = sort.col.value if sort else "name"
    return Paging(
        size(first), after, key, sort is not None and sort.dir is SortDir.desc, filter.value if filter else ""
    )


def connection(type_name: str, listing: Listing, sort: SortKey = "name") -> Any:
    """A field for a listing in one order: by name, or by id with the newest first."""

    async def resolve(root: Any, info: Info, first: int | None = PAGE, after: str | None = None) -> Any:
        return await listed(info, type_name, listing, root, Paging(size(first), after, sort, sort == "id"))

    return strawberry.field(resolver=resolve, description="Newest first." if sort == "id" else "By name.")


def count(listing: Listing) -> Any:
    async def resolve(root: Any, info: Info) -> int:
        return await _count(info, listing, root)

    return strawberry.field(resolver=resolve)
