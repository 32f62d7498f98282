"""Score the outputs of LLM applications, keep every result, and learn whether a change helped."""
