"""The form that attaches or edits an evaluator, and its preview on real rows."""

from typing import Any, Literal

from msgspec import UNSET, Struct, structs
from starlette.responses import Response

from marksheet.evaluators.kinds import kind_of
from marksheet.model.errors import Forbidden, InvalidInput
from marksheet.model.evaluators import Authored, Intake, Judge, LinkChange, LinkSpec, Shared
from marksheet.model.runs import Preview
from marksheet.server.web import mappings, setups
from marksheet.server.web.pages import Visit, action, page, redirect


class StartingPoint(Struct):
    use: str = "code"
    evaluator: int | None = None


class Step(Struct):
    """A "look" is free, and is taken on every change. A "try" runs code, or pays a judge."""

    step: Literal["save", "look", "try"] = "save"


class Form:
    def __init__(self, visit: Visit, dataset_id: int, link_id: int | None) -> None:
        if not visit.may("member"):
            raise Forbidden("Setting up an evaluator takes the role member. Ask an administrator.")
        self.visit, self.service, start = visit, visit.service, visit.query(StartingPoint)
        if link_id is not None:
            link = self.service.links.get(link_id)
            self.setup, dataset_id = setups.of_link(self.service, link), link.dataset_id
        elif start.evaluator is not None:
            self.setup = setups.of_stored(self.service, start.evaluator)
        else:
            self.setup = setups.fresh(start.use)
        self.dataset = self.service.datasets.get(dataset_id)
        self.fields = self.dataset.version.fields if self.dataset.version else {}
        sent = {name: text.replace("\r\n", "\n") for name, text in visit.sent.items() if isinstance(text, str)}
        self.typed = setups.texts(self.setup) | sent
        try:
            self.intake = self.service.evaluators.intake(dataset_id, setups.definition(self.setup, self.typed))
        except InvalidInput:
            # While the source is broken, the inputs that were filled in stay.
            self.intake = Intake({"properties": {}, "required": []}, open_ended=True)
        self.slots = mappings.slots(self.intake, self.setup.mapping, self.typed, self.fields)

    def spec(self) -> LinkSpec:
        setup, typed = self.setup, self.typed
        definition, output = setups.definition(setup, typed), setups.output(setup, typed)
        # A link that has none of its own follows its evaluator's.
        stored, description = setup.stored, typed["description"].strip()
        return LinkSpec(
            typed["name"].strip(),
            Shared(stored.id) if stored and definition == setup.definition else definition,
            mappings.mapping(self.slots, setup.mapping, self.fields),
            None if stored and output == stored.output else output,
            None if description == ((stored and stored.description) or "").strip() else description,
        )

    def save(self) -> int:
        spec, link = self.spec(), self.setup.link
        if link is None:
            return self.service.links.attach(self.dataset.id, spec).id
        change = LinkChange(
            spec.name,
            spec.mapping,
            UNSET if (spec.output or link.evaluator.output) == link.output else spec.output,
            spec.description,
            spec.definition if isinstance(spec.definition, Authored) else None,
        )
        return self.service.links.update(link.id, change).id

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
            dataset=self.dataset,
            paths=self.service.catalog.paths(self.dataset.id),
            connections=self.service.judges.connections(),
            users=self.service.catalog.counts("evaluator_links", [stored.id])[0] if stored else 0,
            preview=preview,
        )


def show(visit: Visit, dataset_id: int = 0, link_id: int = 0) -> Response:
    return Form(visit, dataset_id, link_id or None).page()


def send(visit: Visit, dataset_id: int = 0, link_id: int = 0) -> Response:
    form, step = Form(visit, dataset_id, link_id or None), visit.form(Step).step
    if step == "save":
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
