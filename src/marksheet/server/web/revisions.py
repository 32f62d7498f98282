"""How two states of an evaluator differ, and a form that was opened before a colleague's save."""

from collections.abc import Mapping
from difflib import unified_diff
from itertools import islice
from typing import NamedTuple

import msgspec

from marksheet.evaluators.kinds import kind_of
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Authored, Definition
from marksheet.model.links import Revision
from marksheet.server.web import mappings, setups
from marksheet.server.web.datapoints import as_text
from marksheet.server.web.setups import Setup
from marksheet.service import Service


class Overtaken(NamedTuple):
    """What was saved while a form was open.

    `typed` is the form less the fields that were left alone, which so take the newer values. `clashes` says whether
    both changed one field, and `homeless` is typed text for which the form no longer has a field.
    """

    differences: dict[str, list[str]]
    typed: dict[str, str]
    clashes: bool
    homeless: list[str]


def parts(definition: Definition) -> dict[str, str]:
    """A definition as titled texts, which can be shown and compared alike."""
    kind = kind_of(definition)
    settings = "\n".join(f"{name}: {as_text(value)}" for name, value in sorted(kind.settings().items()))
    return kind.texts() | {"Settings": settings}


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, list[str]]:
    found = {}
    for title in {**new, **old}:
        lines = unified_diff(old.get(title, "").splitlines(), new.get(title, "").splitlines(), lineterm="")
        # The first three lines name the files and the first place.
        found[title] = list(islice(lines, 3, None))
    return {title: lines for title, lines in found.items() if lines}


def opened(text: str) -> Revision:
    try:
        return msgspec.json.decode(text, type=Revision)
    except (ValueError, RecursionError):
        raise InvalidInput("The form could not be read. Reload its page and send it again.") from None


def _shown(setup: Setup) -> dict[str, str]:
    texts, given = setups.texts(setup), setup.mapping
    inputs = [f"{name} ← {path}" for name, path in given.path_mapping.items()]
    inputs += [f"{name} = {as_text(value)}" for name, value in given.literal_mapping.items()]
    inputs += [f"{name} keeps its default" for name in given.defaulted or ()]
    scale = [f"{name}: {texts[name].lower()}" for name in ("direction", "lower", "upper") if texts[name]]
    return parts(setup.definition) | {
        "Name": setup.name,
        "Description": texts["description"],
        "Inputs": "\n".join(sorted(inputs)),
        "Scores and labels": "\n".join([texts["labels"], *scale]).strip(),
    }


def _fields(service: Service, dataset_id: int, setup: Setup) -> dict[str, str]:
    """Every field as an untouched form sends it."""
    found = setups.texts(setup)
    for slot in mappings.slots(service.evaluators.intake(dataset_id, setup.definition), setup.mapping, {}):
        found |= slot.texts
    return {name: text.replace("\r\n", "\n") for name, text in found.items()}


def overtaken(service: Service, dataset_id: int, then: Revision, now: Setup, sent: Mapping[str, str]) -> Overtaken:
    versions = service.catalog.versions([then.version_id] if then.version_id else [])
    was = Setup(
        then.name, versions[0].definition if versions else now.definition, then.output, then.description, then.mapping
    )
    # A version that went with its evaluator leaves nothing by which to tell what was typed.
    known = bool(versions) or not isinstance(now.definition, Authored)
    before, after = _fields(service, dataset_id, was) if known else {}, _fields(service, dataset_id, now)
    typed = {name: text for name, text in sent.items() if text != before.get(name)}
    return Overtaken(
        differences(_shown(was) if known else {}, _shown(now)),
        typed,
        any(after[name] not in (text, before.get(name)) for name, text in typed.items() if name in after),
        [
            text
            for name, text in typed.items()
            if name not in after and (name == "source" or name.startswith("message."))
        ],
    )
