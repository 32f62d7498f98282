"""The `code` workload: the same length check and rationale as the peers compute."""

import pandas as pd


def evaluate(df: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"score": df["response"].str.len() > 10, "rationale": "Response length evaluation"})
