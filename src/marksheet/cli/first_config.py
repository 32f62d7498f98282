"""A first config for a file: the evaluators that fit its fields."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from marksheet.client.survey import Column, Survey, Trials
from marksheet.model.errors import InvalidInput, choices, shown

_MODEL = "openai/gpt-5-mini"
_TEXT = {"number", "letter", "short", "long"}
_PATHS_LISTED = 40


class Suggestion(NamedTuple):
    """One that is `paid` calls a model, and is written as a comment."""

    use: str
    reason: str
    paths: dict[str, str]
    paid: bool = False

    def toml(self) -> str:
        paths = ", ".join(f"{name} = {_quoted(path)}" for name, path in self.paths.items())
        lines = ["[[evaluator]]", f'use = "{self.use}"', f"paths = {{ {paths} }}"]
        if self.paid:
            lines = [f"# {line}" for line in (*lines, f'model = "{_MODEL}"')]
        return "\n".join([f"## {self.reason}", *lines])


class FirstConfig(NamedTuple):
    """`parts` has the path of each part that was found. With `needs_task`, the rows have no outputs yet."""

    parts: dict[str, str]
    suggestions: list[Suggestion]
    needs_task: bool
    trials: Trials | None

    def about_trials(self) -> list[str]:
        """Only the user knows whether rows are trials, so this asks."""
        if not (found := self.trials):
            return []
        if found.path:
            seen = f"The {found.rows:,} rows have only {found.cases:,} different values of {_quoted(found.path)}."
        else:
            seen = f"The rows have a field {_quoted(found.numbering or '')}."
        return [
            f"{seen} If rows are repeated trials of a case, intervals are too narrow",
            "until trial_of names the field that those trials share.",
        ]

    def toml(self) -> str:
        blocks = [each.toml() for each in self.suggestions if not each.paid]
        if self.trials:
            notes = [*self.about_trials(), 'To say so, remove the # below. If the rows are independent, write "none".']
            setting = f"# trial_of = {_quoted(self.trials.path or 'FIELD')}"
            blocks.insert(0, "\n".join([*(f"## {note}" for note in notes), setting]))
        if paid := [each.toml() for each in self.suggestions if each.paid]:
            blocks += [
                "## Those below call a model, which costs money. To use one, remove the # from its lines.",
                *paid,
            ]
        return "\n\n".join(blocks) + "\n"


def first_config(found: Survey, filename: str, output: str | None, reference: str | None) -> FirstConfig:
    parts = _parts(found, filename, {"output": output, "reference": reference})
    paths = {part: column.path for part, column in parts.items()}
    retrieves = {"contexts", "relevant"} <= parts.keys()
    if needs_task := not ({"output", "messages"} & parts.keys() or retrieves):
        if reference is None and ("reference" not in parts or "question" not in parts):
            raise InvalidInput(
                f"{filename}: no field is named like an output. Name it with --output FIELD, and the right answer "
                "with --reference FIELD. If your application has yet to make the outputs, give only --reference. "
                f"The file has: {', '.join(map(shown, found.paths[:_PATHS_LISTED]))}."
            )
        parts["output"] = Column("output", set(), set())
    suggestions = [*_checks(parts, filename), *_judges(parts)]
    if all(each.paid for each in suggestions):
        raise InvalidInput(
            f"{filename}: these outputs have no check that is free without a reference. Name the right answers, or "
            f"the expected tool calls, with --reference FIELD. "
            f"The file has: {', '.join(map(shown, found.paths[:_PATHS_LISTED]))}."
        )
    return FirstConfig(paths, suggestions, needs_task, found.trials)


def _parts(found: Survey, filename: str, given: dict[str, str | None]) -> dict[str, Column]:
    parts = {}
    for part, path in given.items():
        if path is not None and path not in found.columns:
            raise InvalidInput(
                f"--{part} {shown(path)}: no row of {filename} has a value there. {choices(path, found.paths)}"
            )
        if path is not None:
            parts[part] = found.columns[path]
    taken = list(parts.values())
    for part in ("output", "reference", "question", "messages", "contexts", "relevant", "answer", "label"):
        named = [column for column in found.named_as(part) if column not in taken]
        if part in given and part not in parts and len(named) > 1:
            names = " or ".join(shown(column.path) for column in named)
            raise InvalidInput(f"{filename}: the {part} could be {names}. Choose one with --{part} FIELD.")
        if named and (part != "messages" or named[0].shapes == {"messages"}):
            parts.setdefault(part, named[0])
    answer, label = parts.pop("answer", None), parts.pop("label", None)
    if answer and len(missing := given.keys() - parts.keys()) == 1:
        parts[missing.pop()] = answer
    # Beside free text, a label is more often a person's verdict on it than the right answer.
    if label and "reference" not in parts and "output" in parts and parts["output"].path.lower().startswith("predict"):
        parts["reference"] = label
    return parts


def _checks(parts: dict[str, Column], filename: str) -> Iterator[Suggestion]:
    output, reference = parts.get("output"), parts.get("reference")
    if reference and reference.shapes <= {"calls", "messages"} and (made := parts.get("messages") or output):
        paths = {"actual": made.path, "expected": reference.path}
        yield Suggestion("tool_calls", "Whether the expected tool calls were made.", paths)
    elif reference and output:
        paths = {"actual": output.path, "expected": reference.path}
        yield from (Suggestion(use, reason, paths) for use, reason in _comparisons(reference, filename))
    if (contexts := parts.get("contexts")) and (relevant := parts.get("relevant")):
        field = contexts.path if contexts.path.isidentifier() else f"$[{json.dumps(contexts.path)}]"
        retrieved = f"{field}[*].id" if "id" in contexts.keys else contexts.path
        paths = {"retrieved": retrieved, "relevant": relevant.path}
        yield Suggestion("retrieval", "Whether the first 10 documents include the relevant ones.", paths)
    if output and {"object"} in (output.shapes, reference and reference.shapes):
        yield Suggestion("json_valid", "Whether the output is JSON.", {"text": output.path})
    elif output and output.shapes & _TEXT and not (reference and "long" not in output.shapes):
        yield Suggestion("length", "How many characters the output has.", {"text": output.path})


def _comparisons(reference: Column, filename: str) -> list[tuple[str, str]]:
    shapes = reference.shapes
    if "spelled list" in shapes:
        raise InvalidInput(
            f"{filename}: {shown(reference.path)} has lists that are spelled as text. "
            f"If they are JSON, add --type {shown(reference.path + '=json')}."
        )
    if shapes == {"object"}:
        return [("json_fields", "Whether the output has the fields and values of the reference.")]
    if not shapes <= _TEXT | {"boolean"}:
        return [("json_distance", "In how many places the output differs from the reference.")]
    if shapes == {"boolean"} or ("long" not in shapes and reference.path.lower().endswith(("label", "class"))):
        return [("classification", "Whether the class is right, with precision and recall for each class.")]
    if shapes == {"number"}:
        return [("numeric_match", "Whether the output's final number is that of the reference.")]
    if shapes == {"letter"}:
        return [("choice", "Whether the output chooses the reference's letter.")]
    if "long" in shapes:
        return [("token_f1", "How far the output and the reference have the same words.")]
    return [
        ("normalized_match", "Whether the output is the reference, apart from case, punctuation and articles."),
        ("includes", "Whether the reference is somewhere in the output."),
    ]


def _judges(parts: dict[str, Column]) -> Iterator[Suggestion]:
    has_answers = "reference" in parts and parts["reference"].shapes <= _TEXT
    inputs = {"question": "question", "response": "output"}
    for use, reason, needed in (
        ("correctness", "Whether the output agrees with the reference.", {**inputs, "reference": "reference"})
        if has_answers
        else ("relevance", "Whether the output answers the question.", inputs),
        ("faithfulness", "Whether the passages support the output.", {"context": "contexts", "response": "output"}),
        ("goal_met", "Whether the assistant achieved the user's goal.", {"messages": "messages"}),
    ):
        if parts.keys() >= set(needed.values()):
            yield Suggestion(use, reason, {name: parts[part].path for name, part in needed.items()}, paid=True)


def _quoted(text: str) -> str:
    escaped = (char if char.isprintable() else f"\\U{ord(char):08X}" for char in text.replace("\\", "\\\\"))
    return '"' + "".join(escaped).replace('"', '\\"') + '"'
