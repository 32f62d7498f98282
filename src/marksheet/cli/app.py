"""The tree of commands, and how a failure becomes an exit status."""

from typing import Any

import click

from marksheet.cli import (
    accounts,
    analysis,
    benchmarks,
    datasets,
    evaluators,
    gates,
    history,
    judges,
    labels,
    recovery,
    run,
    server,
    slices,
    upkeep,
)
from marksheet.cli.output import INCOMPLETE, REFUSED, tell
from marksheet.model.errors import InvalidInput, MarksheetError


class Commands(click.Group):
    """Failures are caught here because Click, further out, gives Ctrl-C a status of its own."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # Of Click's refusals, only that of words left over has no subclass of its own.
            left_over = type(error) is click.UsageError
            if left_over and error.ctx and error.ctx.params.get("expressions") and "=" in error.message:
                remedy = "Put quotes around all that follows -e, as in -e 'length text=@response'."
                raise click.UsageError(f"{error.message}. {remedy}", error.ctx) from None
            raise
        except MarksheetError as error:
            tell(f"Error: {error.message}")
            raise SystemExit(REFUSED if isinstance(error, InvalidInput) else INCOMPLETE) from None
        except OSError as error:
            tell(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
            raise SystemExit(INCOMPLETE) from None
        except KeyboardInterrupt:
            tell("Interrupted.")
            raise SystemExit(INCOMPLETE) from None


@click.group(
    cls=Commands,
    commands=[
        run.run,
        history.runs,
        history.show,
        history.export,
        history.trials,
        analysis.report,
        analysis.compare,
        analysis.agreement,
        gates.gate,
        recovery.resume,
        recovery.cancel,
        recovery.worker,
        judges.traces,
        judges.connection,
        upkeep.check,
        upkeep.prune,
        upkeep.copy,
        server.serve,
        accounts.user,
        accounts.key,
        datasets.group,
        slices.group,
        labels.group,
        benchmarks.group,
        evaluators.group,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--url", metavar="URL", help="The store. It may also follow the command.")
@click.version_option(package_name="marksheet", message="%(prog)s %(version)s", help="Print the version.")
def app(url: str | None) -> None:
    """Score the outputs of LLM applications, and keep every result."""
