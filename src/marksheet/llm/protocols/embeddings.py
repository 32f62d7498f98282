"""OpenAI's Embeddings, which the servers that speak its chat protocol speak too. Each message is one text."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np

from marksheet.llm.completions import Completion, Request, Tokens

PATH = "embeddings"


def body(request: Request) -> dict[str, Any]:
    """Base64 is what OpenAI's SDK asks for. A server that does not know it sends numbers."""
    texts = [message.content for message in request.messages]
    return {"encoding_format": "base64", **request.parameters, "model": request.model_name, "input": texts}


def completion(document: Mapping[str, Any], request: Request) -> Completion:
    """A document of the wrong shape may raise anything that indexing does."""
    # Gemini leaves out an index of 0.
    entries = sorted(document["data"], key=lambda entry: entry.get("index", 0))
    if [entry.get("index", 0) for entry in entries] != list(range(len(request.messages))):
        raise ValueError("not one vector for each text")
    return Completion("", vectors=tuple(_packed(entry["embedding"]) for entry in entries))


def _packed(given: Any) -> str:
    vector = np.frombuffer(b64decode(given, validate=True), "<f4") if isinstance(given, str) else np.array(given, "<f4")
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise ValueError("not a vector")
    return b64encode(vector.tobytes()).decode()


def tokens(usage: Mapping[str, Any]) -> Tokens:
    return Tokens(usage["prompt_tokens"] if "prompt_tokens" in usage else usage["total_tokens"], 0)
