"""Ollama's own API for embeddings.

Its /v1/embeddings embeds only the start of a text that is too long, says nothing, and drops `truncate`.
"""

from collections.abc import Mapping
from typing import Any

from marksheet.llm.completions import Request

# What it answers at its root, which its OpenAI API is one level below.
GREETING = b"Ollama is running"
PATH = "api/embed"


def body(request: Request) -> dict[str, Any]:
    texts = [message.content for message in request.messages]
    return {**request.parameters, "model": request.model_name, "input": texts, "truncate": False}


def as_openai(document: Mapping[str, Any]) -> dict[str, Any]:
    data = [{"index": index, "embedding": vector} for index, vector in enumerate(document["embeddings"])]
    return {"data": data, "usage": {"prompt_tokens": document.get("prompt_eval_count")}}
