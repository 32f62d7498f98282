"""Who made a link, a version or a run."""

from collections.abc import Sequence
from typing import Any

import strawberry

from marksheet.server.graphql.nodes import Node, described
from marksheet.service import Service


@strawberry.type
class User(Node):
    name: str
    role: str

    @described("Phoenix's word for `name`.")
    def username(self) -> str:
        return self.name

    @classmethod
    def fetch(cls, service: Service, ids: list[int]) -> Sequence[Any]:
        return service.accounts.users()
