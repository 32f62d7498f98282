"""Input mappings and output configs, in both directions."""

from enum import Enum
from typing import Annotated, Any

import strawberry
from strawberry.scalars import JSON

from marksheet.model.errors import InvalidInput
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.server.graphql.scalars import check_one_of, converted


def _defaulted() -> Any:
    about = "The optional inputs that keep their defaults, even where a field has their name."
    return strawberry.field(resolver=lambda root: root.defaulted or (), description=about)


@strawberry.type
class EvaluatorInputMapping:
    literal_mapping: JSON
    path_mapping: JSON
    defaulted: list[str] = _defaulted()


@strawberry.input
class EvaluatorInputMappingInput:
    literal_mapping: JSON | None = None
    path_mapping: JSON | None = None


def mapping_from(given: EvaluatorInputMappingInput | None) -> InputMapping:
    parts = {name: part for name, part in vars(given).items() if part is not None} if given else {}
    return converted(parts, InputMapping, "literalMapping must be an object, and pathMapping an object of strings")


@strawberry.enum
class OptimizationDirection(Enum):
    MAXIMIZE = "MAXIMIZE"
    MINIMIZE = "MINIMIZE"
    NONE = "NONE"


@strawberry.interface
class AnnotationConfigBase:
    name: str
    description: str | None
    optimization_direction: OptimizationDirection


@strawberry.type
class CategoricalAnnotationValue:
    label: str
    score: float | None


@strawberry.type
class CategoricalAnnotationConfig(AnnotationConfigBase):
    values: list[CategoricalAnnotationValue]


@strawberry.type
class ContinuousAnnotationConfig(AnnotationConfigBase):
    lower_bound: float | None
    upper_bound: float | None


@strawberry.type
class FreeformAnnotationConfig(AnnotationConfigBase):
    threshold: float | None


AnyConfig = Annotated[
    CategoricalAnnotationConfig | ContinuousAnnotationConfig | FreeformAnnotationConfig,
    strawberry.union("BuiltInEvaluatorOutputConfig"),
]


def _output_configs(root: Any) -> list[AnyConfig]:
    output: OutputConfig = root.record.output
    common: dict[str, Any] = {
        "name": output.name or root.record.name,
        "description": output.description,
        "optimization_direction": OptimizationDirection(output.direction),
    }
    if output.kind == "categorical":
        values = [CategoricalAnnotationValue(label=each.label, score=each.score) for each in output.values]
        return [CategoricalAnnotationConfig(**common, values=values)]
    if output.kind == "continuous":
        return [ContinuousAnnotationConfig(**common, lower_bound=output.lower, upper_bound=output.upper)]
    return [FreeformAnnotationConfig(**common, threshold=output.threshold)]


def output_configs() -> Any:
    """A field for the record's output config, which goes by the record's name unless it has its own."""
    return strawberry.field(resolver=_output_configs)


def input_mapping() -> Any:
    return strawberry.field(resolver=lambda root: root.record.mapping)


@strawberry.input
class _ConfigInput:
    name: str | None = None
    description: str | None = None
    optimization_direction: OptimizationDirection | None = strawberry.field(
        default=None, description="Default: the direction that the results name, or else MAXIMIZE."
    )

    def config(self, **own: Any) -> OutputConfig:
        output = OutputConfig(name=self.name, description=self.description, **own)
        return output.directed(self.optimization_direction.value) if self.optimization_direction else output


@strawberry.input
class CategoricalAnnotationConfigValueInput:
    label: str
    score: float | None = None


@strawberry.input
class CategoricalAnnotationConfigInput(_ConfigInput):
    values: list[CategoricalAnnotationConfigValueInput]


@strawberry.input
class ContinuousAnnotationConfigInput(_ConfigInput):
    lower_bound: float | None = None
    upper_bound: float | None = None


@strawberry.input
class FreeformAnnotationConfigInput(_ConfigInput):
    threshold: float | None = None


@strawberry.input(description="Exactly one of these.")
class AnnotationConfigInput:
    categorical: CategoricalAnnotationConfigInput | None = None
    continuous: ContinuousAnnotationConfigInput | None = None
    freeform: FreeformAnnotationConfigInput | None = None


def output_from(given: list[AnnotationConfigInput] | None) -> OutputConfig | None:
    if not given:
        return None
    if len(given) > 1:
        raise InvalidInput(f"A link has one output config, not {len(given)}. Attach the evaluator once for each.")
    check_one_of(**vars(given[0]))
    if labels := given[0].categorical:
        return labels.config(kind="categorical", values=tuple(Choice(v.label, v.score) for v in labels.values))
    if scale := given[0].continuous:
        return scale.config(kind="continuous", lower=scale.lower_bound, upper=scale.upper_bound)
    assert given[0].freeform
    return given[0].freeform.config(threshold=given[0].freeform.threshold)
