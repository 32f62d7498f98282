"""Evaluators as a user describes them, and the link specs that they become."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec import UNSET, Struct, structs

from marksheet.client import judges
from marksheet.client.entries import Entry, Scale
from marksheet.client.settings import read_settings
from marksheet.evaluators import output_configs
from marksheet.evaluators.judge.ready import READY
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.evaluators import Builtin, Code, Definition
from marksheet.model.links import InputMapping, LinkSpec, Shared
from marksheet.model.names import identifier, unused
from marksheet.model.output_configs import Choice, Direction, OutputConfig

if TYPE_CHECKING:
    from marksheet.service import Service

_CODE = re.compile(r"(?P<file>.+\.py)(?::(?P<function>.+))?", re.DOTALL)


class Draft(Struct, frozen=True):
    """An entry with its origin: `place` is for messages, and `folder` is what its file is relative to.

    With a `definition`, which the SDK makes of a function or a stored evaluator, the entry's `use` is only a name.
    `output` is what the entry's settings then change.
    """

    entry: Entry
    place: str
    folder: Path = Path()
    words: dict[str, str] = {}
    definition: Code | Shared | None = None
    output: OutputConfig | None = None

    @property
    def is_judge(self) -> bool:
        return self.definition is None and judges.is_judge(self.entry.use)

    @property
    def code(self) -> tuple[Path, str] | None:
        """The file and function, if this names a file."""
        found = _CODE.fullmatch(self.entry.use)
        if found is None or self.definition is not None:
            return None
        # Unlike Path's, this leaves a "~" that names no user as it is.
        return self.folder / os.path.expanduser(found["file"]), found["function"] or "evaluate"


def link_specs(service: "Service", drafts: Sequence[Draft]) -> tuple[LinkSpec, ...]:
    """Read the drafts' code, and give each a name."""
    taken = {draft.entry.name for draft in drafts if draft.entry.name is not None}
    specs = []
    for draft in (_with_settings_as_inputs(service, each) for each in drafts):
        entry, name = draft.entry, draft.entry.name
        if name is None:
            taken.add(name := unused(_default_name(draft), taken))
        mapping = InputMapping(entry.literals, entry.paths)
        output = _output(service, draft)
        specs.append(LinkSpec(name, definition(draft), mapping, output, entry.description, words=draft.words))
    return tuple(specs)


def _with_settings_as_inputs(service: "Service", draft: Draft) -> Draft:
    """A built-in that calls a model has as inputs what a judge has as settings."""
    # This imports NumPy, which a command must not do before `startup` has limited its threads.
    from marksheet.evaluators.builtin.asking import SETTINGS

    entry = draft.entry
    given = {key: value for key in SETTINGS if (value := getattr(entry, key)) is not None}
    if not given or draft.is_judge or draft.code or draft.definition:
        return draft
    if not any(each.name == entry.use and each.calls_model for each in service.evaluators.builtins()):
        return draft
    if twice := sorted(given.keys() & {*entry.literals, *draft.words}):
        raise InvalidInput(f"{draft.place}: {shown(twice[0])} is given twice.")
    return structs.replace(draft, entry=structs.replace(entry, literals=entry.literals | given, **dict.fromkeys(given)))


def _default_name(draft: Draft) -> str:
    name = draft.entry.use
    if code := draft.code:
        file, function = code
        name = file.stem if function == "evaluate" else function
    return identifier(name)


def definition(draft: Draft) -> Definition | Shared:
    entry = draft.entry
    if draft.is_judge:
        if entry.memory or entry.scope:
            raise InvalidInput(f"{draft.place}: memory and scope are settings of code, not of a judge.")
        if entry.cache is not None:
            raise InvalidInput(
                f"{draft.place}: cache is a setting of code. A judge is cached without it, so leave it out."
            )
        return judges.judge(entry, draft.place)
    if strays := [key for key in judges.KEYS if getattr(entry, key) is not None]:
        raise InvalidInput(
            f"{draft.place}: {strays[0]} is a setting of a judge. {choices(entry.use, ['judge', *READY])}"
        )
    settings = {"timeout": entry.timeout, "memory_mb": entry.memory, "scope": entry.scope, "cache": entry.cache}
    given = {key: value for key, value in settings.items() if value is not None}
    found = draft.definition or Builtin(entry.use)
    if code := draft.code:
        from marksheet.capture.files import from_file

        found = from_file(*code)
    if isinstance(found, Code):
        return structs.replace(found, **given)
    if given:
        raise InvalidInput(
            f"{draft.place}: timeout, memory, scope and cache are settings of a .py file or a function, "
            f"and {shown(entry.use)} is neither."
        )
    return found


def _output(service: "Service", draft: Draft) -> OutputConfig | None:
    entry, output = draft.entry, judges.output(draft.entry.use) if draft.is_judge else draft.output
    if not entry.series and all(getattr(entry, name) is None for name in Scale.__struct_fields__):
        return output
    if draft.definition is None and not draft.is_judge:
        # A link's output config replaces its evaluator's whole, so what the user left unsaid is carried over.
        output = next((builtin.output for builtin in service.evaluators.builtins() if builtin.name == entry.use), None)
    output, series = output or OutputConfig(), {}
    for key in [*(output.series or ()), *entry.series]:
        own = read_settings(Scale, entry.series.get(key, {}), place := f"{draft.place}, series {shown(key)}")
        series[key] = _scaled(_scaled(output.of(key), entry, draft.place), own, place)
    return structs.replace(_scaled(output, entry, draft.place), series=series or UNSET)


def _scaled(output: OutputConfig, scale: Scale, place: str) -> OutputConfig:
    if (scale.labels, scale.min, scale.max) != (None, None, None):
        scores = dict.fromkeys(scale.labels) if isinstance(scale.labels, list) else scale.labels
        labels = None if scores is None else [Choice(*pair) for pair in scores.items()]
        try:
            output = output_configs.with_scale(output, labels, scale.min, scale.max)
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error.message}") from None
    if scale.threshold is not None:
        output = structs.replace(output, threshold=scale.threshold)
    return output.directed(cast(Direction, scale.direction.upper())) if scale.direction else output
