"""One row's result from its verdicts: repeats are averaged, and a pairwise judge's two orders are reconciled."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from marksheet.evaluators.judge.prompt import POSITIONS, Prompt, Question
from marksheet.model.judges import Usage, Verdict


def combine(prompt: Prompt, questions: Sequence[Question], verdicts: Sequence[Verdict], usage: Usage) -> dict[str, Any]:
    """The score, label and rationale. `usage` gains this row's counts of consistency."""
    labels = [verdict.label for verdict in verdicts]
    if prompt.judge.pairwise:
        usage.decided += len(labels) - labels.count("tie")
        usage.first += labels.count("first")
        labels = [POSITIONS[label][question.swapped] for label, question in zip(labels, questions)]
    orders = [labels[::2], labels[1::2]] if prompt.judge.pairwise else [labels]
    winners = [Counter(order).most_common(1)[0][0] for order in orders]
    if prompt.judge.repeats > 1:
        usage.repeated += 1
        usage.disagreed += any(len(set(order)) > 1 for order in orders)
    label, rationale = winners[0], verdicts[labels.index(winners[0])].explanation
    if prompt.judge.pairwise:
        usage.compared += 1
        usage.agreed += winners[0] == winners[1]
        label = label if winners[0] == winners[1] else "inconsistent"
        rationale = "\n".join(
            f"With {name} first: {each.explanation or each.label}" for name, each in zip("ab", verdicts)
        )
    score_of = {choice.label: choice.score for choice in prompt.plan.output.values}
    scores = [score for each in labels if (score := score_of[each]) is not None]
    return {"score": fmean(scores) if scores else None, "label": label, "rationale": rationale}
