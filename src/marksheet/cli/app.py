"""The tree of commands, and how a failure becomes an exit status."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, cast

import click

from marksheet.cli.output import INCOMPLETE, REFUSED, tell
from marksheet.model.errors import InvalidInput, MarksheetError

_COMMANDS = {
    "init": "init:init",
    "run": "run:run",
    "runs": "history:runs",
    "show": "history:show",
    "export": "history:export",
    "trials": "history:trials",
    "report": "analysis:report",
    "compare": "analysis:compare",
    "explain": "explain:explain",
    "agreement": "analysis:agreement",
    "improve": "improving:improve",
    "gate": "gates:gate",
    "resume": "recovery:resume",
    "cancel": "recovery:cancel",
    "watch": "watching:watch",
    "scores": "monitoring:scores",
    "failures": "monitoring:failures",
    "worker": "recovery:worker",
    "traces": "judges:traces",
    "connection": "judges:connection",
    "check": "upkeep:check",
    "prune": "upkeep:prune",
    "copy": "upkeep:copy",
    "serve": "server:serve",
    "user": "accounts:user",
    "key": "accounts:key",
    "dataset": "datasets:group",
    "slice": "slices:group",
    "label": "labels:group",
    "benchmark": "benchmarks:group",
    "evaluator": "evaluators:group",
}


class _OnDemand(Mapping[str, click.Command]):
    """Only the command that is called is imported."""

    def __getitem__(self, name: str) -> click.Command:
        return cast(click.Command, resolve_name(f"marksheet.cli.{_COMMANDS[name]}"))

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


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
    commands=_OnDemand(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--url", metavar="URL", help="The store. It may also follow the command.")
@click.version_option(package_name="marksheet", message="%(prog)s %(version)s", help="Print the version.")
def app(url: str | None) -> None:
    """Score the outputs of LLM applications, and keep every result."""
