"""The three kinds of evaluator, their versions, and the links that attach them to datasets."""

from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

import strawberry
from strawberry.scalars import JSON

from marksheet.evaluators.kinds import kind_of
from marksheet.model.catalog import Paging
from marksheet.model.errors import NotFound
from marksheet.server.graphql import configs
from marksheet.server.graphql.connections import Connection, connection, listed
from marksheet.server.graphql.nodes import Node, load, members, reference
from marksheet.server.graphql.prompts import Prompt, PromptVersion
from marksheet.server.graphql.scalars import Identifier
from marksheet.server.graphql.session import Info
from marksheet.server.graphql.users import User

if TYPE_CHECKING:
    from marksheet.server.graphql.benchmarks import Criteria
    from marksheet.server.graphql.datasets import Dataset
    from marksheet.server.graphql.runs import Execution

_Criteria = Annotated["Criteria", strawberry.lazy("marksheet.server.graphql.benchmarks")]
_Dataset = Annotated["Dataset", strawberry.lazy("marksheet.server.graphql.datasets")]
_Execution = Annotated["Execution", strawberry.lazy("marksheet.server.graphql.runs")]


@strawberry.enum
class EvaluatorKind(Enum):
    LLM = "LLM"
    CODE = "CODE"
    BUILTIN = "BUILTIN"


@strawberry.type
class EvaluatorVersion(Node):
    look_up = "versions"
    name: str
    prompt_version: PromptVersion | None = reference("PromptVersion", "prompt_version_id")
    user: User | None = reference("User", "user_id")

    @strawberry.field
    def source_code(self) -> str | None:
        return getattr(self.record.definition, "source", None)


def _kind(root: Any) -> EvaluatorKind:
    """Phoenix's schema has these three. Any other kind is shown as code."""
    return EvaluatorKind.__members__.get(root.record.kind, EvaluatorKind.CODE)


@strawberry.interface(description="A definition, which any number of datasets may share.")
class Evaluator(Node):
    look_up = "evaluators"
    name: Identifier
    description: str | None
    kind: EvaluatorKind = strawberry.field(resolver=_kind)
    updated_at: datetime
    input_schema: JSON
    output_configs: list[configs.AnyConfig] = configs.output_configs()
    datasets: Connection[_Dataset] = connection("Dataset", "evaluator_datasets")
    dataset_evaluators: list["DatasetEvaluator"] = members("DatasetEvaluator", "evaluator_links")

    @strawberry.field
    def is_builtin(self) -> bool:
        return isinstance(self, BuiltInEvaluator)

    @classmethod
    def of(cls, record: Any) -> Any:
        return super(Evaluator, KINDS.get(record.kind, CodeEvaluator)).of(record)

    async def latest(self, info: Info) -> Any:
        """The record of the latest version."""
        newest = await listed(info, "EvaluatorVersion", "evaluator_versions", self, Paging(1, descending=True))
        if not newest.edges:
            raise NotFound(f"The evaluator {self.name!r} was deleted while it was being read.")
        return newest.edges[0].node.record


@strawberry.type
class BuiltInEvaluator(Evaluator):
    retired: bool = strawberry.field(description="It is no longer installed, so its links refuse to run.")


@strawberry.type
class CodeEvaluator(Evaluator):
    versions: Connection[EvaluatorVersion] = connection("EvaluatorVersion", "evaluator_versions", "id")

    @strawberry.field
    async def source_code(self, info: Info) -> str:
        return next(iter(kind_of((await self.latest(info)).definition).texts().values()), "")


async def _prompt_version(root: Evaluator, info: Info) -> Any:
    return await load(info, "PromptVersion", (await root.latest(info)).prompt_version_id)


async def _prompt(root: Evaluator, info: Info) -> Any:
    return await load(info, "Prompt", (await _prompt_version(root, info)).record.prompt_id)


@strawberry.type
class LLMEvaluator(Evaluator):
    versions: Connection[EvaluatorVersion] = connection("EvaluatorVersion", "evaluator_versions", "id")
    prompt: Prompt = strawberry.field(resolver=_prompt)
    prompt_version: PromptVersion = strawberry.field(resolver=_prompt_version)


KINDS: dict[str, type[Evaluator]] = {"BUILTIN": BuiltInEvaluator, "CODE": CodeEvaluator, "LLM": LLMEvaluator}


@strawberry.type(description="Where a link's traces are kept.")
class Project(Node):
    look_up = "projects"
    name: str
    executions: Connection[_Execution] = connection("Execution", "project_executions", "id")


@strawberry.type(description="A link: an evaluator attached to a dataset.")
class DatasetEvaluator(Node):
    look_up = "links"
    name: Identifier
    description: str | None
    updated_at: datetime
    dataset: _Dataset = reference("Dataset", "dataset_id")
    input_mapping: configs.EvaluatorInputMapping = configs.input_mapping()
    output_configs: list[configs.AnyConfig] = configs.output_configs()
    user: User | None = reference("User", "user_id")
    project: Project = reference("Project", "project_id")
    criteria: _Criteria | None = reference("Criteria", "criteria_id")
    executions: Connection[_Execution] = connection("Execution", "link_executions", "id")

    @strawberry.field
    def evaluator(self) -> Evaluator:
        evaluator: Evaluator = Evaluator.of(self.record.evaluator)
        return evaluator
