"""Answers a list of plain records, such as a page of results, without the executor's work for each field.

That work is most of the time of a large page. Whatever is not plain, or goes wrong, is left to the executor.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import graphql as core
from strawberry.schema.schema import StrawberryGraphQLCoreExecutionContext

from marksheet.server.graphql import limits


class _NotPlain(Exception):
    pass


class Executor(StrawberryGraphQLCoreExecutionContext):
    def complete_list_value(self, type_: Any, selections: Any, info: Any, path: Any, items: Any, *more: Any) -> Any:
        if type(items) is list:
            # Only attributes are read, so the executor can start again, and report an error in its place.
            with suppress(Exception):
                answers, resolved = self._column(type_.of_type, selections, items)
                if info.context.resolved + resolved <= limits.COST:
                    info.context.resolved += resolved
                    return answers
        return super().complete_list_value(type_, selections, info, path, items, *more)

    def _column(self, type_: Any, selections: Any, values: list[Any]) -> tuple[list[Any], int]:
        """The answer for each value, and how many fields were resolved below them."""
        present = [value for value in values if value is not None]
        if isinstance(type_, core.GraphQLNonNull):
            if len(present) < len(values):
                raise _NotPlain
            type_ = type_.of_type
        if core.is_leaf_type(type_):
            complete: Callable[[Any], Any] = partial(self.complete_leaf_value, type_)
            answers, resolved = list(map(complete, present)), 0
        else:
            answers, resolved = self._records(type_, selections, present)
        if len(present) < len(values):
            remaining = iter(answers)
            answers = [None if value is None else next(remaining) for value in values]
        return answers, resolved

    def _records(self, type_: Any, selections: Any, records: list[Any]) -> tuple[list[Any], int]:
        if not isinstance(type_, core.GraphQLObjectType) or type_.is_type_of:
            raise _NotPlain
        # graphql-core 3.3 wraps both the fields and each one's nodes, where 3.2 gives them bare.
        collected: Any = self.collect_subfields(type_, selections)
        fields = collected[0] if isinstance(collected, tuple) else collected
        answers: list[dict[str, Any]] = [{} for _ in records]
        resolved = len(fields) * len(records)
        for key, group in fields.items():
            if (name := getattr(group[0], "node", group[0]).name.value) == "__typename":
                column = [type_.name] * len(records)
            else:
                field = type_.fields[name]
                declared = field.extensions.get("strawberry-definition")
                if declared is None or not declared.is_basic_field:
                    raise _NotPlain
                attribute = declared.python_name
                column, below = self._column(field.type, group, [getattr(each, attribute) for each in records])
                resolved += below
            for answer, value in zip(answers, column):
                answer[key] = value
        return answers, resolved
