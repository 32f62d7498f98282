"""Uploading a file, and looking at it before it is kept."""

from contextlib import suppress
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response

from marksheet.client.scoring import dataset_name
from marksheet.model.datasets import CellType, Format, ImportOptions, Mark, ReadOptions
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
    id_field: str | None = None
    split: str | None = None
    upload: int | None = None


class Staged(Struct):
    """An upload on show. The store does not keep its notes, so the form carries them."""

    upload: int
    rows: int
    name: str = ""
    notes: tuple[str, ...] = ()
    mode: Literal["replace", "append", "join"] = "replace"


def _types(text: str) -> dict[str, CellType]:
    pairs = [part.rpartition("=") for part in text.split(",") if part.strip()]
    try:
        return msgspec.convert({name.strip(): kind.strip() for name, _, kind in pairs}, dict[str, CellType])
    except msgspec.ValidationError:
        raise InvalidInput(
            f"The column types cannot be {shown(text)}. Write them as zip=text, age=number. "
            f"Choose from: {', '.join(get_args(CellType))}."
        ) from None


def _page(visit: Visit, staged: Staged | None = None, problem: str | None = None) -> Response:
    target = visit.query(Target).dataset
    return visit.render(
        "upload.html",
        dataset=target and visit.service.datasets.get(target),
        staged=staged,
        sample=visit.service.catalog.uploaded(staged.upload, _SHOWN_ROWS) if staged else [],
        problem=problem,
        formats=get_args(Format),
    )


def blank(visit: Visit) -> Response:
    if not visit.may("member"):
        raise Forbidden("Uploading takes the role member. Ask an administrator.")
    return _page(visit)


def examine(visit: Visit) -> Response:
    """A file that cannot be read is an answer like any other, since the question was whether it can."""
    try:
        form, (filename, data) = visit.form(Reading), visit.upload("file")
        if form.upload:
            visit.service.datasets.discard(form.upload)
        layout = form.format, form.encoding, form.delimiter, form.sheet, form.header_row
        read = ReadOptions(filename, *layout, _types(form.types), form.decimal, form.rows_at)
        upload = visit.service.datasets.upload(data, ImportOptions(read, form.id_field, split=form.split))
    except Forbidden:
        raise
    except InvalidInput as error:
        return _page(visit, problem=error.worded("page"))
    return _page(visit, Staged(upload.id, upload.rows, dataset_name(filename), tuple(upload.notes)))


def keep(visit: Visit) -> Response:
    staged, datasets = visit.form(Staged), visit.service.datasets
    if (target := visit.query(Target).dataset) is None:
        # A name that is refused must not cost the upload, nor an upload that has lapsed leave an empty dataset.
        visit.service.catalog.uploaded(staged.upload, 0)
        target = datasets.create(staged.name).id
    if staged.mode == "join":
        datasets.join(staged.upload, target)
    else:
        datasets.publish(staged.upload, target, append=staged.mode == "append")
    return redirect(f"/datasets/{target}")


def not_kept(visit: Visit) -> Response:
    with suppress(NotFound):
        return _page(visit, visit.form(Staged))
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
