"""Options that several commands take."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from marksheet.client.config import Config, read_config
from marksheet.client.expressions import parse_expression
from marksheet.client.settings import read_settings
from marksheet.model.datasets import ImportOptions, ReadOptions, Selection
from marksheet.model.errors import InvalidInput, shown

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


url = click.option(
    "--url",
    metavar="URL",
    callback=lambda context, _, own: own or context.find_root().params.get("url"),
    help="A SQLite file, a postgresql:// URL or a server's URL. Default: $MARKSHEET_URL, else .marksheet/marksheet.db.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON alone to standard output.")
run = click.argument("ref", metavar="RUN")
dataset_name = click.argument("name", metavar="DATASET")
evaluators = together(
    click.option(
        "--evaluator",
        "-e",
        "expressions",
        metavar="TEXT",
        multiple=True,
        help="A built-in or FILE.py[:FUNCTION], then input=@path or input=literal. Repeatable.",
    ),
    click.option(
        "--config", "-c", metavar="FILE", type=Path, help="A TOML file of evaluators and, for a run, gates and a task."
    ),
)
task = together(
    click.option(
        "--task",
        metavar="TEXT",
        help="What to call on each row first: FILE.py:FUNCTION, or generate model=... prompt=...",
    ),
    click.option("--output-field", metavar="FIELD", help="Where the task's output goes. Default: output."),
    click.option("--concurrency", metavar="N", type=click.IntRange(1), help="Calls of the task at once. Default: 8."),
)
trial_of = click.option(
    "--trial-of", metavar="FIELD", help="Rows that share its value are trials of one case. Or `none`."
)
junit = click.option("--junit", "junit_file", metavar="FILE", type=Path, help="Write the gates' checks as JUnit XML.")
rows = together(
    click.option("--split", "splits", metavar="NAME", multiple=True, help="Only this split. Repeatable."),
    click.option("--rows", metavar="N", type=click.IntRange(1), help="Only the first N rows."),
)
spending = together(
    click.option("--max-cost", metavar="USD", type=float, help="Stop before the models cost more."),
    click.option("--max-calls", metavar="N", type=click.IntRange(0), help="Stop before more calls are made to models."),
)
file = together(
    click.option(
        "--id", "id_field", metavar="FIELD", help="The field of ids. Default: a unique `id`, else the row number."
    ),
    click.option(
        "--format", metavar="NAME", help="jsonl, json, csv, tsv, parquet or xlsx. Default: by the file's name."
    ),
    click.option("--encoding", metavar="NAME", help="The file's encoding. Default: UTF-8."),
    click.option("--delimiter", metavar="CHAR", help="What separates a CSV's cells."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--header-row", metavar="N", type=click.IntRange(1), help="The row of column names, counted from 1."),
    click.option("--decimal", metavar="MARK", help="point or comma, where a CSV's numbers could have either."),
    click.option("--rows-at", metavar="PATH", help="Where a JSON document has its rows, such as results.results."),
    click.option(
        "--keep-spans", is_flag=True, default=None, help="Do not make a row of each trace in a file of spans."
    ),
    click.option(
        "--type",
        "types",
        metavar="FIELD=TYPE",
        multiple=True,
        help="Read a column as text, number, boolean or json. Repeatable.",
    ),
)


def configured(expressions: Sequence[str], file: Path | None) -> Config:
    config = read_config(file) if file else Config()
    return structs.replace(config, drafts=[*config.drafts, *map(parse_expression, expressions)])


def selection(splits: tuple[str, ...], rows: int | None) -> Selection:
    return Selection(splits or None, rows and min(rows, 2**62))


def import_options(
    filename: str, id_field: str | None, types: Sequence[str], delimiter: str | None, **others: Any
) -> ImportOptions:
    declared = {}
    for pair in types:
        field, equals, kind = pair.rpartition("=")
        if not equals:
            raise InvalidInput(f"--type {shown(pair)}: write FIELD=TYPE, as in --type zip=text.")
        declared[field] = kind
    settings = {
        "filename": filename,
        "delimiter": "\t" if delimiter == r"\t" else delimiter,
        "types": declared,
        **others,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    return ImportOptions(read_settings(ReadOptions, given, filename), id_field)
