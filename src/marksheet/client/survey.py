"""What the fields of a file hold, and which part each plays in an evaluation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from marksheet.client.scoring import Progress, opened_file
from marksheet.datasets import readers
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model import conversations
from marksheet.model.datasets import TRIAL_NUMBER, DatasourceFacts, ReadOptions
from marksheet.model.errors import InvalidInput

Shape = Literal["number", "letter", "boolean", "short", "long", "object", "list", "spelled list", "calls", "messages"]

# The usual names of each part. `answer` is in none, since it is as often the reference as the output.
NAMES = {
    "output": "output response completion prediction predicted generated generation actual actual_output model_output "
    "model_answer generated_answer reply",
    "reference": "reference references expected expected_output expected_answer reference_answer ground_truth gold "
    "gold_answer correct_answer target ideal answers expected_calls expected_tool_calls",
    "question": "question input prompt query instruction user_input problem",
    "messages": "messages conversation transcript trajectory traj",
    "contexts": "contexts context retrieved retrieved_contexts retrieved_ids retrieval_context documents passages",
    "relevant": "relevant relevant_ids relevant_documents",
    "answer": "answer",
    "label": "label true_label class",
}
_PARTS = {name: part for part, names in NAMES.items() for name in names.split()}
_DIGITS = r"[-−+]?\$?(?:[1-9][\d,]*|0)?\.?\d+%?"
# A number alone, or as the last line of a worked solution. With a leading zero it is a code.
_NUMBER = re.compile(rf"(?!0\d){_DIGITS}|(?s:.*)\n(?:####|A:|Answer:) *{_DIGITS}")
_SHORT_WORDS = 5
# Without `id` after it, such a name is as likely that of a category.
_CASE = re.compile(r"(?:task|case|question|problem|prompt|sample|example|instance|item)([_ ]?(?:id|idx|index))?", re.I)


class Column(NamedTuple):
    """`shapes` are those of all its values. `keys` are the keys that all objects in its lists have."""

    path: str
    shapes: set[Shape]
    keys: set[str]


class Trials(NamedTuple):
    """Signs that the rows are trials: a `numbering` field that varies, or a path with only so many `cases`."""

    numbering: str | None
    path: str | None
    cases: int
    rows: int


class _Repeats:
    """The different values at each path that is named like a case, a question or the number of a trial."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._filled, self._rows = Counter[tuple[str, ...]](), 0

    def add(self, rows: Rows, fields: list[str]) -> None:
        self._rows += len(rows)
        for field in fields:
            if field.lower() in ("meta", "metadata"):
                objects = [each for each in rows.values(field, None) if isinstance(each, dict)]
                for key in filter(self._is_telling, dict.fromkeys(key for each in objects for key in each)):
                    self._count((field, key), [each.get(key) for each in objects])
            elif self._is_telling(field):
                self._count((field,), rows.values(field, None))

    @staticmethod
    def _is_telling(name: str) -> bool:
        return bool(TRIAL_NUMBER.fullmatch(name) or _CASE.fullmatch(name)) or _part(name) == "question"

    def _count(self, steps: tuple[str, ...], values: list[Any]) -> None:
        hashes = [hash(str(value)) for value in values if value not in (None, "")]
        self._values[steps].update(hashes)
        self._filled[steps] += len(hashes)

    def trials(self) -> Trials | None:
        counts = {steps: len(own) for steps, own in self._values.items() if len(own) > 1}
        numbering = next((".".join(steps) for steps in counts if TRIAL_NUMBER.fullmatch(steps[-1])), None)
        found = []
        for steps, count in counts.items():
            named = _CASE.fullmatch(steps[-1])
            is_id, is_question = bool(named and named[1]), _part(steps[-1]) == "question"
            # A few repeats may be chance, unless the trials are numbered.
            if self._filled[steps] == self._rows and (
                count < self._rows and (named or is_question)
                if numbering
                else count <= self._rows * 2 / 3 and (is_id or is_question)
            ):
                found.append((is_id, count, ".".join(steps)))
        _, cases, path = max(found, default=(False, 0, None))
        return Trials(numbering, path, cases, self._rows) if numbering or path else None


class Survey(NamedTuple):
    """`paths` are the fields, and the keys within those of the first row."""

    paths: list[str]
    columns: dict[str, Column]
    trials: Trials | None

    def named_as(self, part: str) -> list[Column]:
        return [column for path, column in self.columns.items() if _part(path) == part]


def survey(options: ReadOptions, also: list[str]) -> Survey:
    """Look at every value of the fields that have a usual name, and of the paths in `also`."""
    paths: dict[str, None] = {}
    shapes: dict[str, set[Shape]] = defaultdict(set)
    keys: dict[str, set[str]] = {}
    repeats = _Repeats()
    for rows, fields in _blocks(options):
        repeats.add(rows, fields)
        if not paths:
            paths = dict.fromkeys(_paths(rows.objects()[0]))
        paths |= dict.fromkeys(fields)
        for path in dict.fromkeys([*filter(_part, fields), *also]):
            field, *inner = [path] if path in fields else path.split(".")
            for value in rows.values(field, None):
                for key in inner:
                    value = conversations.decoded(value) if isinstance(value, str) else value
                    value = value.get(key) if isinstance(value, dict) else None
                shapes[path].update(_shapes(value))
                for item in value if isinstance(value, list) else ():
                    own = set(item) if isinstance(item, dict) else set()
                    keys[path] = keys.get(path, own) & own
    if not paths:
        raise InvalidInput(f"{options.filename} has no rows.")
    columns = {path: Column(path, own, keys.get(path, set())) for path, own in shapes.items() if own}
    return Survey(list(paths), columns, repeats.trials())


def _part(path: str) -> str | None:
    return _PARTS.get(re.sub("[ -]", "_", path.strip().lower()))


def _blocks(options: ReadOptions) -> Iterator[tuple[Rows, list[str]]]:
    with opened_file(options.filename, Progress()) as stream:
        for chunk in readers.chunks(stream, options):
            for block in readers.parse(chunk).blocks:
                if rows := Rows.of([StoredBlock(block.narrow, block.wide, DatasourceFacts(), 0)]):
                    yield rows, list(block.fields)


def _paths(row: Mapping[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in row.items():
        if depth > 1 and value and isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _paths(value, depth - 1))
        else:
            yield key


def _shapes(value: Any) -> list[Shape]:
    """An empty value has none, and a list of texts has those of its alternatives."""
    if isinstance(value, str):
        return [_text_shape(text)] if (text := value.strip()) else []
    if isinstance(value, bool | int | float):
        return ["boolean" if isinstance(value, bool) else "number"]
    if isinstance(value, dict):
        return ["object"]
    if not value or all(isinstance(item, str) for item in value):
        return [shape for item in value or () for shape in _shapes(item)]
    if all(isinstance(item, dict) for item in value):
        if all(
            "function" in item or ("name" in item and {"arguments", "args", "kwargs"} & set(item)) for item in value
        ):
            return ["calls"]
        if conversations.read(value):
            return ["messages"]
    return ["list"]


def _text_shape(text: str) -> Shape:
    if text[0] == "{" and isinstance(conversations.decoded(text), dict):
        return "object"
    if re.match(r"""\[\s*["'{]""", text) and text[-1] == "]":
        return "messages" if conversations.read(text) else "spelled list"
    if _NUMBER.fullmatch(text):
        return "number"
    if len(text) == 1 and text in "ABCDEFGHIJ":
        return "letter"
    # Scripts without spaces have few words in a long text.
    return "short" if len(text) <= 40 and len(text.split()) <= _SHORT_WORDS else "long"
