"""The page on which prompts and models are tried on a few rows, estimated, and started as a group of runs."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs
from starlette.responses import Response

from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.generation import Generation
from marksheet.model.judges import Estimate
from marksheet.model.runs import Application, RunRequest
from marksheet.server.web import starting
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.prompt_form import PromptForm, filled


class Opening(Struct):
    run: int | None = None


class Step(Struct):
    """A "look" is free, and is taken on every change. A "try" pays for `few` rows.

    `tried` marks the rows on show. It starts with a digest of all that made them, so a look can tell if they hold.
    """

    step: Literal["start", "look", "estimate", "try"] = "look"
    few: int = 3
    trials: int = 1
    tried: str = ""


def show(visit: Visit, dataset_id: int, **found: Any) -> Response:
    """A new form has the prompts of the run that the address names, or else the dataset's latest."""
    visit.require("member", "Trying prompts")
    service, source, form = visit.service, None, PromptForm(visit.typed)
    dataset, links = service.datasets.get(dataset_id), service.links.list(dataset_id)
    chosen = visit.sent.getlist("links") if visit.sent else [str(link.id) for link in links if not link.on_request]
    recent, asked = service.playground.generations(dataset_id), visit.query(Opening).run
    if not visit.sent and (run_id := asked or next(iter(recent), None)):
        run = service.runs.get(run_id)
        if again := filled(service.playground.of_group(run_id)):
            source, form, used = run, again, [str(step.link_id) for step in run.executions]
            chosen = [each for each in chosen if each in used] or chosen
        elif asked:
            found["unfit"] = run
    models = [task.code.model for task in recent.values() if isinstance(task.code, Generation)]
    return visit.render(
        "prompts.html",
        dataset=dataset,
        links=links,
        chosen=chosen,
        form=form,
        source=source,
        paths=service.catalog.paths(dataset_id),
        models=list(dict.fromkeys([*models, *(f"{each.name}/" for each in service.judges.connections())])),
        found=found,
    )


def _total(estimates: list[Estimate]) -> dict[str, Any]:
    ranges = [each.cost_range or (each.cost, each.cost) for each in estimates]
    return {
        "calls": sum(each.calls for each in estimates),
        "cached": sum(each.cached for each in estimates),
        "cost": None if any(None in pair for pair in ranges) else tuple(map(sum, zip(*ranges))),
    }


def _look(
    visit: Visit, step: Step, request: RunRequest, variants: dict[str, Application], found: dict[str, Any]
) -> None:
    service = visit.service
    few = RunRequest(
        request.dataset, link_ids=request.link_ids, selection=Selection(request.selection.splits, step.few)
    )
    version = service.datasets.get(request.dataset).version
    digest = hashlib.sha256(msgspec.json.encode([few, variants, version and version.id])).hexdigest()
    found["examples"] = {name: steps[0].example for name, steps in service.variants.estimate(few, variants).items()}
    found["unaffected"] = service.playground.unaffected(structs.replace(few, task=next(iter(variants.values()))))
    found["tried"] = step.tried if step.tried.startswith(digest) else digest
    if step.step == "try":
        found["attempts"] = service.playground.try_out(few, variants)
        found["tried"] = f"{digest} {visit.once}"
    if step.step == "estimate" or (
        version and version.rows * request.trials * len(variants) <= starting.ESTIMATED_UNASKED
    ):
        found["estimates"] = estimates = service.variants.estimate(request, variants)
        found["total"] = _total([each for steps in estimates.values() for each in steps])


def send(visit: Visit, dataset_id: int) -> Response:
    found: dict[str, Any] = {}
    try:
        step, variants = visit.form(Step), PromptForm(visit.typed).variants()
        request = structs.replace(starting.request(visit, dataset_id), trials=step.trials)
        if step.step == "start":
            runs = visit.service.variants.start(request, variants)
            return redirect("/compare/table", group=runs[0].id) if len(runs) > 1 else redirect(f"/runs/{runs[0].id}")
        _look(visit, step, request, variants, found)
    except InvalidInput as error:
        if not _previews(visit):
            raise
        found |= {"problem": error.worded("page"), "asked": visit.sent.get("step") in ("try", "estimate")}
    return show(visit, dataset_id, **found)


def _previews(visit: Visit) -> bool:
    return visit.sent.get("step") != "start"


ROUTES = [
    page("/datasets/{dataset_id}/prompts", show),
    action("/datasets/{dataset_id}/prompts", send, refused=show, previews=_previews),
]
