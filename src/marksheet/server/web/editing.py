"""The form that attaches or edits an evaluator, and its preview on real rows."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, structs
from starlette.datastructures import FormData
from starlette.responses import Response

from marksheet.evaluators.kinds import kind_of
from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.evaluators import Authored, Intake, Judge
from marksheet.model.links import Checking, LinkChange, LinkSpec, Reach, Shared
from marksheet.model.runs import Preview
from marksheet.server.web import mappings, revisions, setups
from marksheet.server.web.pages import Visit, action, page, redirect


class StartingPoint(Struct):
    use: str = "code"
    evaluator: int | None = None


class Step(Struct):
    """A "look" is free, and is taken on every change. A "try" runs code, or pays a judge.

    `opened` is the revision that the form began from. With `later`, a path may name a field that no row has yet.
    """

    step: Literal["save", "look", "try"] = "save"
    opened: str | None = None
    reach: Reach = "all"
    later: bool = False


class Form:
    def __init__(self, visit: Visit, dataset_id: int, link_id: int | None) -> None:
        visit.require("member", "Setting up an evaluator")
        self.visit, self.service, start = visit, visit.service, visit.query(StartingPoint)
        if link_id is not None:
            link = self.service.links.get(link_id)
            self.setup, dataset_id = setups.of_link(self.service, link), link.dataset_id
        elif start.evaluator is not None:
            self.setup = setups.of_stored(self.service, start.evaluator)
        else:
            self.setup = setups.fresh(start.use)
        self.dataset = self.service.datasets.get(dataset_id)
        self.step = visit.form(Step)
        self.opened = revisions.opened(self.step.opened) if self.step.opened else self.setup.revision
        sent = visit.typed
        self.overtaken = None
        if visit.refusal and self.opened != self.setup.revision:
            # The page shows what was saved meanwhile, so from here on the form is based on that.
            self.overtaken = revisions.overtaken(self.service, dataset_id, self.opened, self.setup, sent)
            self.opened, sent = self.setup.revision, self.overtaken.typed
            visit.sent = FormData(sent)
        self.typed = setups.texts(self.setup) | sent
        try:
            self.intake = self.service.evaluators.intake(dataset_id, setups.definition(self.setup, self.typed))
        except InvalidInput:
            # While the source is broken, the inputs that were filled in stay.
            self.intake = Intake({"properties": {}, "required": []}, open_ended=True)
        self.slots = mappings.slots(self.intake, self.setup.mapping, self.typed)

    def spec(self) -> LinkSpec:
        setup, typed = self.setup, self.typed
        definition, output = setups.definition(setup, typed), setups.output(setup, typed)
        stored, description = setup.stored, typed["description"].strip()
        return LinkSpec(
            typed["name"].strip(),
            Shared(stored.id) if stored and definition == setup.definition else definition,
            mappings.mapping(self.slots, setup.mapping, self.intake.by_name, self.dataset.version is not None),
            output,
            # A link that has none of its own follows its evaluator's.
            None if description == ((stored and stored.description) or "").strip() else description,
        )

    def save(self) -> int:
        setup, link = self.setup, self.setup.link
        if self.opened != setup.revision:
            raise Conflict(f"{setup.name!r} was changed after you opened this form, so nothing was saved.")
        spec = self.spec()
        checking: Checking = "present" if self.step.later else "everything"
        if link is None:
            if setup.stored and spec.output == setup.output:
                spec = structs.replace(spec, output=None)
            return self.service.links.attach(self.dataset.id, spec, checking).id
        change = LinkChange(
            spec.name,
            spec.mapping,
            UNSET if spec.output == link.output else None if spec.output == link.evaluator.output else spec.output,
            spec.description,
            spec.definition if isinstance(spec.definition, Authored) else None,
            based_on=self.opened,
            reach=self.step.reach,
        )
        return self.service.links.update(link.id, change, checking).id

    def preview(self, trying: bool) -> dict[str, Any]:
        spec, found = self.spec(), dict[str, Any]()
        if isinstance(spec.definition, Judge) and not spec.definition.model and not trying:
            # A prompt is worth seeing before a model is chosen, and does not depend on it.
            spec = structs.replace(spec, definition=structs.replace(spec.definition, model="any/model"))
        request, kind = Preview(spec, dataset=self.dataset.id), kind_of(self.setup.definition)
        found["inputs"] = self.service.catalog.inputs(request)
        if kind.prompt():
            found["prompts"] = self.service.judges.render(request)
        # What neither costs money nor runs the user's code is tried unasked.
        if trying or not (kind.calls_model or kind.start().users_code):
            found["results"] = self.service.runs.preview(request)
            if kind.calls_model:
                costs = [each.cost for each in found["results"]]
                found["cost"] = None if None in costs else sum(costs)
        return found

    def page(self, **preview: Any) -> Response:
        stored = self.setup.stored
        return self.visit.render(
            "evaluator_form.html",
            form=self,
            opened=msgspec.json.encode(self.opened).decode(),
            dataset=self.dataset,
            paths=self.service.catalog.paths(self.dataset.id),
            connections=self.service.judges.connections(),
            users=self.service.catalog.counts("evaluator_links", [stored.id])[0] if stored else 0,
            preview=preview,
        )


def show(visit: Visit, dataset_id: int = 0, link_id: int = 0) -> Response:
    return Form(visit, dataset_id, link_id or None).page()


def send(visit: Visit, dataset_id: int = 0, link_id: int = 0) -> Response:
    form = Form(visit, dataset_id, link_id or None)
    if (step := form.step.step) == "save":
        return redirect(f"/evaluators/{form.save()}")
    try:
        return form.page(**form.preview(step == "try"))
    except InvalidInput as error:
        return form.page(problem=error.worded("page"), asked=step == "try")


def _previews(visit: Visit) -> bool:
    return visit.sent.get("step") != "save"


ROUTES = [
    route
    for path in ("/datasets/{dataset_id}/evaluators/new", "/evaluators/{link_id}/edit")
    for route in (page(path, show), action(path, send, refused=show, previews=_previews))
]
