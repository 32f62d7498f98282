"""Uploading a file, and looking at it before it is kept."""

from contextlib import suppress
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response

from marksheet.client.scoring import dataset_name
from marksheet.model.catalog import Datapoint
from marksheet.model.datasets import CellType, Format, ImportOptions, Mark, Merging, ReadOptions
from marksheet.model.errors import Forbidden, InvalidInput, NotFound, shown
from marksheet.server.web.pages import Visit, action, page, redirect

_SHOWN_ROWS = 8


class Target(Struct):
    dataset: int | None = None


class Reading(Struct):
    """`upload` is the one on show, which this takes the place of."""

    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    header_row: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    types: str = ""
    decimal: Mark | None = None
    rows_at: str | None = None
    keep_spans: bool = False
    id_field: str | None = None
    split: str | None = None
    upload: int | None = None


class Staged(Struct):
    """An upload on show. The store does not keep its notes, so the form carries them.

    `suggested` names a new dataset, unless `name` does. `fields` is a JSON list. `version` is the one against which
    the changes were stated, or 0 if the dataset had none.
    """

    upload: int
    rows: int
    suggested: str = ""
    fields: str = "[]"
    notes: tuple[str, ...] = ()
    name: str = ""
    mode: Merging = "replace"
    version: int | None = None
    step: Literal["save", "review"] = "save"


def _types(text: str) -> dict[str, CellType]:
    pairs = [part.rpartition("=") for part in text.split(",") if part.strip()]
    try:
        return msgspec.convert({name.strip(): kind.strip() for name, _, kind in pairs}, dict[str, CellType])
    except msgspec.ValidationError:
        raise InvalidInput(
            f"The column types cannot be {shown(text)}. Write them as zip=text, age=number. "
            f"Choose from: {', '.join(get_args(CellType))}."
        ) from None


def _columns(staged: Staged, sample: list[Datapoint]) -> dict[str, list[Any]]:
    """The values of every field of the file, but those that only repeat the columns of ids and splits."""
    try:
        fields = msgspec.json.decode(staged.fields, type=list[str])
    except ValueError:
        raise InvalidInput("The form could not be read. Choose the file again.") from None
    repeated = {n for n in ("id", "split") if all(str(each.data.get(n)) == getattr(each, n) for each in sample)}
    return {name: [each.data.get(name) for each in sample] for name in fields if name not in repeated}


def _page(visit: Visit, staged: Staged | None = None, problem: str | None = None, review: bool = False) -> Response:
    """The `review` may read every row of the dataset, so a preview does not wait for it."""
    datasets, target = visit.service.datasets, visit.query(Target).dataset
    dataset, found = datasets.get(target) if target else None, dict[str, Any]()
    sample = visit.service.catalog.uploaded(staged.upload, _SHOWN_ROWS) if staged else []
    if staged and dataset is None:
        name = staged.name or staged.suggested
        found["namesake"] = next((each for each in datasets.list() if each.name == name), None)
    elif staged and dataset and dataset.version and review:
        try:
            found["effect"] = datasets.effect(staged.upload, dataset.id, staged.mode)
        except InvalidInput as error:
            found["obstacle"] = error.worded("page")
    return visit.render(
        "upload.html",
        dataset=dataset,
        staged=staged,
        sample=sample,
        columns=staged and _columns(staged, sample),
        problem=problem,
        formats=get_args(Format),
        found=found,
    )


def blank(visit: Visit) -> Response:
    visit.require("member", "Uploading")
    return _page(visit)


def examine(visit: Visit) -> Response:
    """A file that cannot be read is an answer like any other, since the question was whether it can."""
    try:
        form, (filename, data) = visit.form(Reading), visit.upload("file")
        if form.upload:
            visit.service.datasets.discard(form.upload)
        layout = form.format, form.encoding, form.delimiter, form.sheet, form.header_row
        read = ReadOptions(filename, *layout, _types(form.types), form.decimal, form.rows_at, form.keep_spans)
        split = (form.split or "").strip() or None
        upload = visit.service.datasets.upload(data, ImportOptions(read, form.id_field, split=split))
    except Forbidden:
        raise
    except InvalidInput as error:
        return _page(visit, problem=error.worded("page"))
    fields = msgspec.json.encode(list(upload.fields)).decode()
    return _page(visit, Staged(upload.id, upload.rows, dataset_name(filename).strip(), fields, tuple(upload.notes)))


def keep(visit: Visit) -> Response:
    staged, datasets = visit.form(Staged), visit.service.datasets
    if staged.step == "review":
        return _page(visit, staged, review=True)
    if (target := visit.query(Target).dataset) is None:
        # A name that is refused must not cost the upload, nor an upload that has lapsed leave an empty dataset.
        visit.service.catalog.uploaded(staged.upload, 0)
        target = datasets.create(staged.name or staged.suggested).id
    if staged.mode == "join":
        datasets.join(staged.upload, target, staged.version)
    else:
        datasets.publish(staged.upload, target, staged.mode == "append", staged.version)
    return redirect(f"/datasets/{target}")


def not_kept(visit: Visit) -> Response:
    with suppress(NotFound):
        return _page(visit, visit.form(Staged), review=True)
    return _page(visit, problem=f"{visit.refusal or ''} Nothing was kept, so choose the file again.")


def discard(visit: Visit) -> Response:
    visit.service.datasets.discard(visit.form(Staged).upload)
    target = visit.query(Target).dataset
    return redirect(f"/datasets/{target}" if target else "/datasets")


ROUTES = [
    page("/datasets/upload", blank),
    action("/datasets/upload", examine, files=True),
    action("/datasets/upload/keep", keep, refused=not_kept),
    action("/datasets/upload/discard", discard),
]
