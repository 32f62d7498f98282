"""Use cases of connections, and of what judges are asked."""

import os
import re
from urllib.parse import urlsplit

import msgspec

from marksheet.model.attempts import Attempt
from marksheet.model.errors import Conflict, InvalidInput, NotFound, shown
from marksheet.model.examples import USUAL_EXAMPLES, USUAL_HELD_OUT
from marksheet.model.improving import Improvement
from marksheet.model.judges import Connection, Estimate, Rendered, Spending, Trace
from marksheet.model.names import check_identifier
from marksheet.model.remedies import remedy
from marksheet.model.runs import Preview, Run, RunRequest
from marksheet.service import previews
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import blocks, cached, calls, judges, runs

# Many keys are identifiers too, but few are all capitals.
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")


def _completed(connection: Connection) -> Connection:
    try:
        given = msgspec.to_builtins(connection)
        # What is pasted often comes with spaces around it.
        given |= {key: text.strip() for key, text in given.items() if isinstance(text, str)}
        given |= {key: given[key] or None for key in ("base_url", "key_variable")}
        connection = msgspec.convert(given, Connection)
        url = urlsplit(connection.base_url or "")
        port = url.port
    except ValueError as error:
        raise InvalidInput(f"The connection is not valid: {error}") from None
    check_identifier(connection.name, "a connection")
    if re.search(r"\s", connection.base_url or ""):
        raise InvalidInput("The base URL has a space within it. Take that out, or write it as %20.")
    if (name := connection.key_variable) and not (_VARIABLE.fullmatch(name) or name in os.environ):
        # The value is left out of the message, since it may well be the key.
        raise InvalidInput("Give the name of the variable that holds the key, such as GEMINI_API_KEY, not the key.")
    if (connection.input_price is None) != (connection.output_price is None):
        raise InvalidInput("Give both the input price and the output price, or neither.")
    if connection.base_url is None and (usual := judges.usual(connection.name)):
        return msgspec.structs.replace(
            connection, protocol=usual.protocol, key_variable=connection.key_variable or usual.key_variable
        )
    if "api-version" in url.query or ("/openai/deployments/" in url.path and url.netloc.endswith(".azure.com")):
        raise InvalidInput(
            "That is Azure's older address. Give https://NAME.openai.azure.com/openai/v1 as the base URL, "
            "and the deployment's name as the model."
        )
    if url.scheme not in ("http", "https") or not url.hostname or port == 0 or "@" in url.netloc or url.query:
        raise InvalidInput(
            "A connection needs a base URL such as http://localhost:11434/v1, with no credentials or query."
        )
    return connection


class Judges(Facet):
    @needs("viewer")
    def connections(self) -> list[Connection]:
        """Every connection, including `openai` and `anthropic`."""
        with self._db.read() as tx:
            return list(judges.every_connection(tx).values())

    @needs("admin")
    def set_connection(self, connection: Connection, replace: bool = True) -> Connection:
        """Add a connection or, with `replace`, put it in place of the one of its name."""
        completed = _completed(connection)
        with self._db.write() as tx:
            if not replace and completed.name in judges.every_connection(tx):
                raise Conflict(
                    f"There is already a connection named {completed.name!r}. Edit that one, or choose another name."
                )
            judges.put_connection(tx, completed)
        return completed

    @needs("admin")
    def delete_connection(self, name: str) -> None:
        """Delete a connection. `openai` and `anthropic` return to their defaults."""
        with self._db.write() as tx:
            if not judges.delete_connection(tx, name.strip()):
                raise NotFound(f"No connection {shown(name)} was added. {remedy('list_connections')} lists them.")

    @needs("admin")
    def clear_cache(self) -> int:
        """Forget every cached answer, and return how many there were. Results and traces stay."""
        with self._db.write() as tx:
            return calls.clear_cache(tx) + cached.clear(tx)

    @needs("member")
    def render(self, request: Preview) -> list[Rendered]:
        """The messages that a judge would be sent for a few rows. No call is made."""
        return previews.rendered(self._context, request)

    @needs("member")
    def try_task(self, request: RunRequest) -> list[Attempt]:
        """A run's generation on the few rows of its selection, and its evaluators on the outputs. No run is stored."""
        from marksheet.service import attempts

        return attempts.attempt(self._context, request)

    @needs("member")
    def estimate(self, request: RunRequest) -> list[Estimate]:
        """What a run's generation and each of its judges would use. No call is made, and nothing is stored."""
        from marksheet.service.estimating import estimates

        with blocks.used_once(self._db, request.upload_id):
            return estimates(self._context, request)

    @needs("member")
    def improve(
        self,
        run: Ref,
        evaluator: str,
        truth: str | None = None,
        examples: int = USUAL_EXAMPLES,
        held_out: int = USUAL_HELD_OUT,
        spending: Spending = Spending(),
    ) -> Run:
        """Start a run that scores a judge with and without new examples, on labelled rows that are held out."""
        from marksheet.service import improving

        return improving.start(self._context, run, evaluator, truth, examples, held_out, spending)

    @needs("member")
    def improvement(self, run: Ref) -> Improvement:
        """The examples that such a run tried, and the paired change in agreement."""
        from marksheet.service import improving

        return improving.outcome(self._context, run)

    @needs("member")
    def adopt(self, run: Ref) -> Improvement:
        """Make the version that such a run tried the judge's latest. It is refused if the judge has changed since."""
        from marksheet.service import improving

        return improving.adopt(self._context, run)

    @needs("viewer")
    def traces(
        self, execution_id: int, position: int | None = None, datapoint_id: str | None = None, limit: int = 50
    ) -> list[Trace]:
        """An execution's first calls to its model, or those about one row."""
        with self._db.read() as tx:
            runs.execution(tx, execution_id)
            return calls.traced(tx, execution_id, position, datapoint_id, min(max(limit, 0), 1_000))
