"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from marksheet.client.config import read_config
from marksheet.client.drafts import Draft
from marksheet.client.expressions import parse_expression
from marksheet.client.settings import checked
from marksheet.model.datasets import ImportOptions, ReadOptions, Selection
from marksheet.model.errors import InvalidInput, shown


def _own_or_outer(context: typer.Context, url: str | None) -> str | None:
    return url or context.find_root().params.get("url")


Url = Annotated[
    str | None,
    Option(
        "--url",
        metavar="URL",
        callback=_own_or_outer,
        help="A SQLite file or postgresql:// URL. Default: $MARKSHEET_URL, else .marksheet/marksheet.db.",
    ),
]
Json = Annotated[bool, Option("--json", help="Write JSON alone to standard output.")]
RunRef = Annotated[str, Argument(metavar="RUN", help="A run's number or name.")]
DatasetName = Annotated[str, Argument(metavar="DATASET", help="A dataset's name.")]

Expressions = Annotated[
    list[str] | None,
    Option(
        "--evaluator",
        "-e",
        metavar="TEXT",
        help="A built-in or FILE.py[:FUNCTION], then input=@path or input=literal. Repeatable.",
    ),
]
Config = Annotated[Path | None, Option("--config", "-c", metavar="FILE", help="A TOML file of evaluators.")]

Splits = Annotated[list[str] | None, Option("--split", metavar="NAME", help="Only this split. Repeatable.")]
RowLimit = Annotated[int | None, Option("--rows", metavar="N", min=1, help="Only the first N rows.")]

IdField = Annotated[
    str | None, Option("--id", metavar="FIELD", help="The field of ids. Default: a unique `id`, else the row number.")
]
FileFormat = Annotated[
    str | None,
    Option("--format", metavar="NAME", help="jsonl, json, csv, tsv, parquet or xlsx. Default: by the file's name."),
]
Encoding = Annotated[str | None, Option("--encoding", metavar="NAME", help="The file's encoding. Default: UTF-8.")]
Delimiter = Annotated[str | None, Option("--delimiter", metavar="CHAR", help="What separates a CSV's cells.")]
Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="The sheet of a workbook.")]
HeaderRow = Annotated[
    int | None, Option("--header-row", metavar="N", min=1, help="The row of column names, counted from 1.")
]
Types = Annotated[
    list[str] | None,
    Option("--type", metavar="FIELD=TYPE", help="Read a column as text, number, boolean or json. Repeatable."),
]


def drafts(expressions: list[str] | None, config: Path | None) -> list[Draft]:
    return [*(read_config(config) if config else ()), *map(parse_expression, expressions or ())]


def selection(splits: list[str] | None, rows: int | None) -> Selection:
    return Selection(tuple(splits) if splits else None, rows)


def import_options(
    filename: str,
    id_field: str | None,
    file_format: str | None,
    encoding: str | None,
    delimiter: str | None,
    sheet: str | None,
    header_row: int | None,
    types: list[str] | None,
) -> ImportOptions:
    declared = {}
    for pair in types or ():
        field, equals, kind = pair.rpartition("=")
        if not equals:
            raise InvalidInput(f"--type {shown(pair)}: write FIELD=TYPE, as in --type zip=text.")
        declared[field] = kind
    settings = {
        "filename": filename,
        "format": file_format,
        "encoding": encoding,
        "delimiter": "\t" if delimiter == r"\t" else delimiter,
        "sheet": sheet,
        "header_row": header_row,
        "types": declared,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    return ImportOptions(checked(ReadOptions, given, filename), id_field)
