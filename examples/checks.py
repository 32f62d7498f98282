"""Code evaluators, one in each form."""

import pandas as pd


def evaluate(response, reference):
    """Row form: each parameter receives the field of its name."""
    if response is None:
        raise ValueError("the application gave no response")
    found = reference.lower() in response.lower()
    return {"score": found, "rationale": f"{reference!r} is {'in' if found else 'not in'} the response"}


def concise(df):
    """Frame form: a DataFrame of rows comes in, and one of scores goes out. A missing score abstains."""
    words = df["response"].str.count(r"\S+")
    return pd.DataFrame({"score": words.le(5).where(words.notna())})
