"""How close in meaning two texts are, by a model's embeddings."""

from base64 import b64decode
from typing import NamedTuple

import numpy as np

from marksheet.evaluators.builtin.asking import asking
from marksheet.evaluators.builtin.parameters import Actual, References, answer_in
from marksheet.evaluators.dialogue import Form, Question, Script
from marksheet.model.errors import RowError, shown
from marksheet.model.evaluators import Message
from marksheet.model.output_configs import OutputConfig


class Embedding(NamedTuple):
    """`packed` is float32, in base64."""

    packed: str


_VECTOR = Form(Embedding, lambda reply: Embedding(reply.text))


def _cosine(first: Embedding, second: Embedding) -> float | None:
    a, b = (np.frombuffer(b64decode(each.packed), "<f4").astype(np.float64) for each in (first, second))
    if len(a) != len(b):
        raise RowError(
            f"The vectors have {len(a)} and {len(b)} numbers, so different models made them. "
            "Give each model a name of its own, or clear the cache."
        )
    lengths = np.sqrt((a @ a) * (b @ b))
    return float(np.clip(a @ b / lengths, -1, 1)) if lengths else None


@asking(OutputConfig("continuous", lower=-1.0, upper=1.0), embeds=True)
def similarity(expected: References, actual: Actual) -> Script:
    """The cosine of the two texts' embeddings, or the highest among several references. An empty output scores 0, and
    an empty reference abstains."""
    if not (references := [text for text in expected if text.strip()]):
        return {"score": None, "rationale": "The reference is empty."}
    if not (answer := answer_in(actual, None) or "").strip():
        return {"score": 0.0, "rationale": "The output has no answer."}
    texts = list(dict.fromkeys([answer, *references]))
    vectors = dict(zip(texts, (yield [Question((Message("user", text),), _VECTOR) for text in texts])))
    cosines = {text: found for text in references if (found := _cosine(vectors[answer], vectors[text])) is not None}
    if not cosines:
        return {"score": None, "rationale": "A vector is all zeros, so it has no direction."}
    best = max(cosines, key=cosines.__getitem__)
    return {"score": cosines[best], "rationale": f"The closest is {shown(best, 200)}" if references[1:] else None}
