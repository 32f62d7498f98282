"""A table of several runs in words, for a terminal, a page and as Markdown."""

from collections.abc import Callable, Iterator

from marksheet.client.comparisons import code_span, markdown_list, markdown_table
from marksheet.model.standings import Contender, Contest, Standing, Standings
from marksheet.stats.wording import dollars, figure, span

KEY = "The rows cannot tell a tied run from the best. The test is paired, and allows for the number of runs."
COST = "Cost and latency are those of the task's calls when they were made, also for replies from the cache."


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if abs(seconds) >= 0.9995 else f"{seconds * 1000:.3g} ms"


def heading(contest: Contest) -> str:
    return contest.name + " (lower is better)" * (contest.direction == "MINIMIZE")


def mean(score: Standing | None) -> str:
    return "-" if score is None or score.mean is None else figure(score.mean, score.pass_rate)


def interval(score: Standing | None) -> str:
    return span(score.ci, score.pass_rate) if score and score.ci else ""


def _rows(run: Contender) -> str:
    """The errors and the cost are those of the rows that it reached."""
    reached = max((each.scored + each.abstained + each.errors for each in run.scores), default=run.rows)
    return f"{reached:,} of " * (reached < run.rows) + f"{run.rows:,}"


def measures(found: Standings) -> dict[str, list[str]]:
    """The columns that follow the scores, with a cell for each run. Those that would say nothing are left out."""
    runs = found.runs
    columns: list[tuple[str, bool, Callable[[Contender], str]]] = [
        ("Rows", set(map(_rows, runs)) != {f"{runs[0].rows:,}"}, _rows),
        ("Errors", True, lambda run: f"{run.errors:,}"),
        ("Cost", any(run.cost is not None for run in runs), lambda run: dollars(run.cost)),
        ("Median", any(run.latency for run in runs), lambda run: duration(run.latency.median) if run.latency else "-"),
        ("p95", any(run.latency for run in runs), lambda run: duration(run.latency.p95) if run.latency else "-"),
    ]
    return dict(_trials(found)) | {title: list(map(cell, runs)) for title, wanted, cell in columns if wanted}


def _trials(found: Standings) -> Iterator[tuple[str, list[str]]]:
    """pass@k and pass^k, at the largest k that all the runs with trials have."""
    for contest in found.evaluators:
        scores = [run.score(contest.name) for run in found.runs]
        some = [(score and score.pass_any) or [] for score in scores]
        every = [(score and score.pass_all) or [] for score in scores]
        if k := min((len(own) for own in every if len(own) > 1), default=0):
            for sign, chances in (("@", some), ("^", every)):
                title = f"pass{sign}{k}" + f" of {contest.name}" * (len(found.evaluators) > 1)
                yield title, [figure(own[k - 1], True) if len(own) >= k else "-" for own in chances]


def key(found: Standings) -> Iterator[str]:
    """How to read the table."""
    if any(score.rank == "tied" for run in found.runs for score in run.scores):
        yield KEY
    if any(run.spent != 0 or run.cost for run in found.runs):
        spent = None if any(run.spent is None for run in found.runs) else sum(run.spent or 0 for run in found.runs)
        yield f"{COST} " * any(run.cost for run in found.runs) + f"Paid by these runs, with judges: {dollars(spent)}."


def remarks(found: Standings) -> Iterator[str]:
    if found.trial_of is not None:
        yield f"Rows with the same {found.trial_of} are trials of one case, and the marks allow for that."
    yield from found.notes


def markdown(found: Standings) -> str:
    """For a pull request. Text that a user may have written is in code spans."""

    def cell(score: Standing | None) -> str:
        rank = score.rank if score else None
        text = " ".join(filter(None, [mean(score), interval(score) and f"({interval(score)})", rank]))
        return f"**{text}**" if rank == "best" else text

    rest = measures(found)
    rows = (
        [f"{code_span(run.name)} ({run.run})", *(cell(run.score(each.name)) for each in found.evaluators), *cells]
        for run, *cells in zip(found.runs, *rest.values())
    )
    table = markdown_table(["Run", *(code_span(heading(each)) for each in found.evaluators), *rest], rows)
    return "\n\n".join(filter(None, [table, " ".join(key(found)), markdown_list(remarks(found))])) + "\n"
