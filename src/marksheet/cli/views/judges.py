"""What judges would cost, what they did cost, and what they were asked."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import RenderableType

from marksheet.cli.views.screen import block, draw, indented, line, table
from marksheet.model.errors import counted
from marksheet.model.evaluators import Message
from marksheet.model.judges import Estimate, Trace
from marksheet.stats.wording import dollars


def _messages(messages: Sequence[Message]) -> Iterator[RenderableType]:
    for message in messages:
        yield indented(line(message.role, "dim"))
        yield indented(indented(block(message.content)))


def example(name: str, step: Estimate) -> Iterator[RenderableType]:
    if step.example:
        yield line(f"{name} would send for row {step.example.id}:", "bold cyan")
        yield from _messages(step.example.messages)
        yield ""


def estimates(found: list[Estimate]) -> None:
    if not found:
        return draw("This run has no judge, so it costs nothing.")
    parts = [part for each in found for part in example(each.name, each)]
    rows = [
        (
            each.name,
            each.model,
            *(f"{n:,}" for n in (each.calls, each.cached, each.errors, each.input_tokens + each.output_tokens)),
            likely_cost([each]),
        )
        for each in found
    ]
    columns = ["Step", "Model", ">Calls", ">Cached", ">Errors", ">Tokens", ">Cost"]
    return draw(*parts, table(columns, rows), *guesses(found))


def likely_cost(steps: Sequence[Estimate]) -> str:
    if any(each.cost is None for each in steps):
        return dollars(None)
    costs = [(each.cost or 0.0, *(each.cost_range or [each.cost or 0.0] * 2)) for each in steps]
    usual, low, high = (dollars(sum(column)) for column in zip(*costs))
    return usual if low == high else f"{usual} ({low} to {high})"


def guesses(steps: Sequence[Estimate]) -> Iterator[RenderableType]:
    yield line("Tokens are guessed from the prompts' length and short replies. A reasoning model may use more.", "dim")
    if ranges := [each.reply_range for each in steps if each.calls and each.cost_range]:
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        if low < high:
            yield line(f"A cost's range is for replies of {low:,} to {high:,} tokens.", "dim")
    if unmade := sum(each.unmade for each in steps):
        yield line(f"Calls that read outputs yet to be made, and may turn out fewer: {unmade:,}.", "dim")


def _tokens(call: Trace) -> str:
    if call.input_tokens is None or call.output_tokens is None:
        return "tokens not counted"
    return counted(call.input_tokens + call.output_tokens, "token")


def traces(found: Mapping[str, list[Trace]]) -> None:
    parts: list[RenderableType] = []
    for name, calls in found.items():
        for call in calls:
            facts = "from the cache" if call.seconds is None else f"{call.seconds:.2f} s, {_tokens(call)}"
            outcome = f": {said}" if (said := call.label or call.error) else ""
            parts += [
                line(f"{name}, row {call.id}{outcome} ({facts})", "bold cyan"),
                *_messages(call.messages),
            ]
            parts += [indented(line("reply", "dim")), indented(indented(block(call.reply))), ""] if call.reply else [""]
    draw(*parts or ["There are no traces."])
