"""Creating, updating and deleting links. A definition is born with its first link, and goes with its last."""

from typing import Any

import msgspec
import strawberry
from strawberry import ID, UNSET

from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Judge
from marksheet.model.links import Checking, LinkChange, LinkSpec, Shared
from marksheet.server.graphql.configs import (
    AnnotationConfigInput,
    EvaluatorInputMappingInput,
    mapping_from,
    output_from,
)
from marksheet.server.graphql.evaluators import DatasetEvaluator, Evaluator
from marksheet.server.graphql.nodes import described, find, global_id, number_of
from marksheet.server.graphql.prompts import AskingInput, ChatPromptVersionInput, own_labels
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.scalars import Identifier, check_one_of
from marksheet.server.graphql.session import Info

_UPDATE = "A field that is left out keeps its value, and null returns it to the definition's."
# Phoenix's operations take any path and any provider.
_CHECKING: Checking = "nothing"


@strawberry.input
class _CreateInput:
    dataset_id: ID
    name: Identifier
    description: str | None = None
    input_mapping: EvaluatorInputMappingInput | None = None
    output_configs: list[AnnotationConfigInput] | None = None


@strawberry.input
class CreateDatasetBuiltinEvaluatorInput(_CreateInput):
    evaluator_id: ID


@strawberry.input(description="Takes `evaluatorId` to share a definition, or `sourceCode` to make one.")
class CreateDatasetCodeEvaluatorInput(_CreateInput):
    evaluator_id: ID | None = None
    source_code: str | None = None


@strawberry.input(description="Takes `evaluatorId` to share a definition, or a prompt to make one.")
class CreateDatasetLLMEvaluatorInput(AskingInput, _CreateInput):
    evaluator_id: ID | None = None
    prompt_version: ChatPromptVersionInput | None = None
    prompt_version_id: ID | None = None


@strawberry.input(description=_UPDATE)
class UpdateDatasetBuiltinEvaluatorInput:
    dataset_evaluator_id: ID
    name: Identifier | None = UNSET
    description: str | None = UNSET
    input_mapping: EvaluatorInputMappingInput | None = UNSET
    output_configs: list[AnnotationConfigInput] | None = UNSET


@strawberry.input(description=_UPDATE)
class UpdateDatasetCodeEvaluatorInput(UpdateDatasetBuiltinEvaluatorInput):
    source_code: str | None = None


@strawberry.input(description=_UPDATE)
class UpdateDatasetLLMEvaluatorInput(AskingInput, UpdateDatasetBuiltinEvaluatorInput):
    dataset_id: ID | None = None
    prompt_version: ChatPromptVersionInput | None = None
    prompt_version_id: ID | None = None


@strawberry.input
class DeleteDatasetEvaluatorsInput:
    dataset_evaluator_ids: list[ID]
    delete_associated_prompt: bool = False
    force: bool = strawberry.field(default=False, description="Delete them even if a watch has results, and those too.")


@strawberry.type
class DatasetEvaluatorMutationPayload(Payload):
    evaluator: DatasetEvaluator


@strawberry.type
class DeleteDatasetEvaluatorsPayload(Payload):
    dataset_evaluator_ids: list[ID]


async def _shared(info: Info, evaluator_id: ID, type_name: str) -> Shared:
    return Shared((await find(info, evaluator_id, type_name)).record.id)


async def _judge(
    info: Info, given: CreateDatasetLLMEvaluatorInput | UpdateDatasetLLMEvaluatorInput, current: Judge | None = None
) -> tuple[Judge, int | None]:
    """The judge that an input describes, and the prompt version that it builds on."""
    base = None if given.prompt_version_id is None else await find(info, given.prompt_version_id, "PromptVersion")
    stored: Judge | None = base.judge if base else None
    judge = given.prompt_version.judge(current or stored) if given.prompt_version else stored or current
    assert judge
    return given.asking(judge), base and base.record.id


def _attach(
    info: Info, given: _CreateInput, definition: Code | Judge | Shared, prompt_version_id: int | None = None
) -> DatasetEvaluatorMutationPayload:
    spec = LinkSpec(
        given.name,
        definition,
        mapping_from(given.input_mapping),
        output_from(given.output_configs) or own_labels(definition),
        given.description,
        prompt_version_id=prompt_version_id,
    )
    link = info.context.service.links.attach(number_of(given.dataset_id, "Dataset"), spec, _CHECKING)
    return DatasetEvaluatorMutationPayload(info=info, evaluator=DatasetEvaluator.of(link))


async def _link(info: Info, given: UpdateDatasetBuiltinEvaluatorInput, kind: str) -> Any:
    link = (await find(info, given.dataset_evaluator_id, "DatasetEvaluator")).record
    if (actual := link.evaluator.kind) != kind:
        raise InvalidInput(f"{link.name!r} is a {actual} evaluator. Use updateDataset{actual.title()}Evaluator.")
    return link


def _update(
    info: Info, given: UpdateDatasetBuiltinEvaluatorInput, link: Any, **change: Any
) -> DatasetEvaluatorMutationPayload:
    if given.name is not UNSET:
        change["name"] = given.name or link.evaluator.name
    if given.description is not UNSET:
        change["description"] = given.description
    if given.input_mapping is not UNSET:
        # The input has no way to name the inputs that keep their defaults, so only null clears them.
        kept = link.mapping.defaulted if given.input_mapping else msgspec.UNSET
        change["mapping"] = msgspec.structs.replace(mapping_from(given.input_mapping), defaulted=kept)
    if given.output_configs is not UNSET:
        change["output"] = output_from(given.output_configs)
    updated = info.context.service.links.update(link.id, LinkChange(**change), _CHECKING)
    return DatasetEvaluatorMutationPayload(info=info, evaluator=DatasetEvaluator.of(updated))


@strawberry.type
class LinkMutations:
    @strawberry.field
    async def create_dataset_builtin_evaluator(
        self, info: Info, input: CreateDatasetBuiltinEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        return _attach(info, input, await _shared(info, input.evaluator_id, "BuiltInEvaluator"))

    @strawberry.field
    async def create_dataset_code_evaluator(
        self, info: Info, input: CreateDatasetCodeEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        check_one_of(evaluatorId=input.evaluator_id, sourceCode=input.source_code)
        if input.evaluator_id is not None:
            return _attach(info, input, await _shared(info, input.evaluator_id, "CodeEvaluator"))
        return _attach(info, input, Code(input.source_code or ""))

    @strawberry.field
    async def create_dataset_llm_evaluator(
        self, info: Info, input: CreateDatasetLLMEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        check_one_of(evaluatorId=input.evaluator_id, promptVersion=input.prompt_version or input.prompt_version_id)
        if input.evaluator_id is not None:
            if input.repeats is not None or input.pairwise is not None:
                raise InvalidInput(
                    "repeats and pairwise belong to the shared definition. Leave them out, or update it."
                )
            return _attach(info, input, await _shared(info, input.evaluator_id, "LLMEvaluator"))
        return _attach(info, input, *await _judge(info, input))

    @strawberry.field
    async def update_dataset_builtin_evaluator(
        self, info: Info, input: UpdateDatasetBuiltinEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        return _update(info, input, await _link(info, input, "BUILTIN"))

    @described("New source makes a version, which every link of the definition then uses.")
    async def update_dataset_code_evaluator(
        self, info: Info, input: UpdateDatasetCodeEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        link = await _link(info, input, "CODE")
        code = (await Evaluator.of(link.evaluator).latest(info)).definition
        if input.source_code in (None, code.source):
            return _update(info, input, link)
        return _update(info, input, link, definition=msgspec.structs.replace(code, source=input.source_code, live=None))

    @described("A new prompt makes a version, which every link of the definition then uses.")
    async def update_dataset_llm_evaluator(
        self, info: Info, input: UpdateDatasetLLMEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        link = await _link(info, input, "LLM")
        if input.dataset_id is not None and number_of(input.dataset_id, "Dataset") != link.dataset_id:
            raise InvalidInput(f"{link.name!r} is attached to another dataset. Correct datasetId, or leave it out.")
        latest = await Evaluator.of(link.evaluator).latest(info)
        judge, base = await _judge(info, input, latest.definition)
        if judge == latest.definition and base in (None, latest.prompt_version_id):
            return _update(info, input, link)
        labels = {"output": own_labels(judge)} if judge.pairwise and not latest.definition.pairwise else {}
        return _update(info, input, link, definition=judge, prompt_version_id=base, **labels)

    @described("Returns the ids removed. Unknown ones are skipped.")
    def delete_dataset_evaluators(
        self, info: Info, input: DeleteDatasetEvaluatorsInput
    ) -> DeleteDatasetEvaluatorsPayload:
        numbers = [number_of(each, "DatasetEvaluator") for each in input.dataset_evaluator_ids]
        gone = info.context.service.links.detach(numbers, input.delete_associated_prompt, input.force)
        ids = [global_id("DatasetEvaluator", number) for number in gone]
        return DeleteDatasetEvaluatorsPayload(info=info, dataset_evaluator_ids=ids)
