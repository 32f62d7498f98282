"""Markdown for the results."""

from collections.abc import Iterable, Sequence


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows)]
    return "\n".join([f"### {title}", "", *lines])
