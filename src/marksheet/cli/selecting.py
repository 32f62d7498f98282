"""The options that select rows, which are the same in every command."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from marksheet.cli.options import together
from marksheet.model.browsing import RowQuery
from marksheet.model.rules import parse_rule

_OPTIONS = together(
    click.option("--failed", metavar="EVALUATOR", multiple=True, help="Only the rows that failed it."),
    click.option(
        "--where",
        metavar="RULE",
        multiple=True,
        help="Only the rows that meet a rule on a field or a score, as in 'topic == billing'. Repeatable.",
    ),
    click.option("--slice", "slices", metavar="NAME", multiple=True, help="Only the rows of this slice."),
)


def _one(flag: str, given: tuple[str, ...]) -> str | None:
    if len(set(given)) > 1:
        raise click.UsageError(f"Give {flag} once. Add further conditions with --where.")
    return given[0] if given else None


def only(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the argument `only`, a `RowQuery`."""

    @wraps(command)
    def selecting(failed: tuple[str, ...], where: tuple[str, ...], slices: tuple[str, ...], **others: Any) -> Any:
        rule = " and ".join(parse_rule(each).text for each in where) or None
        query = RowQuery(failed=_one("--failed", failed), where=rule, slice=_one("--slice", slices))
        return command(only=query, **others)

    return _OPTIONS(selecting)
