"""The pages of a dataset's evaluators: choosing one, its versions and grants, and detaching it."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.evaluators.judge.ready import READY
from marksheet.evaluators.kinds import kind_of
from marksheet.model.errors import NotFound, choices, shown
from marksheet.model.evaluators import Grants
from marksheet.server.web import editing
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.revisions import differences, parts

_EXECUTIONS = 10


class Shown(Struct):
    version: str | None = None


class Granting(Struct):
    version: str
    network: bool = False
    read: str = ""
    write: str = ""
    variables: str = ""


class Detaching(Struct):
    prompts: bool = False
    force: bool = False


def attached(visit: Visit, dataset_id: int) -> Response:
    dataset = visit.service.datasets.get(dataset_id)
    return visit.render("dataset_evaluators.html", dataset=dataset, links=visit.service.links.list(dataset_id))


def choose(visit: Visit, dataset_id: int) -> Response:
    service = visit.service
    existing = {link.evaluator.id: link for link in service.links.list() if not link.evaluator.is_builtin}
    return visit.render(
        "evaluator_choice.html",
        dataset=service.datasets.get(dataset_id),
        builtins=service.evaluators.builtins(),
        ready=READY,
        existing=list(existing.values()),
        names={each.id: each.name for each in service.datasets.list()},
    )


def show(visit: Visit, link_id: int) -> Response:
    service = visit.service
    link = service.links.get(link_id)
    versions = service.evaluators.versions(link.evaluator.id)
    names, wanted = [each.name for each in versions], visit.query(Shown).version
    if wanted and wanted not in names:
        raise NotFound(f"{link.name!r} has no version {shown(wanted)}. {choices(wanted, names)}")
    upto = versions[: names.index(wanted) + 1] if wanted else versions
    version, before = upto[-1] if upto else None, upto[-2] if upto[1:] else None
    return visit.render(
        "evaluator.html",
        link=link,
        dataset=service.datasets.get(link.dataset_id),
        versions=versions,
        version=version,
        before=before,
        takes_grants=version and kind_of(version.definition).start().users_code,
        parts=version and parts(version.definition),
        differences=version and before and differences(parts(before.definition), parts(version.definition)),
        executions=service.runs.executions(link_id)[-_EXECUTIONS:],
        users={each.id: each.name for each in service.accounts.users()},
    )


def _lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def grant(visit: Visit, link_id: int) -> Response:
    form = visit.form(Granting)
    grants = Grants(form.network, _lines(form.read), _lines(form.write), _lines(form.variables))
    visit.service.evaluators.grant(visit.service.links.get(link_id).evaluator.id, grants, form.version)
    return redirect(f"/evaluators/{link_id}", version=form.version)


def consequences(visit: Visit, link_id: int) -> Response:
    service = visit.service
    link, plan = service.links.get(link_id), service.links.detachment(link_id)
    datasets = service.catalog.datasets([each.dataset_id for each in (link, *plan.other_links)])
    return visit.render(
        "detach.html",
        link=link,
        plan=plan,
        names={each.id: each.name for each in datasets},
        versions=service.catalog.counts("evaluator_versions", [link.evaluator.id])[0],
    )


def detach(visit: Visit, link_id: int) -> Response:
    link, form = visit.service.links.get(link_id), visit.form(Detaching)
    visit.service.links.detach([link_id], form.prompts, form.force)
    return redirect(f"/datasets/{link.dataset_id}/evaluators")


ROUTES = [
    page("/datasets/{dataset_id}/evaluators", attached),
    page("/datasets/{dataset_id}/evaluators/choose", choose),
    *editing.ROUTES,
    page("/evaluators/{link_id}", show),
    action("/evaluators/{link_id}/grants", grant, refused=show),
    page("/evaluators/{link_id}/detach", consequences),
    action("/evaluators/{link_id}/detach", detach, refused=consequences),
]
