"""One row's result from its verdicts: repeats are averaged, and a pairwise judge's two orders are reconciled."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from marksheet.model.evaluators import Judge
from marksheet.model.judges import Usage, Verdict
from marksheet.model.output_configs import OutputConfig

# What a pairwise judge may answer, and whom that means in the plain order and in the swapped one.
POSITIONS = {"first": ("a", "b"), "second": ("b", "a"), "tie": ("tie", "tie")}


def combine(judge: Judge, output: OutputConfig, verdicts: Sequence[Verdict], usage: Usage) -> dict[str, Any]:
    """The score, label and rationale. `usage` gains this row's counts of consistency."""
    labels = [verdict.label for verdict in verdicts]
    if judge.pairwise:
        usage.decided += len(labels) - labels.count("tie")
        usage.first += labels.count("first")
        labels = [POSITIONS[label][n % 2] for n, label in enumerate(labels)]
    orders = [labels[::2], labels[1::2]] if judge.pairwise else [labels]
    winners = [Counter(order).most_common(1)[0][0] for order in orders]
    if judge.repeats > 1:
        usage.repeated += 1
        usage.disagreed += any(len(set(order)) > 1 for order in orders)
    label, rationale = winners[0], verdicts[labels.index(winners[0])].explanation
    if judge.pairwise:
        usage.compared += 1
        usage.agreed += winners[0] == winners[1]
        label = label if winners[0] == winners[1] else "inconsistent"
        rationale = "\n".join(
            f"With {name} first: {each.explanation or each.label}" for name, each in zip("ab", verdicts)
        )
    score_of = {choice.label: choice.score for choice in output.values}
    scores = [score for each in labels if (score := score_of[each]) is not None]
    return {"score": fmean(scores) if scores else None, "label": label, "rationale": rationale}
