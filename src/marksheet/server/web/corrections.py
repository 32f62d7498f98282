"""The pages that correct a dataset: editing, adding, removing and copying rows, and what changed between versions."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Meta, Struct, structs
from starlette.responses import Response

from marksheet.datasets.text import field_named
from marksheet.model.browsing import DatapointQuery, RowQuery
from marksheet.model.catalog import PAGE
from marksheet.model.curating import Copied
from marksheet.model.datasets import DatasetVersion, RowChange
from marksheet.model.errors import InvalidInput, shown
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.runs import Offset

_OFFERED = 50

Number = Annotated[int, Meta(ge=0, lt=10**9)]


class Entry(NamedTuple):
    """A field as a form holds it."""

    kind: str
    text: str = ""


class Place(Struct):
    """A row, by the id that it has in a version. With no row, the form is for a new one."""

    row: str | None = None
    version: Number | None = None


class Edit(Struct):
    version: Number
    split: str | None = None
    new_field: str = ""
    new_kind: Literal["text", "json"] = "text"
    new_value: str = ""


class Ticked(Struct):
    """The rows to copy: the ticked ones, or all that meet the page's query."""

    id: list[str] = []
    copy: Literal["ticked", "all"] = "ticked"
    dataset_name: str = ""

    def ids(self) -> list[str] | None:
        if self.copy == "ticked" and not self.id:
            raise InvalidInput("No row was chosen. Tick at least one.")
        return None if self.copy == "all" else self.id


class Chosen(Ticked, kw_only=True):
    version: Number


class Versions(Struct):
    before: Number | None = None
    after: Number | None = None
    offset: Offset = 0
    repeats: Number = 0
    outdated: Number = 0


class Restoring(Struct):
    number: Number
    version: Number


def _entry(value: Any) -> Entry:
    # A browser would change a carriage return or a NUL in a text box.
    if isinstance(value, str) and "\r" not in value and "\0" not in value:
        return Entry("text", value)
    return Entry("json", json.dumps(value, ensure_ascii=False, indent=2))


def _entries(version: DatasetVersion, row: dict[str, Any]) -> dict[str, Entry]:
    """A row's fields, and empty boxes for those that only other rows have."""
    others = [name for name in version.fields if name not in row][:_OFFERED]
    blank = {name: Entry("text" if version.fields[name].kinds & {"text"} else "json") for name in others}
    return {name: _entry(value) for name, value in row.items()} | blank


def _value(name: str, entry: Entry) -> Any:
    if entry.kind != "json":
        return UNSET if entry.kind == "none" else entry.text
    try:
        return msgspec.json.decode(entry.text)
    except (msgspec.DecodeError, RecursionError):
        raise InvalidInput(
            f"The field {shown(name)} is not JSON: {shown(entry.text)}. Correct it, or choose Text beside it."
        ) from None


def _read(visit: Visit, dataset_id: int, place: Place, number: int | None) -> tuple[DatasetVersion, dict[str, Any]]:
    version = visit.service.datasets.version(dataset_id, number)
    if place.row is None:
        return version, {}
    return version, visit.service.curating.row(dataset_id, place.row, place.version, version.number).data


def _typed(visit: Visit, version: DatasetVersion, row: dict[str, Any]) -> dict[str, Entry]:
    """Only the boxes that the member changed, so that the others cannot undo what someone else has saved since."""
    changed = {}
    for index, (name, given) in enumerate(_entries(version, row).items()):
        text = str(visit.sent.get(f"value.{index}", given.text)).replace("\r\n", "\n")
        entry = Entry(str(visit.sent.get(f"kind.{index}", given.kind)), text)
        if entry != given and (name in row or text):
            changed[name] = entry
    return changed


def form(visit: Visit, dataset_id: int) -> Response:
    """A refused form comes back on the row as it is now, with what was typed, and what others have put there since."""
    place, typed, theirs = visit.query(Place), {}, {}
    if visit.refusal:
        version, seen = _read(visit, dataset_id, place, visit.form(Edit).version)
        typed, row = _typed(visit, version, seen), seen
        with suppress(InvalidInput):
            version, row = _read(visit, dataset_id, place, None)
        now, before = ({name: _entry(value) for name, value in each.items()} for each in (row, seen))
        theirs = {name: now.get(name, Entry("none")) for name in typed if now.get(name) != before.get(name)}
    else:
        version, row = _read(visit, dataset_id, place, None)
    return visit.render(
        "row_form.html",
        dataset=visit.service.datasets.get(dataset_id),
        version=version,
        id=place.row,
        row=row,
        entries={name: typed.get(name, entry) for name, entry in _entries(version, row).items()},
        theirs=theirs,
        asks_split=place.row is None and field_named("split", version.fields) not in version.fields,
    )


def _changes(dataset_id: int, before: int, after: int, **more: int | None) -> Response:
    return redirect(f"/datasets/{dataset_id}/changes", before=before, after=after, **more)


def save(visit: Visit, dataset_id: int) -> Response:
    service, place, edit = visit.service, visit.query(Place), visit.form(Edit)
    version, row = _read(visit, dataset_id, place, edit.version)
    typed = _typed(visit, version, row)
    if edit.new_field in row or edit.new_field in typed:
        raise InvalidInput(f"The row has a field {shown(edit.new_field)} already. Change it in its own box.")
    if edit.new_field:
        typed[edit.new_field] = Entry(edit.new_kind, edit.new_value)
    elif edit.new_value:
        raise InvalidInput("The new field has no name. Give it one.")
    values = {name: _value(name, entry) for name, entry in typed.items()}
    fields = {name: value for name, value in values.items() if value is not UNSET}
    if place.row is None:
        made = service.curating.add_row(dataset_id, fields, edit.split)
    else:
        id_ = service.curating.row(dataset_id, place.row, place.version, edit.version).id
        change = RowChange(id_, fields, tuple(name for name in values if name in row and name not in fields))
        made = service.datasets.edit(dataset_id, [change], edit.version).version
    return _changes(dataset_id, edit.version, made.number)


def remove(visit: Visit, dataset_id: int) -> Response:
    chosen = visit.form(Chosen)
    if not chosen.id:
        raise InvalidInput("No row was chosen. Tick those to remove.")
    made = visit.service.datasets.remove(dataset_id, chosen.id, chosen.version).version
    return _changes(dataset_id, chosen.version, made.number)


def copied(done: Copied) -> Response:
    after = done.dataset.version.number if done.dataset.version else 0
    more = {"repeats": done.repeats or None, "outdated": len(done.outdated) or None}
    return _changes(done.dataset.id, done.before, after, **more)


def copy_from_dataset(visit: Visit, dataset_id: int) -> Response:
    chosen = visit.form(Chosen)
    query = visit.query(DatapointQuery) if chosen.copy == "all" else DatapointQuery()
    query = structs.replace(query, version=chosen.version)
    return copied(visit.service.curating.copy_from_dataset(chosen.dataset_name, dataset_id, query, chosen.ids()))


def copy_from_run(visit: Visit, run_id: int) -> Response:
    chosen = visit.form(Chosen)
    query = visit.query(RowQuery) if chosen.copy == "all" else RowQuery()
    return copied(visit.service.curating.copy_from_run(chosen.dataset_name, run_id, query, chosen.ids()))


def changes(visit: Visit, dataset_id: int) -> Response:
    service, asked = visit.service, visit.query(Versions)
    return visit.render(
        "dataset_changes.html",
        found=service.curating.difference(dataset_id, asked.before, asked.after, asked.offset, PAGE),
        dataset=service.datasets.get(dataset_id),
        asked=asked,
        size=PAGE,
    )


def restore(visit: Visit, dataset_id: int) -> Response:
    asked = visit.form(Restoring)
    visit.service.datasets.restore(dataset_id, asked.number, asked.version)
    return redirect(f"/datasets/{dataset_id}/versions")


ROUTES = [
    page("/datasets/{dataset_id}/row", form),
    action("/datasets/{dataset_id}/row", save, refused=form),
    page("/datasets/{dataset_id}/changes", changes),
]
