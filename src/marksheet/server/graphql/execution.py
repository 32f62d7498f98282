"""Takes one request from its body to its answer. Both steps block, and so belong in a thread."""

import asyncio
import logging
from typing import Any

import graphql as core
import msgspec
from starlette.requests import Request
from starlette.responses import Response

from marksheet.model.errors import InvalidInput, MarksheetError, NotFound, choices, shown
from marksheet.server.graphql import limits
from marksheet.server.graphql.schema import schema
from marksheet.server.graphql.session import Session
from marksheet.server.requests import as_json, failure
from marksheet.service import Service

_ERRORS = 20
_MESSAGE_LENGTH = 2_000

log = logging.getLogger(__name__)


class _Body(msgspec.Struct, rename="camel"):
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None


class Call:
    """A request that has been read and measured. If it is past a limit, its answer is the refusal."""

    def __init__(self, request: Request, body: bytes) -> None:
        try:
            self._body = msgspec.json.decode(body, type=_Body)
        except ValueError as error:
            raise InvalidInput(f'The body must be JSON, as in {{"query": "…", "variables": {{}}}}: {error}') from None
        self._request, self.mutates, self.previews = request, False, False
        self._refusal: core.GraphQLError | None = None
        try:
            document = limits.parse(self._body.query)
            operation = _operation(document, self._body.operation_name or None)
            limits.check_cost(schema._schema, document, operation, self._body.variables or {})
            self.mutates = operation.operation is core.OperationType.MUTATION
            self.previews = self.mutates and "evaluatorPreviews" in _root_fields(document, operation)
        except (MarksheetError, core.GraphQLError) as error:
            self._refusal = core.located_error(error)

    def answer(self, service: Service) -> Response:
        if self._refusal:
            return as_json({"errors": [self._described(self._refusal)]})
        body = self._body
        result = asyncio.run(
            schema.execute(body.query, body.variables, Session(service), operation_name=body.operation_name or None)
        )
        errors = [self._described(each) for each in (result.errors or [])[:_ERRORS]]
        return as_json({"data": result.data, **({"errors": errors} if errors else {})})

    def _described(self, error: core.GraphQLError) -> dict[str, Any]:
        cause: Exception = error
        while isinstance(cause, core.GraphQLError) and cause.original_error:
            cause = cause.original_error
        # An error with a place in the query and none in the answer is about a value that could not be read.
        unreadable = error.nodes and error.path is None and not isinstance(cause, MarksheetError)
        if unreadable or isinstance(cause, core.GraphQLError):
            cause = InvalidInput(error.message[:_MESSAGE_LENGTH])
        if isinstance(cause, MarksheetError):
            (detail,) = msgspec.json.decode(failure(self._request, cause).body)["errors"]
        else:
            log.error("A GraphQL request failed", exc_info=cause)
            detail = {"message": "The server failed. Its log has the cause.", "extensions": {"code": "INTERNAL"}}
        return {**error.formatted, **detail}


def _root_fields(document: core.DocumentNode, operation: core.OperationDefinitionNode) -> set[str]:
    """The fields that an operation selects at its top, whatever their aliases, and through fragments."""
    fragments = {d.name.value: d for d in document.definitions if isinstance(d, core.FragmentDefinitionNode)}
    names, selections = set(), list(operation.selection_set.selections)
    for each in selections:
        if isinstance(each, core.FieldNode):
            names.add(each.name.value)
        elif isinstance(each, core.InlineFragmentNode):
            selections += each.selection_set.selections
        elif isinstance(each, core.FragmentSpreadNode) and each.name.value in fragments:
            selections += fragments.pop(each.name.value).selection_set.selections
    return names


def _operation(document: core.DocumentNode, name: str | None) -> core.OperationDefinitionNode:
    if (found := core.get_operation_ast(document, name)) is None:
        names = [d.name.value for d in document.definitions if isinstance(d, core.OperationDefinitionNode) and d.name]
        if name is None:
            raise InvalidInput(f"Send one operation, or name one in operationName. {choices('', names)}")
        raise NotFound(f"The query has no operation {shown(name)}. {choices(name, names)}")
    if found.operation is core.OperationType.SUBSCRIPTION:
        raise InvalidInput("There are no subscriptions. Ask for a run's status again until it has ended.")
    return found
