"""Judges of a rubric, of retrieved passages and of a conversation."""

import math
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

from marksheet.evaluators.builtin.asking import asking
from marksheet.evaluators.builtin.definition import Fallback, Prepared
from marksheet.evaluators.builtin.material import Passages, Readable
from marksheet.evaluators.builtin.parameters import SHARE
from marksheet.evaluators.dialogue import Form, Question, Script
from marksheet.evaluators.judge.structured import TEXT, form, object_of, one_of, question
from marksheet.evaluators.judge.transcripts import transcript
from marksheet.model import conversations
from marksheet.model.errors import RowError, shown
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.series import is_key

# The most criteria or passages in one call.
MOST = 100
_TOTAL = "total"
# The explanation comes first, so that the verdict follows from it.
_VERDICT = object_of({"explanation": TEXT, "verdict": one_of("yes", "no")})
_VERDICT_IN_WORDS = '"explanation", which gives your reasons briefly, and "verdict", which is "yes" or "no"'
_ONE_VERDICT = form(_VERDICT, itemgetter("verdict"))


@cache
def _verdicts(noun: str, count: int) -> Form[Any]:
    return form(object_of({f"{noun}_{number}": _VERDICT for number in range(1, count + 1)}))


def _about_each(noun: str, items: Sequence[str], task: str, **material: str | None) -> Question:
    """One call for a verdict on each item. The reply names each, so none is matched by its place in a list."""
    tagged = {f"{noun}_{number}": item for number, item in enumerate(items, 1)}
    reply = f"It has the keys {', '.join(tagged)}. The value of each is an object of {_VERDICT_IN_WORDS}."
    given = {tag: text for tag, text in material.items() if text is not None}
    return question(_verdicts(noun, len(items)), task, reply, **given, **tagged)


def _answers(noun: str, reply: dict[str, Any]) -> list[tuple[bool, str]]:
    ordered = (reply[f"{noun}_{number}"] for number in range(1, len(reply) + 1))
    return [(each["verdict"] == "yes", each["explanation"]) for each in ordered]


class Criterion(NamedTuple):
    name: str | None
    text: str
    weight: float


def _criterion(given: Any, name: Any = None) -> Criterion:
    parts = given if isinstance(given, dict) else {"criterion": given}
    name, text = parts.get("name", name), parts.get("criterion")
    if not (isinstance(text, str) and text.strip()):
        raise ValueError(f'has {shown(given)}. Write a criterion as a text, or as {{"criterion": TEXT, "weight": 2}}')
    if strays := sorted(parts.keys() - {"name", "criterion", "weight", "points", "tags", "id"}):
        raise ValueError(f"has a criterion with the key {shown(strays[0])}. The keys are criterion, name and weight")
    weight, *others = [parts[key] for key in ("weight", "points") if parts.get(key) is not None] or [1]
    if others or type(weight) not in (int, float) or not abs(weight) < 1e12:
        raise ValueError(f"must give {shown(text)} one weight, which is a number, but has {shown(given)}")
    if name is not None and not (isinstance(name, str) and is_key(name) and name != _TOTAL):
        raise ValueError(f"names a criterion {shown(name)}. Use a short text other than {_TOTAL!r}")
    return Criterion(name, text, weight)


def _criteria(value: Any) -> list[Criterion]:
    value = conversations.decoded(value) if isinstance(value, str) else value
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        raise ValueError(f"begins as JSON does, but is not JSON: {shown(value)}")
    if isinstance(value, dict) and "criterion" not in value:
        # Where objects differ in their keys, a table fills in the rest with null.
        found = [_criterion(each, name) for name, each in value.items() if each is not None]
    else:
        found = [_criterion(each) for each in (value if isinstance(value, list) else [value])]
    names = [each.name for each in found if each.name]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"has two criteria named {shown(twice[0])}")
    if len(found) > MOST:
        raise ValueError(f"has {len(found):,} criteria, and one call takes up to {MOST}")
    if not any(each.weight > 0 for each in found):
        raise ValueError("needs a criterion whose weight is above 0")
    return found


@asking(PASS_FAIL, series={_TOTAL: SHARE})
def rubric(
    output: Annotated[str, Readable, Fallback("response"), "The text or the conversation to judge."],
    criteria: Annotated[
        list[Criterion],
        Prepared("any", _criteria),
        "An object of criteria by name, or a list. Each is a text, or has `criterion`, `weight` (1) and `name`.",
    ],
    input: Annotated[str | None, Readable, Fallback("question"), "What the application was asked."] = None,
    reference: Annotated[str | None, Readable, "A right answer, for criteria that speak of one."] = None,
) -> Script:
    """Several criteria, judged in one call. Each that has a name is a series, and `total` is the share of the weight
    that was earned. A negative weight marks a fault: its series passes if the fault is absent, and its presence lowers
    the total, though not below 0."""
    task = (
        "For each criterion, say whether it is true of the output. Take each by itself, and by what the output "
        "shows. Say yes only if all of the criterion holds. Some describe a fault: say yes if the output has it."
    )
    texts = [each.text for each in criteria]
    (reply,) = yield [_about_each("criterion", texts, task, input=input, reference=reference, output=output)]
    results, faults, earned = [], [], []
    for each, (holds, why) in zip(criteria, _answers("criterion", reply)):
        passed = holds != (each.weight < 0)
        earned.append(each.weight * holds)
        if each.name:
            results.append({"name": each.name, "score": passed, "rationale": why})
        if not passed:
            faults.append(f"Failed {each.name or repr(each.text)}: {why}")
    total = max(math.fsum(earned), 0) / math.fsum(each.weight for each in criteria if each.weight > 0)
    return [{"name": _TOTAL, "score": total, "rationale": "\n".join(faults) or "Every criterion passed."}, *results]


@asking(series={"share": SHARE, "hit": PASS_FAIL})
def context_relevance(
    input: Annotated[str, Readable, Fallback("question"), "The question or the query."], contexts: Passages
) -> Script:
    """Whether each retrieved passage helps to answer the question, judged in one call. `share` is the share that do,
    and `hit` is whether any does. A repeated passage counts once. With no passage, `hit` fails and `share` abstains."""
    if not (distinct := list(dict.fromkeys(contexts))):
        return {"hit": {"score": False, "rationale": "Nothing was retrieved."}}
    if len(distinct) > MOST:
        raise RowError(f"There are {len(distinct):,} passages, and one call takes up to {MOST}. Add [:10] to the path.")
    task = (
        "For each passage, say whether it holds information that helps to answer the question, even in part. Take "
        "each by itself. Being on the same subject is not enough."
    )
    (reply,) = yield [_about_each("passage", distinct, task, question=input)]
    answers = _answers("passage", reply)
    faults = [
        f"Passage {contexts.index(text) + 1} is irrelevant: {why}"
        for text, (helps, why) in zip(distinct, answers)
        if not helps
    ]
    relevant = len(distinct) - len(faults)
    return {
        "share": {"score": relevant / len(distinct), "rationale": "\n".join(faults) or "Every passage is relevant."},
        "hit": {"score": relevant > 0, "rationale": f"Relevant passages: {relevant} of {len(distinct)}."},
    }


@asking()
def goal_met(
    messages: Annotated[str, Prepared("any", transcript), "The conversation, with its tool calls and their results."],
    goal: Annotated[str | None, Readable, "What should be achieved. By default, what the user asked for."] = None,
    output: Annotated[str | None, Readable, "The final reply, for a conversation that may stop short of it."] = None,
) -> Script:
    """Whether the assistant achieved the user's goal by the end of a conversation, which the judge reads as a
    transcript."""
    task = (
        f"Say whether the assistant achieved {'the goal' if goal else 'what the user last wanted'}, in all its parts. "
        "An action counts only if a tool's result shows that it was done: the assistant's word for it is not enough. "
        "A request for information is met by giving it. Effort and politeness do not count."
    )
    given = {"goal": goal, "conversation": messages, "final_reply": output}
    material = {tag: text for tag, text in given.items() if text}
    (reply,) = yield [question(_ONE_VERDICT, task, f"It has the keys {_VERDICT_IN_WORDS}.", **material)]
    return {"score": reply["verdict"] == "yes", "rationale": reply["explanation"]}
