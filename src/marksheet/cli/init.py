"""`marksheet init`."""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from marksheet.cli import options
from marksheet.cli.output import printable, write
from marksheet.model.errors import InvalidInput, shown


@click.command()
@click.argument("file")
@click.option("--output", metavar="FIELD", help="What your application answered. Default: by the fields' names.")
@click.option("--reference", metavar="FIELD", help="The right answer. Default: by the fields' names.")
@click.option(
    "--config",
    "-c",
    metavar="FILE",
    type=Path,
    default="marksheet.toml",
    help="What to write. Default: marksheet.toml.",
)
@options.file
def init(file: str, output: str | None, reference: str | None, config: Path, **reading: Any) -> None:
    """Write a config with evaluators that fit a file's fields.

    It calls no model, stores nothing, and never replaces a file. A nested field is written as in result.text.
    """
    from marksheet.cli.first_config import first_config
    from marksheet.client.survey import survey

    if os.path.lexists(config):
        raise InvalidInput(f"{config} exists, and is left as it is. Name another file with -c.")
    if not config.parent.is_dir():
        raise InvalidInput(f"-c {config}: there is no folder {config.parent}.")
    found = survey(options.import_options(file, **reading).read, [path for path in (output, reference) if path])
    made = first_config(found, file, output, reference)
    with config.open("x", encoding="utf-8") as stream:
        stream.write(made.toml())

    lines = [f"The {part} field is {shown(path)}." for part, path in made.parts.items()]
    lines += ["", f"Wrote {config}, with:"]
    lines += [f"  {each.use:<18}{each.reason}" for each in made.suggestions if not each.paid]
    if paid := [each.use for each in made.suggestions if each.paid]:
        lines.append(f"Judges cost money, so these are there as comments: {', '.join(paid)}.")
    if made.trials:
        lines += ["", *made.about_trials(), f"The line is at the top of {config}, as a comment."]
    command = ["marksheet", "run", file, "-c", str(config), *_flags(reading)]
    if made.needs_task:
        command += ["--task", "app.py:answer"]
        lines += [
            "",
            f"No field is named like an output. If one has the outputs, delete {config} and add --output FIELD.",
            "If your application is to make them, put its function in place of app.py:answer, and run:",
        ]
    else:
        lines += ["", "Run it:"]
    write(printable("\n".join([*lines, f"  {shlex.join(command)}", ""])))


def _flags(reading: dict[str, Any]) -> list[str]:
    """The file options as they were given, since the run must read the file in the same way."""
    words = []
    for option in init.params:
        given = reading.get(option.name or "")
        for value in given if isinstance(given, tuple) else [] if given is None else [given]:
            words += [option.opts[0]] if value is True else [option.opts[0], str(value)]
    return words
