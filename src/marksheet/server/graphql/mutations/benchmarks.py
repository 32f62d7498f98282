"""Making, importing and executing benchmarks."""

import msgspec
import strawberry
from strawberry import ID
from strawberry.scalars import JSON

from marksheet.model.benchmarks import BenchmarkConfig, CriteriaSpec
from marksheet.model.evaluators import Code, Judge
from marksheet.model.links import LinkSpec, Shared
from marksheet.server.graphql.benchmarks import Benchmark, Criteria
from marksheet.server.graphql.configs import EvaluatorInputMappingInput, mapping_from
from marksheet.server.graphql.evaluators import KINDS, DatasetEvaluator
from marksheet.server.graphql.mutations.links import DatasetEvaluatorMutationPayload
from marksheet.server.graphql.mutations.runs import RunMutationPayload
from marksheet.server.graphql.nodes import described, find, number_of
from marksheet.server.graphql.prompts import ChatPromptVersionInput
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.runs import TRIAL_OF, Run
from marksheet.server.graphql.scalars import check_one_of, converted
from marksheet.server.graphql.session import Info


@strawberry.input
class CreateBenchmarkInput:
    dataset_id: ID
    name: str
    description: str | None = None


@strawberry.input
class ImportBenchmarkInput:
    dataset_id: ID
    config: JSON = strawberry.field(description="As `Benchmark.config` gives it.")
    name: str | None = strawberry.field(default=None, description="Used in place of the config's.")


@strawberry.input(description="Takes one of `evaluatorId`, `sourceCode` and `promptVersion`.")
class CriteriaEvaluatorInput:
    evaluator_id: ID | None = None
    source_code: str | None = None
    prompt_version: ChatPromptVersionInput | None = None
    input_mapping: EvaluatorInputMappingInput | None = None

    async def spec(self, info: Info) -> LinkSpec:
        check_one_of(evaluatorId=self.evaluator_id, sourceCode=self.source_code, promptVersion=self.prompt_version)
        definition: Code | Judge | Shared
        if self.evaluator_id is not None:
            definition = Shared((await find(info, self.evaluator_id, *(k.__name__ for k in KINDS.values()))).record.id)
        else:
            definition = self.prompt_version.judge() if self.prompt_version else Code(self.source_code or "")
        # The criteria gives the link its name.
        return LinkSpec("", definition, mapping_from(self.input_mapping))


@strawberry.input
class CreateCriteriaInput:
    benchmark_id: ID
    name: str
    label_map: JSON = strawberry.field(description="Each label's integer, as in {no: 0, yes: 1}.")
    description: str | None = None
    requires_rationale: bool = False
    evaluator: CriteriaEvaluatorInput | None = None


@strawberry.input
class CreateCriteriaEvaluatorInput:
    criteria_id: ID
    evaluator: CriteriaEvaluatorInput


@strawberry.input
class ExecuteBenchmarkInput:
    benchmark_id: ID
    splits: list[str] | None = strawberry.field(
        default=None, description="Null means train and valid, or the only one."
    )
    criteria_ids: list[ID] | None = strawberry.field(default=None, description="Null means all that can run.")
    name: str | None = None
    trial_of: str | None = strawberry.field(default=None, description=TRIAL_OF)


@strawberry.type
class BenchmarkMutationPayload(Payload):
    benchmark: Benchmark


@strawberry.type
class CriteriaMutationPayload(Payload):
    criteria: Criteria


@strawberry.type
class BenchmarkMutations:
    @strawberry.field
    def create_benchmark(self, info: Info, input: CreateBenchmarkInput) -> BenchmarkMutationPayload:
        dataset = number_of(input.dataset_id, "Dataset")
        made = info.context.service.benchmarks.create(input.name, dataset, input.description)
        return BenchmarkMutationPayload(info=info, benchmark=Benchmark.of(made))

    @described("Make a benchmark, its criteria and their evaluators from a config.")
    def import_benchmark(self, info: Info, input: ImportBenchmarkInput) -> BenchmarkMutationPayload:
        config = converted(input.config, BenchmarkConfig, "config must be a benchmark's exported config")
        if input.name is not None:
            config = msgspec.structs.replace(config, name=input.name)
        made = info.context.service.benchmarks.restore(config, number_of(input.dataset_id, "Dataset"))
        return BenchmarkMutationPayload(info=info, benchmark=Benchmark.of(made))

    @strawberry.field
    async def create_criteria(self, info: Info, input: CreateCriteriaInput) -> CriteriaMutationPayload:
        labels = converted(input.label_map, dict[str, int], "labelMap must map names to integers")
        evaluator = await input.evaluator.spec(info) if input.evaluator else None
        spec = CriteriaSpec(input.name, labels, input.description, input.requires_rationale, evaluator)
        made = info.context.service.criteria.create(number_of(input.benchmark_id, "Benchmark"), spec)
        return CriteriaMutationPayload(info=info, criteria=Criteria.of(made))

    @described("Give a criteria that has no evaluator its one.")
    async def create_criteria_evaluator(
        self, info: Info, input: CreateCriteriaEvaluatorInput
    ) -> DatasetEvaluatorMutationPayload:
        spec = await input.evaluator.spec(info)
        link = info.context.service.criteria.attach(number_of(input.criteria_id, "Criteria"), spec)
        return DatasetEvaluatorMutationPayload(info=info, evaluator=DatasetEvaluator.of(link))

    @described("Start a run of the benchmark's criteria, and return at once.")
    def execute_benchmark(self, info: Info, input: ExecuteBenchmarkInput) -> RunMutationPayload:
        criteria = None if input.criteria_ids is None else [number_of(each, "Criteria") for each in input.criteria_ids]
        benchmark = number_of(input.benchmark_id, "Benchmark")
        run = info.context.service.benchmarks.execute(benchmark, input.splits, criteria, input.name, input.trial_of)
        return RunMutationPayload(info=info, run=Run.of(run))
