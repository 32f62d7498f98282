"""A run's report, and the list of runs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views import classes, trials
from marksheet.cli.views.screen import block, draw, has_unicode, indented, line, table, when
from marksheet.client.standings import duration
from marksheet.model.classes import Classes
from marksheet.model.errors import counted
from marksheet.model.runs import Execution, Run, Series, Status
from marksheet.model.totals import Bar, Summary
from marksheet.stats.wording import batching_line, figure, sampling, saving_line, span, usage_lines

BAR_WIDTH = 30
ERRORS_SHOWN = 3
SERIES_COLUMNS = 3
SERIES_LISTED = 4


def listing(runs: list[Run]) -> None:
    if not runs:
        draw("No runs yet. Start one with: marksheet run FILE -e EVALUATOR")
        return
    names = list(dict.fromkeys(each.name for run in runs for each in run.series))
    # Runs of unrelated evaluators would leave a column for each mostly empty.
    columns = names if len(names) <= SERIES_COLUMNS else []
    rows: list[tuple[str | Text, ...]] = [
        (
            str(run.id),
            run.name,
            _status(run.status),
            f"{run.dataset} v{run.version}",
            f"{run.rows:,}",
            *(_means(run, columns) if columns else [_named_means(run)]),
            when(run.created_at),
        )
        for run in runs
    ]
    scores = [f">{line(name, limit=30).plain}" for name in columns] or ["Scores"]
    draw(table([">Run", "Name", "Status", "Dataset", ">Rows", *scores, "Started"], rows), wrap=False)


def _mean(summary: Summary) -> Text:
    """With the errors that it leaves out."""
    mean = "-" if summary.mean is None else figure(summary.mean, summary.pass_rate)
    return Text.assemble((mean, "bold"), (f" ({counted(summary.errors, 'error')})" * bool(summary.errors), "red"))


def _means(run: Run, names: list[str]) -> list[Text]:
    own = {each.name: _mean(each.summary) for each in run.series}
    return [own.get(name, Text()) for name in names]


def _named_means(run: Run) -> Text:
    lines = [line(each.name, "dim", 30) + " " + _mean(each.summary) for each in run.series]
    others = [Text(f"and {len(lines) - SERIES_LISTED} more", "dim")] * (len(lines) > SERIES_LISTED)
    return Text("\n").join(lines[:SERIES_LISTED] + others)


def heading(run: Run) -> list[Text]:
    facts = f"{counted(run.rows, 'row')} of {run.dataset}, version {run.version}"
    if run.selection.splits:
        facts += f", split {', '.join(run.selection.splits)}"
    if run.selection.sample and run.cut_short:
        facts += f", a sample with seed {run.selection.seed}"
    if run.selection.outputs_of:
        facts += f", outputs of run {run.selection.outputs_of}"
    if run.trial_of is not None:
        facts += f", {sampling(run.trial_of)}"
    names = dict.fromkeys([f"Run {run.id}", run.name])
    title = Text("  ").join([*(line(name, "bold") for name in names), _status(run.status)])
    return [title, line(facts, "dim")]


def report(
    run: Run, logs: dict[int, str], caveats: Mapping[int, list[str]], classified: Sequence[Classes] = ()
) -> None:
    parts: list[RenderableType] = [*heading(run)]
    for execution in run.everything:
        headline, *details = (_task if execution is run.task else _evaluator)(execution, run.rows)
        parts += ["", headline, *map(indented, [*details, *_work(execution)])]
        parts += [indented(block(text, "dim")) for text in caveats.get(execution.id, ())]
        if printed := logs.get(execution.id):
            parts += [indented(Text("Printed:", "dim")), indented(indented(block(printed)))]
        parts += [part for each in classified if each.evaluator == execution.name for part in classes.lines(each)]
    if saving := saving_line(run):
        parts += ["", Text(f"{saving} To score the rest: marksheet resume {run.id}")]
    draw(*parts)


def _status(status: Status) -> Text:
    return Text(status, {"completed": "green", "decided": "green", "failed": "red"}.get(status, "yellow"))


def _evaluator(step: Execution, rows: int) -> Iterator[RenderableType]:
    """A headline, and then what goes under it. Several series go under their evaluator, whose errors they share."""
    if [series.key for series in step.series] == [None]:
        yield _with_status(_headline(step.series[0]), step.status)
        yield _counts([*_answered(step.summary), *_unanswered(step.summary, rows)])
        yield from _spread(step.series[0])
        return
    yield _with_status([line(step.name, "bold cyan"), Text(counted(len(step.series), "score"), "dim")], step.status)
    for series in step.series:
        yield Text("  ").join(_headline(series))
        yield from map(indented, [_counts(_answered(series.summary)), *_spread(series)])
    yield _counts(_unanswered(step.summary, rows))


def _with_status(parts: list[Text], status: Status) -> Text:
    return Text("  ").join(parts if status == "completed" else [*parts, _status(status)])


def _headline(series: Series) -> list[Text]:
    summary = series.summary
    parts = [line(series.name, "bold cyan")]
    if summary.mean is not None:
        parts.append(Text(("" if summary.pass_rate else "mean ") + figure(summary.mean, summary.pass_rate), "bold"))
        if summary.ci:
            parts.append(Text(f"(95% interval {span(summary.ci, summary.pass_rate)})"))
        if series.output.direction == "MINIMIZE":
            parts.append(Text("lower is better", "dim"))
    return parts


def _task(task: Execution, rows: int) -> Iterator[RenderableType]:
    parts = [Text("Task", "bold magenta")]
    if latency := task.summary.latency:
        parts.append(Text(f"latency: median {duration(latency.median)}, p95 {duration(latency.p95)}", "bold"))
    yield _with_status(parts, task.status)
    yield _counts([Text(counted(task.summary.scored, "output")), *_unanswered(task.summary, rows)])


def _counts(parts: Iterable[Text]) -> Text:
    return Text(", ").join(parts)


def _answered(summary: Summary) -> Iterator[Text]:
    yield Text(f"{summary.scored:,} scored" + (f" in {counted(summary.units, 'case')}" if summary.units else ""))
    yield Text(f"{summary.abstained:,} abstained", "yellow" if summary.abstained else "dim")


def _unanswered(summary: Summary, rows: int) -> Iterator[Text]:
    yield Text(counted(summary.errors, "error"), "red" if summary.errors else "dim")
    if summary.done < rows:
        yield Text(f"{rows - summary.done:,} not reached", "yellow")


def _spread(series: Series) -> Iterator[RenderableType]:
    summary = series.summary
    if summary.distribution:
        yield _picture(summary.distribution)
    if summary.note and summary.scored:
        yield line(summary.note, "dim")
    if summary.possible and summary.errors and summary.scored:
        yield Text(f"Had the rows in error all failed or all passed: {span(summary.possible, True)}", "dim")
    yield from trials.lines(summary, series.output.direction == "MINIMIZE")


def _work(execution: Execution) -> Iterator[RenderableType]:
    """How a step's calls went."""
    summary = execution.summary
    if execution.batching:
        yield line(batching_line(execution.batching, execution.status == "running"), "dim", 1000)
    if summary.cached:
        yield Text(f"From the cache: {counted(summary.cached, 'row')}.", "dim")
    if execution.usage:
        yield from (line(text, "dim", 1000) for text in usage_lines(execution.usage, execution.status == "running"))
    groups = summary.common_errors[:ERRORS_SHOWN]
    # Where every row failed, the errors below are the reason.
    if execution.reason and (not groups or summary.errors < summary.done or execution.usage):
        yield block(execution.reason, "red")
    if groups:
        described = [
            (
                Text(counted(group.count, "error"), "red"),
                line(f"as in row {group.example_id}: ", "dim", 50) + " " + line(group.message),
            )
            for group in groups
        ]
        yield table([">", ""], described)
        if others := summary.errors - sum(group.count for group in groups):
            yield Text(f"and {counted(others, 'other error')}", "dim")


def _picture(bars: list[Bar]) -> RenderableType:
    tallest = max(bar.count for bar in bars) or 1
    rows = [(line(bar.label, limit=30), Text(_bar(bar.count / tallest), "cyan"), f"{bar.count:,}") for bar in bars]
    return table([">", "", ">"], rows)


def _bar(share: float) -> str:
    # Rounded up, so that a rare value is still seen.
    whole, eighths = divmod(math.ceil(share * BAR_WIDTH * 8), 8)
    if not has_unicode():
        return "#" * (whole + bool(eighths))
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
