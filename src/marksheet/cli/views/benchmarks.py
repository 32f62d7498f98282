"""Benchmarks, and a benchmark's trend."""

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.json_output import Shape
from marksheet.cli.views import reports
from marksheet.cli.views.screen import draw, indented, line, table, when
from marksheet.model.runs import Run, Series, split_name


def listing(benchmarks: list[Shape]) -> None:
    if not benchmarks:
        draw("No benchmarks yet. Make one in Python, or with: marksheet benchmark import")
        return
    rows = [
        (str(one["benchmark"]), one["name"], one["dataset"], ", ".join(each["name"] for each in one["criteria"]))
        for one in benchmarks
    ]
    draw(table([">Benchmark", "Name", "Dataset", "Criteria"], rows))


def trend(benchmark: Shape, runs: list[Run]) -> None:
    parts: list[RenderableType] = [line(f"{benchmark['name']}, on {benchmark['dataset']}", "bold", 600)]
    if benchmark["description"]:
        parts.append(line(benchmark["description"], "dim"))
    for criteria in benchmark["criteria"]:
        own = [(run, one) for run in runs for one in run.series if split_name(one.name)[0] == criteria["evaluator"]]
        rows = [
            [_run(run, one), when(run.created_at), _versions(run, one), *reports.cells(one.summary)] for run, one in own
        ]
        body = table(["Run", "Started", "Data/code", *reports.HEADERS], rows) if rows else Text("Not run yet.", "dim")
        parts += ["", line(criteria["name"], "bold cyan"), indented(body)]
    draw(*parts)


def _run(run: Run, series: Series) -> str:
    name = ("" if run.name == f"Run {run.id}" else run.name) + ("" if series.key is None else f" [{series.key}]")
    aside = run.partial(series)
    return f"#{run.id} {name}" + (f" ({aside})" if aside else "")


def _versions(run: Run, series: Series) -> str:
    """A step in a trend may come from new rows or from new code."""
    return f"v{run.version}/{series.version_name or '-'}"
