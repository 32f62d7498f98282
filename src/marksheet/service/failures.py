"""Which rows of a run failed an evaluator."""

import numpy as np

from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Series
from marksheet.service.views import RunView
from marksheet.stats.scores import Mask


def pass_mark(series: Series) -> float | None:
    return worst_passing(series.output, series.summary.pass_rate)


def worst_passing(output: OutputConfig, is_rate: bool) -> float | None:
    """The worst score that passes: the threshold, or the better of only two. None if nothing says where that is."""
    if output.direction == "NONE" or output.threshold is not None:
        return output.threshold
    scale = {each.score for each in output.values if each.score is not None and each.score != output.abstain}
    if not scale and is_rate and output.lower in (None, 0) and output.upper in (None, 1):
        scale = {0.0, 1.0}
    return (min if output.direction == "MINIMIZE" else max)(scale) if len(scale) == 2 else None


def verdicts(view: RunView, series: Series) -> tuple[Mask, Mask]:
    """By position, the rows that passed or failed, and those that failed. An error or an abstention is neither."""
    judged, failed = np.zeros(view.size, np.bool_), np.zeros(view.size, np.bool_)
    if not series.summary.scored:
        return judged, failed
    if (mark := pass_mark(series)) is None:
        example = f"{series.name} < 0.5" if series.summary.numbers else f"{series.name} == LABEL"
        needed = "a threshold" if series.summary.numbers else "scores for its labels"
        raise InvalidInput(
            f"Nothing says which results of {series.name} are failures. Give the evaluator {needed} and run it again, "
            f"or select rows by a rule, such as {example!r}."
        )
    scores = view.scores(series, ("position", "score"))
    judged[scores.position] = ~np.isnan(scores.score)
    failed[scores.position] = scores.score > mark if series.output.direction == "MINIMIZE" else scores.score < mark
    return judged, failed
