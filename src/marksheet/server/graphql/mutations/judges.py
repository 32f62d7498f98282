"""Setting and deleting connections to providers."""

import strawberry

from marksheet.model.judges import Connection
from marksheet.server.graphql.model_types import built, holding, mirror_input
from marksheet.server.graphql.nodes import described
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.session import Info


@mirror_input(Connection)
class SetConnectionInput:
    pass


@strawberry.input
class DeleteConnectionInput:
    name: str


@strawberry.type
class SetConnectionPayload(Payload):
    connection: Connection = holding(Connection)


@strawberry.type
class DeleteConnectionPayload(Payload):
    name: str


@strawberry.type
class JudgeMutations:
    @described("Add a connection, or replace the one of its name. For administrators.")
    def set_connection(self, info: Info, input: SetConnectionInput) -> SetConnectionPayload:
        stored = info.context.service.judges.set_connection(built(Connection, input))
        return SetConnectionPayload(info=info, connection=stored)

    @described("`openai` and `anthropic` return to their defaults. For administrators.")
    def delete_connection(self, info: Info, input: DeleteConnectionInput) -> DeleteConnectionPayload:
        info.context.service.judges.delete_connection(input.name)
        return DeleteConnectionPayload(info=info, name=input.name)
