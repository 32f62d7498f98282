"""The tree of commands, and how a failure becomes an exit status."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from marksheet.cli import datasets, evaluators, history, run
from marksheet.cli.output import INCOMPLETE, REFUSED, tell
from marksheet.model.errors import InvalidInput, MarksheetError


class Commands(TyperGroup):
    """Failures are caught here because Typer, further out, gives Ctrl-C a status of its own."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except MarksheetError as error:
            tell(f"Error: {error}")
            raise typer.Exit(REFUSED if isinstance(error, InvalidInput) else INCOMPLETE) from None
        except OSError as error:
            tell(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
            raise typer.Exit(INCOMPLETE) from None
        except KeyboardInterrupt:
            tell("Interrupted.")
            raise typer.Exit(INCOMPLETE) from None


app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"marksheet {version('marksheet')}")
        raise typer.Exit


@app.callback()
def marksheet(
    url: Annotated[str | None, typer.Option(metavar="URL", help="The store. It may also follow the command.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Score the outputs of LLM applications, and keep every result."""


app.command()(run.run)
app.command()(history.runs)
app.command()(history.show)
app.command()(history.export)
app.add_typer(datasets.app, name="dataset")
app.add_typer(evaluators.app, name="evaluator")
