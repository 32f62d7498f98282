"""What a model puts around its answer: blocks of reasoning, and a Markdown fence."""

import json
import re

_TAG = re.compile(r"<(/?)(think|thinking|reasoning)>", re.IGNORECASE)
_FENCE = re.compile(r"(`{3,9}+|~{3,9}+)[ \t]*+(?:json[5c]?)?(.*)\1", re.DOTALL | re.IGNORECASE)


def unfenced(text: str) -> str:
    """What a code fence holds, if the text is one that is unmarked or marked as JSON. Otherwise the text."""
    return fenced[2] if (fenced := _FENCE.fullmatch(text.strip())) else text


def _is_json(text: str) -> bool:
    try:
        json.loads(unfenced(text), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def without_reasoning(text: str) -> str:
    """The text outside its reasoning blocks. Tags inside JSON are data, and stay."""
    if "<" not in text or not _TAG.search(text):
        return text
    kept = ""
    while (tag := _TAG.search(text)) and not _is_json(text):
        before, after = text[: tag.start()], text[tag.end() :]
        if tag[1]:
            # Some chat templates open the block in the prompt, so the output has only its end.
            kept, text = "", after
        elif end := re.search(f"</{tag[2]}>", after, re.IGNORECASE):
            kept, text = kept + before, after[end.end() :]
        elif before.rpartition("\n")[2].strip():
            # A sentence that mentions the tag.
            break
        else:
            # The output was cut off while reasoning.
            text = before
    return (kept + text).strip()
