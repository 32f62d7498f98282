"""Refuses a query that is too long, deep or costly. It runs before validation, whose work grows faster than a query."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import graphql as core
from strawberry.extensions import SchemaExtension

from marksheet.model.catalog import LARGEST_PAGE, PAGE
from marksheet.model.errors import TooLarge

CHARACTERS = 100_000
TOKENS = 5_000
DEFINITIONS = 100
DEPTH = 25
ALIASES = 50
REPEATS = 100
SELECTIONS = 2_000
COST = 100_000
UNPAGED = 20
# These fields read blocks or run code for each parent, where the others share one look-up.
_WEIGHTS = {
    **dict.fromkeys(
        (
            "Dataset.datapoints",
            "Execution.results",
            "Series.results",
            "Traces.logs",
            "Traces.calls",
            "Benchmark.config",
        ),
        500,
    ),
    "Mutation.renderPrompt": 500,
    # These may read a whole dataset or run.
    **dict.fromkeys(
        ("Dataset.labels", "Slice.members", "Run.labels", "Run.sample", "Run.report", "Run.agreement"), 4_000
    ),
    **dict.fromkeys(
        (
            "Mutation.drawSample",
            "Mutation.addLabels",
            "Mutation.adoptLabels",
            "Mutation.declareNewQuestion",
            "Mutation.createSlice",
        ),
        4_000,
    ),
    **dict.fromkeys(("Run.compare", "Dataset.scores", "Dataset.failures"), 8_000),
    **dict.fromkeys(
        ("Run.gates", "Query.standings", "Mutation.estimateExecution", "Mutation.evaluatorPreviews"), 20_000
    ),
}
# The nearest `first` gives the length of these lists, as it does that of edges.
_PAGED = {
    "Traces.calls",
    "Criteria.trend",
    "EvaluatorComparison.regressions",
    "Agreement.disputes",
    "LabelledPage.rows",
    "FailedRows.rows",
}
# These are not of nodes, but grow with the data as those do.
_UNPAGED = {"Report.groups", "EvaluatorComparison.groups", "Run.sample", "DrawSamplePayload.sample"}

_TOO_DEEP = f"The query is nested more than {DEPTH} deep, fragments included. Fetch the deeper part with node(id)."


def _fields(node: Any, depth: int = 0) -> Iterator[core.FieldNode]:
    if depth > DEPTH:
        raise TooLarge(_TOO_DEEP)
    if isinstance(node, core.FieldNode):
        yield node
    if selection_set := getattr(node, "selection_set", None):
        for child in selection_set.selections:
            yield from _fields(child, depth + 1)


def parse(query: str) -> core.DocumentNode:
    if len(query) > CHARACTERS:
        raise TooLarge(f"The query is longer than {CHARACTERS:,} characters. Pass long values as variables.")
    try:
        document = core.parse(query, max_tokens=TOKENS)
    except RecursionError:
        raise TooLarge(_TOO_DEEP) from None
    except core.GraphQLSyntaxError as error:
        if "too deeply" in error.description:
            raise TooLarge(_TOO_DEEP) from None
        if f"{TOKENS} tokens" in error.description:
            raise TooLarge(f"The query has more than {TOKENS:,} tokens. Pass long values as variables.") from None
        raise
    if len(document.definitions) > DEFINITIONS:
        raise TooLarge(f"The query has more than {DEFINITIONS} operations and fragments. Send only those in use.")
    keys = Counter((field.alias or field.name).value for each in document.definitions for field in _fields(each))
    for key, count in keys.most_common(1):
        if count > REPEATS:
            raise TooLarge(f"The query names the field {key[:80]!r} more than {REPEATS} times. Use a fragment.")
    return document


class _Estimate:
    """Counts the values that an operation may return. What is not valid counts as little, and fails validation."""

    def __init__(self, schema: core.GraphQLSchema, document: core.DocumentNode, variables: Mapping[str, Any]) -> None:
        self._schema, self._variables = schema, variables
        self._fragments = {d.name.value: d for d in document.definitions if isinstance(d, core.FragmentDefinitionNode)}
        self._selections = self._aliases = 0

    def cost(self, node: Any, parent: Any, page: int, depth: int) -> int:
        """The cost of a node's selections on one `parent`. `page` is the nearest `first` above them."""
        total = 0
        for each in node.selection_set.selections if node.selection_set else ():
            self._count(each, depth)
            if isinstance(each, core.FieldNode):
                total += self._field(each, parent, page, depth)
            elif part := self._fragments.get(each.name.value) if isinstance(each, core.FragmentSpreadNode) else each:
                narrowed = self._schema.get_type(part.type_condition.name.value) if part.type_condition else parent
                total += self.cost(part, narrowed, page, depth + 1)
        return total

    def _count(self, selection: Any, depth: int) -> None:
        self._selections += 1
        self._aliases += bool(getattr(selection, "alias", None))
        if depth > DEPTH:
            raise TooLarge(_TOO_DEEP)
        if self._aliases > ALIASES:
            raise TooLarge(f"The query has more than {ALIASES} aliases. Split it into several.")
        if self._selections > SELECTIONS:
            raise TooLarge(f"With its fragments spread, the query has more than {SELECTIONS:,} selections. Split it.")

    def _field(self, node: core.FieldNode, parent: Any, page: int, depth: int) -> int:
        name = node.name.value
        if (field := getattr(parent, "fields", {}).get(name)) is None:
            return 1 + self.cost(node, None, 1, depth + 1)
        type_, times, key = core.get_named_type(field.type), 1, f"{parent.name}.{name}"
        page = self._first(node) if "first" in field.args else page
        if name == "edges" or key in _PAGED:
            times = page
        elif core.is_list_type(core.get_nullable_type(field.type)):
            nodes = self._schema.get_type("Node") in getattr(type_, "interfaces", ())
            times = UNPAGED if nodes or key in _UNPAGED else 1
        return _WEIGHTS.get(key, 1) + times * self.cost(node, type_, page, depth + 1)

    def _first(self, node: core.FieldNode) -> int:
        given = next((each.value for each in node.arguments or () if each.name.value == "first"), None)
        first = _value(given, self._variables)
        return int(min(max(first, 0), LARGEST_PAGE)) if isinstance(first, int | float) else PAGE


def _value(node: Any, variables: Mapping[str, Any]) -> object:
    if isinstance(node, core.VariableNode):
        return variables.get(node.name.value)
    # As a float, since Python refuses to read an integer of thousands of digits.
    return float(node.value) if isinstance(node, core.IntValueNode) else None


def check_cost(
    schema: core.GraphQLSchema,
    document: core.DocumentNode,
    operation: core.OperationDefinitionNode,
    variables: Mapping[str, Any],
) -> None:
    defaults = {
        each.variable.name.value: _value(each.default_value, {}) for each in operation.variable_definitions or ()
    }
    estimate = _Estimate(schema, document, {**defaults, **variables})
    if (cost := estimate.cost(operation, schema.get_root_type(operation.operation), 1, 1)) > COST:
        raise TooLarge(f"The query costs {cost:,}, and the limit is {COST:,}. Ask for smaller pages with `first`.")


class Meter(SchemaExtension):
    """Holds a query to the limit while it runs, since an unpaged list may be longer than was assumed."""

    def resolve(self, _next: Callable[..., Any], root: Any, info: Any, *args: Any, **kwargs: Any) -> Any:
        info.context.resolved += _WEIGHTS.get(f"{info.parent_type.name}.{info.field_name}", 1)
        if info.context.resolved > COST:
            raise TooLarge(f"The answer costs more than {COST:,}. Ask for fewer fields, or for smaller pages.")
        return _next(root, info, *args, **kwargs)
