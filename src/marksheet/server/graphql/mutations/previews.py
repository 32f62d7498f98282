"""Trying evaluators on given objects, with nothing stored."""

from enum import Enum

import strawberry
from strawberry.scalars import JSON
from strawberry.utils.str_converters import to_camel_case

from marksheet.model import limits
from marksheet.model.errors import Forbidden, InvalidInput, TooLarge, shown
from marksheet.model.evaluators import Code, Judge
from marksheet.model.judges import Rendered
from marksheet.model.links import LinkSpec, Shared
from marksheet.model.runs import Preview, Result, series_name
from marksheet.server.graphql.configs import (
    AnnotationConfigInput,
    EvaluatorInputMappingInput,
    mapping_from,
    output_from,
)
from marksheet.server.graphql.model_types import holding
from marksheet.server.graphql.nodes import described, find
from marksheet.server.graphql.prompts import AskingInput, ChatPromptVersionInput, own_labels
from marksheet.server.graphql.scalars import check_one_of
from marksheet.server.graphql.session import Info


@strawberry.input
class _InlineInput:
    name: str = "preview"
    description: str | None = None
    output_configs: list[AnnotationConfigInput] | None = None

    def spec(self, definition: Code | Judge) -> LinkSpec:
        return LinkSpec(self.name, definition, output=output_from(self.output_configs) or own_labels(definition))


@strawberry.input
class InlineCodeEvaluatorInput(_InlineInput):
    source_code: str


@strawberry.input
class InlineLLMEvaluatorInput(AskingInput, _InlineInput):
    prompt_version: ChatPromptVersionInput


@strawberry.input(description="Exactly one of these.")
class EvaluatorPreviewInput:
    built_in_evaluator_id: strawberry.ID | None = None
    code_evaluator_id: strawberry.ID | None = None
    dataset_evaluator_id: strawberry.ID | None = None
    inline_code_evaluator: InlineCodeEvaluatorInput | None = None
    inline_llm_evaluator: InlineLLMEvaluatorInput | None = None


@strawberry.input
class EvaluatorPreviewItemInput:
    evaluator: EvaluatorPreviewInput
    context: JSON
    input_mapping: EvaluatorInputMappingInput | None = None


@strawberry.input
class EvaluatorPreviewsInput:
    previews: list[EvaluatorPreviewItemInput]


@strawberry.input
class RenderPromptInput(EvaluatorPreviewItemInput):
    pass


@strawberry.enum
class AnnotatorKind(Enum):
    LLM = "LLM"
    CODE = "CODE"


@strawberry.type
class PreviewAnnotation:
    name: str
    annotator_kind: AnnotatorKind
    label: str | None
    score: float | None
    explanation: str | None
    metadata: JSON


@strawberry.type
class EvaluationResult:
    evaluator_name: str
    annotation: PreviewAnnotation | None = None
    error: str | None = None
    cost: float | None = strawberry.field(default=None, description="Of a judge's calls in dollars, if it is known.")


@strawberry.type
class EvaluatorPreviewsPayload:
    results: list[EvaluationResult]


@strawberry.type
class RenderPromptPayload:
    prompt: Rendered = holding(Rendered)


async def _subject(info: Info, given: EvaluatorPreviewInput) -> tuple[str, AnnotatorKind, LinkSpec | int]:
    check_one_of(**{to_camel_case(name): value for name, value in vars(given).items()})
    if code := given.inline_code_evaluator:
        return code.name, AnnotatorKind.CODE, code.spec(Code(code.source_code))
    if llm := given.inline_llm_evaluator:
        return llm.name, AnnotatorKind.LLM, llm.spec(llm.asking(llm.prompt_version.judge()))
    if given.dataset_evaluator_id is not None:
        link = (await find(info, given.dataset_evaluator_id, "DatasetEvaluator")).record
        return link.name, AnnotatorKind.LLM if link.evaluator.kind == "LLM" else AnnotatorKind.CODE, link.id
    if given.code_evaluator_id is not None:
        stored = await find(info, given.code_evaluator_id, "CodeEvaluator")
    else:
        stored = await find(info, given.built_in_evaluator_id or "", "BuiltInEvaluator")
    return stored.name, AnnotatorKind.CODE, LinkSpec(stored.name, Shared(stored.record.id))


def _request(evaluator: LinkSpec | int, item: EvaluatorPreviewItemInput) -> Preview:
    context: object = item.context
    if not isinstance(context, dict):
        raise InvalidInput(f"A preview's context must be a JSON object, not {shown(context)}.")
    return Preview(evaluator, mapping_from(item.input_mapping) if item.input_mapping else None, objects=(context,))


def _annotated(evaluator: str, kind: AnnotatorKind, result: Result) -> EvaluationResult:
    annotation = PreviewAnnotation(
        name=series_name(evaluator, result.key),
        annotator_kind=kind,
        label=result.label,
        score=result.score,
        explanation=result.rationale,
        metadata=JSON(result.metadata or {}),
    )
    return EvaluationResult(evaluator_name=evaluator, annotation=annotation, cost=result.cost)


async def _try(info: Info, item: EvaluatorPreviewItemInput) -> list[EvaluationResult]:
    """A result for each score that the call gives, or one error."""
    name = "unknown"
    try:
        name, kind, evaluator = await _subject(info, item.evaluator)
        results = info.context.service.runs.preview(_request(evaluator, item))
    except Forbidden:
        raise
    except InvalidInput as error:
        return [EvaluationResult(evaluator_name=name, error=error.message)]
    if results[0].error is not None:
        return [EvaluationResult(evaluator_name=name, error=results[0].error, cost=results[0].cost)]
    return [_annotated(name, kind, result) for result in results]


@strawberry.type
class PreviewMutations:
    @described("Stores nothing, but a judge calls its model. One that fails has an `error`, and the others go on.")
    async def evaluator_previews(self, info: Info, input: EvaluatorPreviewsInput) -> EvaluatorPreviewsPayload:
        if len(input.previews) > limits.PREVIEW_ROWS:
            raise TooLarge(f"A call takes {limits.PREVIEW_ROWS} previews, not {len(input.previews):,}. Start a run.")
        return EvaluatorPreviewsPayload(results=[each for item in input.previews for each in await _try(info, item)])

    @described("The messages that a judge would be sent for one object. No call is made.")
    async def render_prompt(self, info: Info, input: RenderPromptInput) -> RenderPromptPayload:
        *_, evaluator = await _subject(info, input.evaluator)
        return RenderPromptPayload(prompt=info.context.service.judges.render(_request(evaluator, input))[0])
