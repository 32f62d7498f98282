"""Variants: several tasks that are tried on the same rows, each as a run of one group."""


def variant_name(prompt: str | None, model: str) -> str:
    """`careful@openai/gpt-5-mini`. A lone prompt may have no name."""
    return f"{prompt}@{model}" if prompt else model
