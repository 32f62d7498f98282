"""The service's use cases as a list, from which the HTTP routes, their OpenAPI spec and the remote client are made."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from typing import Any, BinaryIO, get_args, get_origin, get_type_hints

import msgspec

from marksheet.model.accounts import Role
from marksheet.service import FACETS


class Operation:
    """Arguments travel as one JSON object. One that `uploads` takes its `data` as the request's body instead."""

    def __init__(self, facet: str, name: str) -> None:
        self.facet, self.name, self.path = facet, name, f"/api/{facet}/{name}"
        self._method = getattr(FACETS[facet].facet, name)
        self.role: Role = self._method.role
        self.description = inspect.getdoc(self._method) or ""

    @cached_property
    def signature(self) -> inspect.Signature:
        own = inspect.signature(self._method)
        return own.replace(parameters=list(own.parameters.values())[1:])

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self._method)

    @property
    def uploads(self) -> bool:
        return self._hints.get("data") is BinaryIO

    @property
    def returns(self) -> Any:
        return self._hints["return"]

    @property
    def streams(self) -> type | None:
        """The type of the items, if the result is a stream."""
        return get_args(self.returns)[0] if get_origin(self.returns) is Iterator else None

    @cached_property
    def arguments(self) -> type[msgspec.Struct]:
        fields: list[Any] = [
            (name, self._hints[name], *([] if parameter.default is parameter.empty else [parameter.default]))
            for name, parameter in self.signature.parameters.items()
            if self._hints[name] is not BinaryIO
        ]
        title = f"{self.facet}_{self.name}".title().replace("_", "")
        return msgspec.defstruct(f"{title}Arguments", fields, forbid_unknown_fields=True)


OPERATIONS = {
    (facet, name): Operation(facet, name)
    for facet, each in FACETS.items()
    for name in dir(each.facet)
    if name[0] != "_"
}
