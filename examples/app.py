"""A stand-in for an LLM application, so that the examples need no network. Yours would call a model here."""

import math
import re
import zlib

PROMPT = "Answer the question."


def answer(question, prompt=PROMPT):
    """Errs on some questions, and on fewer when told to work step by step. When it errs, it may hedge."""
    numbers = [int(number) for number in re.findall(r"\d+", question)]
    right = math.prod(numbers) if "each" in question else sum(numbers)
    luck = zlib.crc32(f"{prompt} {question}".encode()) % 100
    if luck >= (12 if "step by step" in prompt else 35):
        return f"The answer is {right}."
    return f"It is {right}, or perhaps {right + 1}." if luck % 3 else f"The answer is {right + 10}."
