"""Making, filling and deleting datasets."""

import io

import msgspec
import strawberry
from strawberry.scalars import JSON

from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.server.graphql.datasets import Dataset
from marksheet.server.graphql.nodes import described, find, number_of
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.session import Info


@strawberry.input
class CreateDatasetInput:
    name: str
    description: str | None = None


@strawberry.input
class AddDatapointsInput:
    dataset_id: strawberry.ID
    datapoints: list[JSON]
    id_field: str | None = None
    split: str | None = None


@strawberry.input
class DeleteDatasetInput:
    dataset_id: strawberry.ID
    force: bool = strawberry.field(
        default=False, description="Delete it even if it has runs or a watch's results, and those too."
    )


@strawberry.type
class DatasetMutationPayload(Payload):
    dataset: Dataset


@strawberry.type
class DatasetMutations:
    @strawberry.field
    def create_dataset(self, info: Info, input: CreateDatasetInput) -> DatasetMutationPayload:
        made = info.context.service.datasets.create(input.name, input.description)
        return DatasetMutationPayload(info=info, dataset=Dataset.of(made))

    @described("Make a new version, with these objects after the dataset's rows.")
    def add_datapoints(self, info: Info, input: AddDatapointsInput) -> DatasetMutationPayload:
        datasets, number = info.context.service.datasets, number_of(input.dataset_id, "Dataset")
        lines = io.BytesIO(msgspec.json.Encoder().encode_lines(input.datapoints))
        options = ImportOptions(ReadOptions("datapoints", "jsonl"), id_field=input.id_field, split=input.split)
        grown = datasets.publish(datasets.upload(lines, options).id, number, append=True)
        return DatasetMutationPayload(info=info, dataset=Dataset.of(grown))

    @strawberry.field
    async def delete_dataset(self, info: Info, input: DeleteDatasetInput) -> DatasetMutationPayload:
        dataset = await find(info, input.dataset_id, "Dataset")
        info.context.service.datasets.delete(dataset.record.id, input.force)
        return DatasetMutationPayload(info=info, dataset=dataset)
