"""A comparison in words, for a terminal and as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from marksheet.model.analysis import Change, Comparison, Difference, EvaluatorComparison, GroupKind
from marksheet.model.runs import Run
from marksheet.stats.wording import figure

ADJUSTED = "Each group's p and verdict allow for the number of groups (Holm)."
_CELL_LENGTH = 200


def title(run: Run) -> str:
    return run.name if run.name == f"Run {run.id}" else f"{run.name} (run {run.id})"


def group_name(kind: GroupKind, name: str) -> str:
    return {"all": "all rows", "value": name}.get(kind, f"{kind} {name}")


def level(value: float | None, as_rate: bool) -> str:
    return "-" if value is None else figure(value, as_rate)


def signed(value: float | None, as_rate: bool) -> str:
    if value is None:
        return "-"
    if as_rate:
        return f"{value * 100:+.1f}" if abs(value) >= 0.001 or not value else f"{value * 100:+.1g}"
    return ("+" if value > 0 else "") + figure(value, False)


def change(found: Difference, as_rate: bool) -> str:
    """Rates differ by percentage points."""
    return signed(found.difference, as_rate) + (" points" if as_rate and found.difference is not None else "")


def interval(found: Difference, as_rate: bool) -> str:
    return " to ".join(signed(bound, as_rate) for bound in found.ci) if found.ci else "-"


def p_value(p: float | None) -> str:
    return "-" if p is None else f"{p:.3g}"


def scores(row: Change, as_rate: bool) -> list[str]:
    names: dict[float | None, str] = {None: "error", **({0.0: "fail", 1.0: "pass"} if as_rate else {})}
    return [names.get(score) or f"{score:g}" for score in (row.base, row.new)]


def remarks(comparison: Comparison) -> Iterator[str]:
    """What holds for every evaluator."""
    if comparison.trial_of is not None:
        yield f"Rows with the same {comparison.trial_of} are trials of one case, and the intervals allow for that."
    if comparison.changed:
        yield f"Pairs left out, because their question or reference changed: {comparison.changed:,}."
    yield from comparison.notes


def caveats(one: EvaluatorComparison) -> Iterator[str]:
    if one.unpaired:
        yield f"Rows left out, for lack of a score in one run or both: {one.unpaired:,}."
    yield from one.notes


def notes(comparison: Comparison) -> list[str]:
    """The remarks, and then each evaluator's caveats under its name."""
    return [*remarks(comparison), *(f"{one.name}: {note}" for one in comparison.evaluators for note in caveats(one))]


def markdown(comparison: Comparison, base: Run, new: Run) -> str:
    """For a pull request. Text that a user may have written is in code spans, where it links and mentions nothing."""
    headers = ["Paired", "Base", "New", "Change", "95% interval", "p", "Improved", "Regressed", "Verdict"]
    rows = ([code_span(one.name), *_cells(one, one.pass_rate)] for one in comparison.evaluators)
    parts = [
        f"### {code_span(title(new))} against {code_span(title(base))}",
        markdown_table(["Evaluator", *headers], rows),
    ]
    parts.append(markdown_list(notes(comparison)))
    for one in comparison.evaluators:
        if one.groups:
            rows = ([code_span(group_name(each.kind, each.name)), *_cells(each, one.pass_rate)] for each in one.groups)
            parts += [f"#### {code_span(one.name)} by group", markdown_table(["Group", *headers], rows), ADJUSTED]
        if one.regressions:
            rows = ([code_span(row.id), *scores(row, one.pass_rate)] for row in one.regressions)
            heading = (
                f"#### {code_span(one.name)}: {len(one.regressions):,} of {one.regressed:,} regressed, worst first"
            )
            parts += [heading, markdown_table(["Row", "Base", "New"], rows)]
    if comparison.changes:
        rows = ([code_span(row.id), code_span(", ".join(row.fields))] for row in comparison.changes)
        heading = f"#### {len(comparison.changes):,} of {comparison.changed:,} changed cases"
        parts += [heading, markdown_table(["Row", "Differs in"], rows)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _cells(found: Difference, as_rate: bool) -> list[str]:
    return [
        f"{found.paired:,}",
        level(found.base, as_rate),
        level(found.new, as_rate),
        change(found, as_rate),
        interval(found, as_rate),
        p_value(found.p),
        f"{found.improved:,}",
        f"{found.regressed:,}",
        found.verdict if found.verdict == "inconclusive" else f"**{found.verdict}**",
    ]


def markdown_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {code_span(item, 1000)}" for item in items)


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headers, ["---", *["---:"] * (len(headers) - 1)], *rows)
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(text: str) -> str:
    # A table is cut at its bars before code spans are read. Parsers disagree on a bar after an even number of
    # backslashes, so those are set apart from it.
    return text.replace("\\|", "\\ |").replace("|", "\\|")


def code_span(text: str, limit: int = _CELL_LENGTH) -> str:
    flat = "".join(char if char.isprintable() else " " for char in text[:limit]) + "…" * (len(text) > limit)
    fence = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    return f"`{flat}`" if fence == "`" and flat else f"{fence} {flat} {fence}"
