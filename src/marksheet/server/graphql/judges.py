"""Connections to providers, what judges used, and the traces of an execution."""

import strawberry

from marksheet.model import judges
from marksheet.model.catalog import PAGE, check_page
from marksheet.server.graphql.connections import size
from marksheet.server.graphql.model_types import answering, mirror, mirror_input
from marksheet.server.graphql.nodes import described
from marksheet.server.graphql.session import Info


@mirror(judges.Connection)
class ProviderConnection:
    pass


@mirror(judges.Usage)
class Usage:
    cost: float | None = strawberry.field(description="In dollars. Null if the price of any call is unknown.")


@mirror(judges.Trace)
class JudgeCall:
    pass


@mirror(judges.Rendered)
class RenderedPrompt:
    pass


@mirror_input(judges.Spending)
class SpendingInput:
    pass


@strawberry.type
class Traces:
    execution_id: strawberry.Private[int]

    @described("What the evaluator's code printed.")
    def logs(self, info: Info) -> str:
        return info.context.service.runs.logs(self.execution_id)

    @answering("The first questions to the judge, or those about one row. A `position` finds them without a scan.")
    def calls(
        self, info: Info, first: int | None = PAGE, position: int | None = None, datapoint_id: str | None = None
    ) -> list[judges.Trace]:
        check_page(size(first))
        return info.context.service.judges.traces(self.execution_id, position, datapoint_id, size(first))
