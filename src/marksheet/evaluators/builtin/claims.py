"""How much of a response its context supports, claim by claim."""

from functools import cache
from typing import Annotated, Any

from marksheet.evaluators.builtin.asking import asking
from marksheet.evaluators.builtin.material import Passages, Readable
from marksheet.evaluators.builtin.parameters import SHARE, answer_in
from marksheet.evaluators.dialogue import Form, Question, Script
from marksheet.evaluators.judge.structured import TEXT, form, object_of, one_of, question
from marksheet.model.errors import RowError

_MOST_CLAIMS = 100
_SPLIT = (
    "List the factual claims that the response makes, in its order. Each is one short sentence with one fact, which "
    "can be understood alone, so use names in place of pronouns. Leave nothing out, add nothing, and do not correct "
    "it. Greetings, questions, opinions and statements that it does not know are not claims."
)
_CHECK = (
    "Check each claim against the context alone, not against what you know. A claim is supported if the context "
    "states or plainly implies all of it. It is contradicted if the context says otherwise, and else it is unsupported."
)
_VERDICTS = "supported", "unsupported", "contradicted"
_CLAIMS = form(object_of({"claims": {"type": "array", "items": TEXT}}))


@cache
def _checks(count: int) -> Form[Any]:
    """Each claim has its own key, so that a skipped one cannot shift the verdicts of the rest."""
    check = object_of({"reason": TEXT, "verdict": one_of(*_VERDICTS)})
    return form(object_of({str(number): check for number in range(1, count + 1)}))


def _checking(context: str, found: list[str]) -> Question:
    reply = (
        'It has a key for the number of each claim, from "1". Each holds an object, whose "reason" is one sentence '
        f'and whose "verdict" is exactly one of: {", ".join(_VERDICTS)}.'
    )
    numbered = "\n".join(f"{number}. {claim}" for number, claim in enumerate(found, 1))
    return question(_checks(len(found)), _CHECK, reply, context=context, claims=numbered)


@asking(SHARE, calls=2)
def claims(
    output: Annotated[str, Readable, "The response to check."],
    contexts: Passages,
    input: Annotated[str | None, Readable, "The question, which gives a short response its meaning."] = None,
) -> Script:
    """The share of a response's claims that the context supports. One call lists the claims, and a second checks them.
    A response that makes no claim abstains."""
    found: list[str] = []
    context = "\n\n".join(contexts).strip()
    if (response := answer_in(output, None) or "").strip():
        material = {"question": input, "response": response} if input else {"response": response}
        reply = 'Its key "claims" is a list of texts, which is empty if there are no claims.'
        sequel = context and "".join(each.content for each in _checking(context, [response]).messages)
        (listed,) = yield [question(_CLAIMS, _SPLIT, reply, **material)._replace(sequel=sequel)]
        found = list(dict.fromkeys(filter(None, (" ".join(claim.split()) for claim in listed["claims"]))))
    if not found:
        return {"score": None, "rationale": "The response makes no claim."}
    if len(found) > _MOST_CLAIMS:
        raise RowError(f"The response has {len(found)} claims, and the limit is {_MOST_CLAIMS}. Check it in parts.")
    checks = [{"reason": "There is no context.", "verdict": "unsupported"}] * len(found)
    if context:
        (checked,) = yield [_checking(context, found)]
        checks = [checked[str(number)] for number in range(1, len(found) + 1)]
    judged = [{"claim": claim, **check} for claim, check in zip(found, checks)]
    faults = [f"{each['verdict'].capitalize()}: {each['claim']}" for each in judged if each["verdict"] != "supported"]
    supported = len(found) - len(faults)
    rationale = "\n".join([f"Supported claims: {supported} of {len(found)}.", *faults])
    return {"score": supported / len(found), "rationale": rationale, "claims": judged}
