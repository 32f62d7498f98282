"""Kinds of failure, as a frame."""

import pandas as pd

from marksheet.model.kinds import Sorting


def frame(found: Sorting) -> pd.DataFrame:
    rows = [(kind.name, kind.rows, kind.description, [each.id for each in kind.examples]) for kind in found.kinds]
    return pd.DataFrame(rows, columns=["kind", "rows", "description", "examples"]).set_index("kind")
