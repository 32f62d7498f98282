"""Words the remedies in what a use case answers. Only messages are looked at, and never a user's data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.model.remedies import START, Interface, worded

# The fields of the model's types that hold messages.
_MESSAGES = frozenset({"reason", "note", "notes", "message", "error", "last_failure", "problem"})
_MARK = START.encode()


def worded_answer(answer: Any, interface: Interface) -> Any:
    if isinstance(answer, Iterator):
        return (_table(item, interface) if isinstance(item, pa.Table) else item for item in answer)
    # Few answers hold a remedy, and encoding one shows that far sooner than a walk through it.
    with suppress(TypeError, ValueError):
        if _MARK not in msgspec.json.encode(answer):
            return answer
    return _value(answer, interface, is_message=False)


def _value(value: Any, interface: Interface, is_message: bool) -> Any:
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        return msgspec.structs.replace(value, **{k: _value(v, interface, k in _MESSAGES) for k, v in fields})
    if type(value) in (list, tuple):
        return type(value)(_value(each, interface, is_message) for each in value)
    if type(value) is dict:
        return {key: _value(each, interface, False) for key, each in value.items()}
    return worded(value, interface) if is_message and isinstance(value, str) else value


def _table(results: pa.Table, interface: Interface) -> pa.Table:
    index = results.schema.get_field_index("error")
    if index < 0 or (errors := results.column(index)).null_count == len(results):
        return results
    if not any(_MARK in chunk.buffers()[-1].to_pybytes() for chunk in errors.chunks if chunk.null_count < len(chunk)):
        return results
    texts = errors.to_pylist()
    words = {text: text and worded(text, interface) for text in set(texts)}
    return results.set_column(index, "error", arrays.texts([words[text] for text in texts]))
