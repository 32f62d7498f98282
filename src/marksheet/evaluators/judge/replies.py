"""Reads the verdict in a reply. Nothing is repaired or guessed: what is not one clear verdict is an error."""

import json
from collections.abc import Sequence
from typing import Any

from marksheet.datasets.text import as_text, well_formed
from marksheet.evaluators.wrappers import unfenced, without_reasoning
from marksheet.model.errors import RowError, shown
from marksheet.model.judges import Verdict


def _only_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if sum(key == "label" for key, _ in pairs) > 1:
        raise RowError("The reply is unreadable: it gives more than one label.")
    return dict(pairs)


def verdict(text: str, labels: Sequence[str]) -> Verdict:
    """Raises RowError unless the text is one clear verdict."""
    offered = {label.casefold(): label for label in labels}
    text = unfenced(without_reasoning(text)).strip()
    if label := offered.get(text.casefold()) or offered.get(text.strip("\"'*.").casefold()):
        return Verdict(label, None)
    try:
        answer = json.loads(text, object_pairs_hook=_only_once, strict=False)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict) or not isinstance(answer.get("label"), str | int):
        raise RowError(f"The reply is unreadable: it has no label. It was {shown(text, 200)}")
    if (label := offered.get(as_text(answer["label"]).strip().casefold())) is None:
        raise RowError(
            f"The reply's label {shown(answer['label'])} was not offered. The labels are: {', '.join(labels)}."
        )
    explanation = answer.get("explanation")
    return Verdict(label, None if explanation is None else well_formed(str(explanation)))
