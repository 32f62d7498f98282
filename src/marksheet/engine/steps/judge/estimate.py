"""What a judge would use, found without calling it."""

from collections.abc import Iterable

from marksheet.engine.steps.judge.questions import Item
from marksheet.evaluators.judge.prompt import Prompt
from marksheet.llm import prices
from marksheet.llm.completions import Tokens
from marksheet.model.errors import RowError
from marksheet.model.judges import Connection, Estimate, Rendered

_BYTES_IN_A_TOKEN = 4
_REPLY_TOKENS = 150


def estimate(name: str, connection: Connection, prompt: Prompt, items: Iterable[list[Item]], cache: bool) -> Estimate:
    rows = errors = calls = cached = size = 0
    seen, example = set[int](), None
    for item in (item for some in items for item in some):
        rows += 1
        if isinstance(item.questions, RowError):
            errors += 1
            continue
        example = example or Rendered(item.id, item.questions[0].messages, None)
        for call in item.calls:
            if call.cached or (cache and hash(call.key) in seen):
                cached += 1
            else:
                seen.add(hash(call.key))
                calls, size = calls + 1, size + sum(len(message.content.encode()) for message in call.request.messages)
    tokens = size // _BYTES_IN_A_TOKEN
    each = prices.cost(connection, prompt.judge.model, Tokens(tokens // max(calls, 1), _REPLY_TOKENS, 0))
    cost = None if each is None and calls else (each or 0.0) * calls
    return Estimate(name, prompt.judge.model, rows, errors, calls, cached, tokens, calls * _REPLY_TOKENS, cost, example)
