"""Two runs, row for row."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.screen import draw, indented, line, table
from marksheet.client import comparisons as words
from marksheet.model.analysis import Comparison, Conclusion, EvaluatorComparison
from marksheet.model.errors import counted
from marksheet.model.runs import Run


def report(comparison: Comparison, base: Run, new: Run) -> None:
    parts: list[RenderableType] = [line(f"{words.title(new)} against {words.title(base)}", "bold", 600)]
    parts += [line(note, "yellow", 1000) for note in words.remarks(comparison)]
    for one in comparison.evaluators:
        parts += ["", _headline(one), *map(indented, _details(one))]
    if comparison.changes:
        rows = [(line(row.id, limit=50), line(", ".join(row.fields), limit=80)) for row in comparison.changes]
        parts += ["", table(["Changed case", "Differs in"], rows), *_others(comparison.changed - len(rows))]
    draw(*parts)


def _others(count: int) -> list[Text]:
    return [Text(f"and {count:,} more, which --regressions lists", "dim")] if count else []


def _verdict(verdict: Conclusion) -> Text:
    return Text(verdict, {"better": "bold green", "worse": "bold red"}.get(verdict, "yellow"))


def _headline(one: EvaluatorComparison) -> Text:
    parts = [line(one.name, "bold cyan"), _verdict(one.verdict)]
    if one.difference is not None:
        parts.append(Text(words.change(one, one.pass_rate), "bold"))
    if one.ci:
        parts.append(Text(f"(95% interval {words.interval(one, one.pass_rate)})"))
    if one.direction == "MINIMIZE":
        parts.append(Text("lower is better", "dim"))
    return Text("  ").join(parts)


def _details(one: EvaluatorComparison) -> Iterator[RenderableType]:
    rate = one.pass_rate
    if one.paired:
        levels = f"From {words.level(one.base, rate)} to {words.level(one.new, rate)}"
        yield f"{levels} on {counted(one.paired, 'paired row')}"
        yield f"{one.improved:,} improved, {one.regressed:,} regressed" + (
            "" if one.p is None else f", p = {words.p_value(one.p)}"
        )
    yield from (line(note, "yellow", 1000) for note in words.caveats(one))
    if one.groups:
        rows = [
            (
                line(words.group_name(group.kind, group.name), limit=60),
                f"{group.paired:,}",
                words.signed(group.difference, rate),
                words.interval(group, rate),
                words.p_value(group.p),
                _verdict(group.verdict),
            )
            for group in one.groups
        ]
        headers = ["Group", ">Paired", ">Change", ">95% interval", ">p", "Verdict"]
        yield from ("", table(headers, rows), Text(words.ADJUSTED, "dim"))
    if one.regressions:
        changes = [(line(row.id, limit=50), *map(Text, words.scores(row, rate))) for row in one.regressions]
        yield from ("", table(["Regressed, worst first", ">Base", ">New"], changes))
        yield from _others(one.regressed - len(changes))
