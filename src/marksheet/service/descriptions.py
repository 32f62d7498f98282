"""Describes a run's evaluators from the run's own copies of them, which no later edit reaches."""

from contextlib import suppress

from marksheet.evaluators import mapping
from marksheet.evaluators.kinds import kind_of
from marksheet.model.descriptions import Description
from marksheet.model.errors import InvalidInput
from marksheet.model.links import InputMapping
from marksheet.model.runs import Execution, Run
from marksheet.store import datasets, evaluators, links, runs
from marksheet.store.database import Tx


def _given_description(tx: Tx, step: Execution) -> str | None:
    """A description has no versions, so it speaks for a run only while the link has the definition that ran."""
    if step.link_id is None:
        return None
    link = links.get(tx, step.link_id)
    _, latest = evaluators.definition(tx, link.evaluator)
    return link.description if kind_of(latest).fingerprint() == step.fingerprint else None


def described(tx: Tx, run: Run) -> list[Description]:
    frozen, fields = runs.frozen(tx, run.id), datasets.version(tx, run.version_id).fields
    found = []
    for step in run.executions:
        kind, given = kind_of(frozen[step.id].definition), step.mapping
        # A built-in that is no longer installed has no signature.
        with suppress(InvalidInput):
            takes = kind.signature(mapping.known_names(given, fields))
            paths = {each.input.name: each.text for each in mapping.sources(given, takes.mapped, fields)}
            given = InputMapping(given.literal_mapping, paths)
        about = _given_description(tx, step) or kind.about()
        found.append(Description(step.id, about, given, kind.settings(), kind.texts()))
    return found
