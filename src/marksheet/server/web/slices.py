"""The pages of a dataset's slices, and the making of one from chosen rows."""

from collections.abc import Callable
from typing import get_args, get_type_hints

from msgspec import Struct, structs
from starlette.responses import Response

from marksheet.model.benchmarks import Rule
from marksheet.model.errors import InvalidInput
from marksheet.model.rules import parse_rule
from marksheet.server.web.pages import Visit, action, page, redirect


class ByRule(Struct):
    name: str
    path: str
    operator: str
    value: str


class ByIds(Struct):
    slice_name: str
    ids: str


class Ticked(Struct):
    name: str = ""
    id: list[str] = []
    everything: bool = False


def listing(visit: Visit, dataset_id: int) -> Response:
    return visit.render(
        "dataset_slices.html",
        dataset=visit.service.datasets.get(dataset_id),
        slices=[(each, each.rule and each.rule.text) for each in visit.service.slices.list(dataset_id)],
        paths=visit.service.catalog.paths(dataset_id),
        operators=get_args(get_type_hints(Rule)["operator"]),
    )


def size(visit: Visit, dataset_id: int, slice_id: int) -> Response:
    found = visit.service.slices.size(visit.service.slices.get(dataset_id, slice_id).id)
    return visit.render("slice_size.html", size=found)


def by_rule(visit: Visit, dataset_id: int) -> Response:
    form = visit.form(ByRule)
    # The path stays out of the one-line form, since a field's name may hold an operator.
    rule = structs.replace(parse_rule(f"field {form.operator} {form.value}"), path=form.path)
    visit.service.slices.create(dataset_id, form.name, rule=rule)
    return redirect(f"/datasets/{dataset_id}/slices")


def by_ids(visit: Visit, dataset_id: int) -> Response:
    form = visit.form(ByIds)
    if not (ids := [line.strip() for line in form.ids.split("\n") if line.strip()]):
        raise InvalidInput("No id was given. Put one on each line.")
    visit.service.slices.create(dataset_id, form.slice_name, ids=ids)
    return redirect(f"/datasets/{dataset_id}/slices")


def include(visit: Visit, dataset_id: int, version: int, matching: Callable[[], list[str]]) -> Response:
    """What the form under a table of rows does. `matching` gives the ids of the rows on all of its pages."""
    form = visit.form(Ticked)
    made = visit.service.slices.include(dataset_id, form.name, matching() if form.everything else form.id, version)
    is_current = visit.service.datasets.version(dataset_id).number == version
    return redirect(f"/datasets/{dataset_id}", slice=made.name, version=None if is_current else version)


def delete(visit: Visit, dataset_id: int, slice_id: int) -> Response:
    visit.service.slices.delete(dataset_id, slice_id)
    return redirect(f"/datasets/{dataset_id}/slices")


ROUTES = [
    page("/datasets/{dataset_id}/slices", listing),
    action("/datasets/{dataset_id}/slices", by_rule, refused=listing),
    action("/datasets/{dataset_id}/slices/ids", by_ids, refused=listing),
    page("/datasets/{dataset_id}/slices/{slice_id}/size", size),
    action("/datasets/{dataset_id}/slices/{slice_id}/delete", delete),
]
